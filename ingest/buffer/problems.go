package buffer

import (
	"errors"
	"fmt"
	"path/filepath"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
	"go.uber.org/zap"

	"github.com/spillway-edge/spillway/ingest/health"
	"github.com/spillway-edge/spillway/wal"
)

const (
	subjectFill   = "buffer"
	subjectDrops  = "buffer-drops"
	subjectStop   = "last-stop"
	subjectLog    = "wal"
	subjectDamage = "wal-damage"
	subjectRead   = "wal-read"
	subjectSync   = "wal-sync"
	subjectUpkeep = "wal-upkeep"
	subjectWrite  = "wal-write"
)

const (
	// noticeFor is how long status shows a past loss.
	noticeFor = 24 * time.Hour
	// faultFor is how long status shows a failed write that nothing has tried again.
	faultFor = time.Minute
	// The warning starts at warnFill, and ends under calmFill.
	warnFill, calmFill = 0.8, 0.7
	// maxDamageLines keeps a shredded log from flooding the journal.
	maxDamageLines = 100
)

const checkTheDisk = "Check the disk, the kernel log and the owner of state-dir. Spillway keeps trying."

// noteWrite reports how a write to the log ended.
func (b *Buffer) noteWrite(subject string, err error) {
	if err == nil || errors.Is(err, wal.ErrFull) || errors.Is(err, wal.ErrLowSpace) || errors.Is(err, wal.ErrNewer) {
		b.mon.Clear(subject) // warnOfFill and warnOfLog speak for the refusals
		return
	}
	problem := health.Problem{Code: "wal-disk-error", Message: fmt.Sprintf("cannot write to the log: %v", err), Remedy: checkTheDisk}
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		problem.Code, problem.Remedy = "wal-disk-full", "Free some space on the disk of state-dir. Spillway keeps trying."
	}
	b.counters.diskErrors.Inc()
	b.mon.RaiseFor(subject, faultFor, problem)
}

func (b *Buffer) noteRead(err error) {
	if err == nil {
		b.mon.Clear(subjectRead)
		return
	}
	b.counters.diskErrors.Inc()
	b.mon.Raise(subjectRead, health.Problem{Code: "wal-read-error", Message: fmt.Sprintf("cannot read the backlog: %v", err), Remedy: checkTheDisk})
}

func (b *Buffer) noteDamage(d wal.Damage) {
	b.counters.damagedBytes.AddInt64(d.Bytes)
	b.counters.lost.Add(d.Records)
	damaged, lost := b.counters.damagedBytes.Get(), b.counters.lost.Get()
	switch {
	case b.damageLines.Add(1) > maxDamageLines:
	case d.Records > 0:
		b.mon.Log.Error("messages are missing from the log", zap.Int("lost", d.Records), zap.String("before", d.File))
	default:
		b.mon.Log.Warn("skipping damaged bytes in the log", zap.String("file", d.File),
			zap.Int64("offset", d.Offset), zap.Int64("bytes", d.Bytes), zap.String("kept", d.Kept))
	}
	b.mon.RaiseFor(subjectDamage, noticeFor, health.Problem{
		Code: "wal-damaged", Notice: true,
		Message: fmt.Sprintf("the log had %d damaged bytes, and %d messages are known to be lost; all intact ones are delivered", damaged, lost),
		Remedy: "After a power cut, a damaged end is only an unfinished write. Otherwise check the disk. The bytes are kept in " +
			filepath.Join(b.cfg.logDir(), wal.DamagedDir) + " while there is room.",
	})
}

// warnOfLog names a log that would refuse messages, before any are offered.
func (b *Buffer) warnOfLog() {
	var problem health.Problem
	b.mu.Lock()
	unsaved := b.back.bytes
	b.mu.Unlock()
	switch free := b.log.Usage().Free; {
	case errors.Is(b.log.Refusal(), wal.ErrNewer):
		problem = health.Problem{
			Code:    "wal-newer-format",
			Message: fmt.Sprintf("the log in %s is in a newer format, so it is left untouched: nothing is read from it or written to it", b.cfg.logDir()),
			Remedy:  "Install the release that wrote it, or move that directory away and restart.",
		}
	case free-unsaved < int64(b.cfg.Log.MinFreeBytes) && (b.cfg.Durable || b.cfg.SaveOnStop || b.cfg.Strategy == Spill),
		b.tooLarge.Load() && b.Status().Backpressure:
		problem = health.Problem{
			Code: "wal-low-space",
			Message: fmt.Sprintf("the log lacks room to grow: its disk has %s free, and wal.min-free-bytes is %s",
				humanize.IBytes(uint64(free)), humanize.IBytes(uint64(b.cfg.Log.MinFreeBytes))),
			Remedy: "Free some space on the disk of state-dir, or lower wal.min-free-bytes.",
		}
	default:
		b.mon.Clear(subjectLog)
		return
	}
	problem.Notice = !b.cfg.Durable
	b.mon.Raise(subjectLog, problem)
}

// warnOfFill samples the backlog, and reports drops and a buffer that stays near a ceiling.
func (b *Buffer) warnOfFill() {
	s := b.Status()
	b.mu.Lock()
	wasHigh := b.trend[len(b.trend)-1].fill >= warnFill // a burst that passes is no news
	b.trend.add(sample{time.Now(), s.Size, s.Fill})
	b.mu.Unlock()

	remedy := "Check that MongoDB is up and keeps up. To ride out more, raise "
	if b.cfg.Durable || b.cfg.Strategy == Spill {
		remedy += "wal.max-bytes or free some disk space."
	} else {
		remedy += "buffer.capacity and buffer.max-bytes, or use strategy: spill."
	}
	then := "the backlog stays at the broker, which discards past its own limit"
	if !b.cfg.Durable && (b.cfg.Strategy == RingBuffer || b.cfg.Strategy == DropIncoming) {
		then = b.cfg.Strategy + " drops messages"
	}
	switch {
	case s.Fill < calmFill:
		b.mon.Clear(subjectFill)
	case !wasHigh:
	case s.Fill >= 1 && s.Size == 0:
		b.mon.Raise(subjectFill, health.Problem{
			Code: "buffer-full", Message: "the log takes no messages: " + then, Remedy: "See the problem whose code starts with wal-.",
		})
	case s.Fill >= 1:
		b.mon.Raise(subjectFill, health.Problem{
			Code: "buffer-full", Remedy: remedy,
			Message: fmt.Sprintf("the buffer is 100%% full with %d messages and no time left: %s", s.Size, then),
		})
	default:
		left := "it is not growing now"
		if s.SecondsUntilFull != nil {
			left = fmt.Sprintf("about %s left", time.Duration(min(*s.SecondsUntilFull, 1e9))*time.Second)
		}
		b.mon.Raise(subjectFill, health.Problem{
			Code: "buffer-filling", Remedy: remedy,
			Message: fmt.Sprintf("the buffer is %d%% full with %d messages, %s; once it is full, %s", int(s.Fill*100), s.Size, left, then),
		})
	}
	if s.Dropped > b.droppedSeen {
		b.droppedSeen = s.Dropped
		b.mon.RaiseFor(subjectDrops, noticeFor, health.Problem{
			Code: "buffer-dropped", Notice: true, Remedy: remedy,
			Message: fmt.Sprintf("the buffer was full, and %s has dropped %d messages", b.cfg.Strategy, s.Dropped),
		})
	}
}
