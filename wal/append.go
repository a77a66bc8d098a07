package wal

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	tidwall "github.com/tidwall/wal"
)

const (
	// maxSegmentBytes is small because tidwall and Read hold a segment in memory.
	maxSegmentBytes = 512 << 10
	// maxScratchBytes keeps one large entry from pinning its buffers.
	maxScratchBytes = 512 << 10
)

// writer is the part of a Log that diskMu guards.
type writer struct {
	// tail is nil before the first append and after a failure.
	tail *tidwall.Log
	// next is tidwall's index for the next entry, and so names the next new segment.
	next uint64
	// active is the segment that takes the next entry, or 0 for a new one.
	active uint64
	// rolls counts the segments that tail has filled.
	rolls int
	last  unsynced

	batch             tidwall.Batch
	compressed, frame []byte
}

// unsynced is the only segment that may not be durable as it stands.
type unsynced struct {
	index        uint64
	synced, size int64
	// failed says that a failed entry may follow size, and that the kernel may
	// have forgotten to write what follows synced.
	failed bool
}

// segmentBytes is a small share of the limit, as space comes back a segment at a time.
func (l *Log) segmentBytes() int64 { return min(max(l.cfg.MaxBytes/16, 1), maxSegmentBytes) }

// Append adds an entry and returns the position of its first record. With sync,
// it and all before it are durable on return. After an error the entry is not in
// the log, and Append may be called again.
func (l *Log) Append(e Entry, sync bool) (Position, error) {
	l.diskMu.Lock()
	defer l.diskMu.Unlock()
	if e.Count == 0 && bytes.Equal(e.State, l.state) { // the log says so already
		if sync {
			return l.end, l.flush()
		}
		return l.end, nil
	}
	if l.frozen != nil {
		return Position{}, l.frozen
	}
	defer l.dropLargeScratch(len(e.Data))

	f := frame{seq: l.end.Seq, count: uint64(e.Count), state: e.State}
	l.compressed = f.setData(e.Data, l.compressed)
	// Emptying the state is let past the limits: it is tiny and cannot repeat.
	if e.Count > 0 || len(e.State) > 0 {
		const overhead = 32 // at most, but for escapes
		if err := l.makeRoom(int64(overhead + len(f.state) + len(f.data))); err != nil {
			return Position{}, err
		}
	}
	if err := l.prepare(); err != nil {
		return Position{}, err
	}
	size, err := l.write(&f, sync)
	if err != nil {
		l.fail()
		return Position{}, err
	}
	at := Position{l.active, f.seq}
	l.publish(at, e, size)
	if l.last.size >= l.segmentBytes() {
		l.rolled()
	}
	return at, nil
}

func (l *Log) dropLargeScratch(size int) {
	if size > maxScratchBytes {
		l.batch, l.compressed, l.frame = tidwall.Batch{}, nil, nil
	}
}

// makeRoom checks the limits, deleting what is released if they are in the way.
func (l *Log) makeRoom(size int64) error {
	if l.fits(size) == nil {
		return nil
	}
	if head, end := l.Bounds(); !head.Before(end) && l.flush() == nil {
		l.closeTail() // so that the newest segment can go too
	}
	if l.Usage().Segments > 0 {
		_ = l.trim(false) // the limits decide; Checkpoint reports the error
	}
	return l.fits(size)
}

func (l *Log) fits(size int64) error {
	if err := l.measureFree(); err != nil {
		return err
	}
	switch u := l.Usage(); {
	case u.Bytes > 0 && u.Bytes+size > l.cfg.MaxBytes:
		return ErrFull
	case u.Free-size < l.cfg.MinFreeBytes:
		return ErrLowSpace
	}
	return nil
}

// prepare leaves an active segment whose name is durable.
func (l *Log) prepare() error {
	if l.tail == nil {
		if err := l.openTail(); err != nil {
			return err
		}
	}
	if l.active == 0 {
		if err := l.sync(l.cfg.Dir); err != nil {
			l.closeTail()
			return err
		}
		l.active, l.last = l.next, unsynced{index: l.next}
	}
	return nil
}

