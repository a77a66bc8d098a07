package wal

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

const (
	dirMode   = 0o750
	fileMode  = 0o640
	blockSize = 4 << 10
	nameLen   = 20
)

// Op names a disk operation for Config.Hook.
type Op string

// The operations that Config.Hook sees.
const (
	OpCreate   Op = "create"
	OpRead     Op = "read"
	OpWrite    Op = "write"
	OpSync     Op = "sync"
	OpTruncate Op = "truncate"
	OpRename   Op = "rename"
	OpRemove   Op = "remove"
)

// do runs a disk operation, unless the hook fails it first.
func (l *Log) do(op Op, path string, run func() error) error {
	if l.cfg.Hook != nil {
		if err := l.cfg.Hook(op, path); err != nil {
			return &fs.PathError{Op: string(op), Path: path, Err: err}
		}
	}
	return run()
}

// segmentName is how tidwall names the segment that starts at index.
func segmentName(index uint64) string { return fmt.Sprintf("%0*d", nameLen, index) }

func (l *Log) path(segment uint64) string { return filepath.Join(l.cfg.Dir, segmentName(segment)) }

// list returns the segments in order, and the files that are leftovers.
func (l *Log) list() (segments []segment, leftovers []string, err error) {
	files, err := os.ReadDir(l.cfg.Dir)
	for _, file := range files {
		name, suffix, _ := strings.Cut(file.Name(), ".")
		index, err := strconv.ParseUint(name, 10, 63)
		switch {
		case err != nil || index == 0 || len(name) != nameLen || file.IsDir():
		case file.Name() == name:
			s := segment{index: index, size: unknownSize}
			if info, err := file.Info(); err == nil { // otherwise reading it will tell
				s.size = info.Size()
			}
			segments = append(segments, s)
		case suffix == packSuffix:
			leftovers = append(leftovers, filepath.Join(l.cfg.Dir, file.Name()))
		case suffix == "START" || suffix == "END":
			// tidwall would delete the segments before or after such a file.
			return nil, nil, fmt.Errorf("another program left %s in %s; move it away", file.Name(), l.cfg.Dir)
		}
	}
	return segments, leftovers, ignoreMissing(err)
}

func (l *Log) readFile(path string) (raw []byte, err error) {
	err = l.do(OpRead, path, func() error {
		raw, err = os.ReadFile(path)
		return err
	})
	return raw, err
}

// salvage reads a file block by block, with zeros for the blocks that fail.
func salvage(path string, size int64) []byte {
	raw := make([]byte, size)
	if file, err := os.Open(path); err == nil {
		defer file.Close()
		for at := int64(0); at < size; at += blockSize {
			if n, err := file.ReadAt(raw[at:min(at+blockSize, size)], at); errors.Is(err, io.EOF) {
				return raw[:at+int64(n)]
			}
		}
	}
	return raw
}

// badMedium tells damage to a file from errors such as a lack of rights or of
// file descriptors, which are no reason to give up on what the file holds.
func badMedium(err error) bool {
	const structureNeedsCleaning = syscall.Errno(117) // Linux's EUCLEAN
	return errors.Is(err, syscall.EIO) || errors.Is(err, syscall.EBADMSG) || errors.Is(err, structureNeedsCleaning)
}

// writeAt writes data into a file, which it creates if need be, and cuts nothing off.
func (l *Log) writeAt(path string, data []byte, at int64) error {
	return l.do(OpWrite, path, func() error {
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, fileMode)
		if err != nil {
			return err
		}
		_, err = file.WriteAt(data, at)
		return errors.Join(err, file.Close())
	})
}

func (l *Log) sync(path string) error {
	return l.do(OpSync, path, func() error { return SyncPath(path) })
}

func (l *Log) remove(path string) error {
	return l.do(OpRemove, path, func() error { return os.RemoveAll(path) })
}

// SyncPath makes a file, or the names in a directory, durable.
func SyncPath(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// measureFree notes the free space of the file system that holds, or will hold, the log.
func (l *Log) measureFree() error {
	var stat syscall.Statfs_t
	err := syscall.Statfs(l.cfg.Dir, &stat)
	if errors.Is(err, fs.ErrNotExist) {
		err = syscall.Statfs(filepath.Dir(l.cfg.Dir), &stat)
	}
	if err != nil {
		return &fs.PathError{Op: "statfs", Path: l.cfg.Dir, Err: err}
	}
	l.free.Store(int64(stat.Bavail) * int64(stat.Bsize)) //nolint:unconvert // the types differ between platforms
	return nil
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
