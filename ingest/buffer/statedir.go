package buffer

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/spillway-edge/spillway/ingest/health"
	"github.com/spillway-edge/spillway/wal"
)

// ErrLocked means that another process has the state directory.
var ErrLocked = errors.New("in use by another Spillway process")

// lockPatience covers a process that was killed and is not yet gone.
const lockPatience = 500 * time.Millisecond

// lockDir creates the directory if need be, and locks it until the file is closed.
// Locking the directory itself needs no free space, and leaves nothing stale.
func lockDir(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return nil, fmt.Errorf("cannot create state-dir: %w", err)
	}
	file, err := os.Open(dir)
	if err != nil {
		return nil, fmt.Errorf("cannot open state-dir: %w", err)
	}
	for start := time.Now(); ; time.Sleep(lockPatience / 10) {
		err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		switch {
		case err == nil:
			return file, nil
		case !errors.Is(err, syscall.EWOULDBLOCK):
			return nil, errors.Join(fmt.Errorf("cannot lock state-dir %s: %w", dir, err), file.Close())
		case time.Since(start) >= lockPatience:
			return nil, errors.Join(fmt.Errorf("state-dir %s is locked: it is %w; stop that one, or give each its own state-dir", dir, ErrLocked), file.Close())
		}
	}
}

// A run leaves one of these empty files in the state directory until it stops in
// order. The name says what an unclean stop has cost, and needs no free block.
const (
	markTelemetry = "running-telemetry"
	markInterval  = "running-interval"
	markDurable   = "running-durable"
)

var uncleanStops = map[string]health.Problem{
	markTelemetry: {
		Message: "the last stop was unclean, so any messages that were only in the memory buffer are lost",
		Remedy:  "Look in the system log for a crash, a kill or a power cut. With profile: durable they lose nothing.",
	},
	markInterval: {
		Message: "the last stop was unclean; the log was recovered, but a power cut loses the last wal.sync-interval-ms of QoS 0 and 1 messages",
		Remedy:  "Look in the system log for a crash, a kill or a power cut. With wal.sync: always they lose nothing.",
	},
	markDurable: {
		Message: "the last stop was unclean; the log was recovered, and it has every acknowledged message",
		Remedy:  "Look in the system log for a crash, a kill or a power cut.",
	},
}

func (b *Buffer) mark() string {
	switch {
	case !b.cfg.Durable:
		return markTelemetry
	case b.cfg.Log.Sync == SyncInterval:
		return markInterval
	}
	return markDurable
}

// markRunning reports the mark of the last run, if that left one, and sets this run's.
func (b *Buffer) markRunning() {
	own := filepath.Join(b.cfg.Dir, b.mark())
	var err error
	for mark, problem := range uncleanStops {
		path := filepath.Join(b.cfg.Dir, mark)
		if _, missing := os.Lstat(path); missing == nil {
			problem.Code, problem.Notice = "unclean-stop", true
			b.mon.RaiseFor(subjectStop, noticeFor, problem)
			b.counters.unclean.Set(1)
			err = os.Rename(path, own)
			break
		}
	}
	// The parent too, in case the state directory is new.
	_ = wal.SyncPath(filepath.Dir(b.cfg.Dir)) // it may not be ours to read
	if err = errors.Join(err, os.WriteFile(own, nil, 0o640), b.lock.Sync()); err != nil {
		b.mon.Raise("state-dir", health.Problem{
			Code:    "state-dir-unwritable",
			Message: "state-dir could not be written at the start, so a backlog may not be saved, and an unclean stop would go unnoticed: " + err.Error(),
			Remedy:  "Check its owner, and the kernel log for a disk that has turned read-only. Then restart.",
			Notice:  true,
		})
	}
}

func (b *Buffer) markStopped() {
	if err := errors.Join(os.RemoveAll(filepath.Join(b.cfg.Dir, b.mark())), b.lock.Sync()); err != nil {
		b.mon.Log.Warn("cannot write to state-dir, so the next start may take this stop for an unclean one", zap.Error(err))
	}
}