// openTail makes all that came before durable, and opens tidwall on a new segment.
func (l *Log) openTail() error {
	if err := l.flush(); err != nil {
		return err
	}
	if err := os.MkdirAll(l.cfg.Dir, dirMode); err != nil {
		return err
	}
	if err := l.sync(filepath.Dir(l.cfg.Dir)); err != nil {
		return err
	}
	// This replaces a checkpoint that Open could not read, which might otherwise
	// come back and cover new records. It also takes the block that draining a
	// full disk will need.
	if _, err := l.saveCheckpoint(true); err != nil {
		return err
	}
	path := l.path(l.next)
	return l.do(OpCreate, path, func() (err error) {
		// tidwall takes the last segment, and may have started one past an entry that failed.
		if err := errors.Join(os.RemoveAll(l.path(l.next+1)), os.WriteFile(path, nil, fileMode)); err != nil {
			return err
		}
		l.tail, err = tidwall.Open(l.cfg.Dir, &tidwall.Options{
			NoSync: true, AllowEmpty: true, SegmentSize: int(l.segmentBytes()), SegmentCacheSize: 1,
			DirPerms: dirMode, FilePerms: fileMode,
		})
		return err
	})
}

// write stores a frame in the active segment, and returns the bytes that it took.
func (l *Log) write(f *frame, sync bool) (int64, error) {
	path := l.path(l.active)
	l.frame = f.appendTo(l.frame[:0], filepath.Base(path))
	l.batch.Clear()
	l.batch.Write(l.next, l.frame)
	if err := l.do(OpWrite, path, func() error { return l.tail.WriteBatch(&l.batch) }); err != nil {
		return 0, err
	}
	size := storedSize(len(l.frame))
	total := l.last.size + size
	// Writes to a file that someone has deleted would succeed, and be lost.
	if info, err := os.Stat(path); err != nil || info.Size() != total {
		return 0, errors.Join(fmt.Errorf("%s was changed by another program", path), err)
	}
	if sync || total >= l.segmentBytes() {
		if err := l.syncTail(); err != nil {
			return 0, err
		}
		l.last.synced = total
	}
	l.last.size = total
	l.next++
	return size, nil
}

func (l *Log) syncTail() error {
	start := time.Now()
	err := l.do(OpSync, l.path(l.active), l.tail.Sync)
	if l.cfg.OnSync != nil {
		l.cfg.OnSync(time.Since(start))
	}
	return err
}

// publish shows a stored entry to readers.
func (l *Log) publish(at Position, e Entry, size int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lookup(at.Segment) == nil {
		l.segments = append(l.segments, segment{index: at.Segment})
	}
	s := &l.segments[len(l.segments)-1]
	s.size += size
	if len(e.Data) < packBelow {
		s.small += size
	}
	l.bytes += size
	l.end, l.state = at.Add(e.Count), append(l.state[:0], e.State...)
}

// rolled follows tidwall to the segment that it has just started.
func (l *Log) rolled() {
	l.active = 0
	_ = l.tail.ClearCache() // fails only once closed
	// tidwall remembers the segments that trim deletes, until it is opened again.
	if l.rolls++; l.rolls > 2*l.Usage().Segments+256 {
		l.closeTail()
	}
}

func (l *Log) closeTail() {
	if l.tail != nil {
		_ = l.tail.Close() // flush has reported, or will report, what is not durable
	}
	l.tail, l.active, l.rolls = nil, 0, 0
}

// fail gives up on tidwall's view of the tail, which is now ahead of the file.
func (l *Log) fail() {
	l.closeTail()
	l.last.failed = true
	_ = l.flush() // at once, in case this run ends; the next Append insists on it
}

// Sync makes every entry durable. It does nothing if they are.
func (l *Log) Sync() error {
	l.diskMu.Lock()
	defer l.diskMu.Unlock()
	return l.flush()
}

func (l *Log) flush() error {
	if l.frozen != nil || !l.last.failed && l.last.synced == l.last.size {
		return nil
	}
	if l.tail != nil {
		if err := l.syncTail(); err != nil {
			l.fail()
			return err
		}
	} else if err := ignoreMissing(l.syncClosed()); err != nil {
		l.last.failed = true
		return err
	}
	l.last.synced, l.last.failed = l.last.size, false
	return nil
}

// syncClosed makes the last segment durable without tidwall.
func (l *Log) syncClosed() error {
	path := l.path(l.last.index)
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if info.Size() > l.last.size {
		if err := l.do(OpTruncate, path, func() error { return os.Truncate(path, l.last.size) }); err != nil {
			return err
		}
	}
	// A failed fsync marks its pages clean, so a second one alone would succeed
	// without writing them. What cannot be read is no longer in memory to be saved.
	raw, err := l.readFile(path)
	if err != nil && !badMedium(err) {
		return err
	}
	if l.last.synced < int64(len(raw)) {
		if err := l.writeAt(path, raw[l.last.synced:], l.last.synced); err != nil {
			return err
		}
	}
	if err := l.sync(path); err != nil {
		return err
	}
	return l.sync(l.cfg.Dir)
}
