package sink

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"

	"github.com/VictoriaMetrics/metrics"

	"github.com/spillway-edge/spillway/ingest/health"
	"github.com/spillway-edge/spillway/ingest/sink/document"
	"github.com/spillway-edge/spillway/wal"
)

// letterFile is dead-letters.jsonl. It is opened for each use, so an operator may move it away at any time.
type letterFile struct {
	path                   string
	maxBytes, minFreeBytes int64
	mon                    *health.Monitor
	filed                  *metrics.Counter
}

func newLetterFile(config *Config, mon *health.Monitor) *letterFile {
	return &letterFile{
		path: filepath.Join(config.Dir, "dead-letters.jsonl"), maxBytes: config.MaxFileBytes, minFreeBytes: config.MinFreeBytes,
		mon: mon, filed: mon.Metrics.NewCounter("spillway_dead_letters_filed"),
	}
}

// append returns once letters are on disk. If it fails, they stay in the backlog.
func (f *letterFile) append(letters []document.Letter) error {
	if len(letters) == 0 {
		return nil
	}
	var lines []byte
	for i := range letters {
		lines = letters[i].AppendLine(lines)
	}
	if err := f.write(lines); err != nil {
		return problemError{health.Problem{
			Code:    "dead-letter-file-full",
			Message: fmt.Sprintf("storing has stopped, because dead letters fit neither in MongoDB nor in %s: %v", f.path, err),
			Remedy:  "Let the daemon's user write to the dead-letter-collection, or move the file away, or free disk space.",
		}}
	}
	f.filed.Add(len(letters))
	f.report()
	return nil
}

func (f *letterFile) write(lines []byte) (err error) {
	file, err := os.OpenFile(f.path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	size, err := dropTornLine(file)
	if err != nil {
		return err
	}
	var disk syscall.Statfs_t
	switch err := syscall.Statfs(f.path, &disk); {
	case err != nil:
		return err
	case size+int64(len(lines)) > f.maxBytes:
		return errors.New("it would outgrow wal.max-bytes")
	case int64(disk.Bavail)*int64(disk.Bsize)-int64(len(lines)) < f.minFreeBytes: //nolint:unconvert // the types differ between platforms
		return errors.New("it would leave less than wal.min-free-bytes")
	}
	if _, err = file.Write(lines); err == nil {
		err = errors.Join(file.Sync(), wal.SyncPath(filepath.Dir(f.path)))
	}
	if err != nil {
		return errors.Join(err, file.Truncate(size))
	}
	return nil
}

// dropTornLine cuts off what follows the last newline, and returns the new size.
// A crash left that, in a write that was never confirmed.
func dropTornLine(file *os.File) (int64, error) {
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return 0, err
	}
	for block := make([]byte, 4096); size > 0; {
		tail := block[:min(size, int64(len(block)))]
		size -= int64(len(tail))
		if _, err := file.ReadAt(tail, size); err != nil {
			return 0, err
		}
		if i := bytes.LastIndexByte(tail, '\n'); i >= 0 {
			size += int64(i) + 1
			break
		}
	}
	return size, file.Truncate(size)
}

// report keeps a problem raised for as long as the file holds anything.
func (f *letterFile) report() {
	const subject = "dead-letter-file"
	if info, err := os.Stat(f.path); err != nil || info.Size() == 0 {
		f.mon.Clear(subject)
		return
	}
	f.mon.Raise(subject, health.Problem{
		Code: subject, Notice: true, Message: "dead letters that MongoDB refused as well are in " + f.path,
		Remedy: "Remove the cause that each line names. Then stop the daemon, run `spillway wal import` on the file, and delete it.",
	})
}
