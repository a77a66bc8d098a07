package wal

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"time"
)

// writeGrace is how long a read-only log waits to see whether a torn tail is a
// write in progress.
const writeGrace = 200 * time.Millisecond

// Open recovers the log in cfg.Dir, reading only its checkpoint and its newest
// segment. Neither damage nor a full disk makes it fail. A log in a newer format
// opens as an empty one that refuses every entry: see Refusal.
func Open(cfg Config) (*Log, error) {
	l := &Log{cfg: cfg}
	if cfg.ReadOnly {
		l.frozen = ErrReadOnly
	}
	_ = l.measureFree() // Append measures again, and reports the error
	switch err := l.recover(); {
	case errors.Is(err, ErrNewer):
		l = &Log{cfg: cfg, frozen: ErrNewer}
	case err != nil:
		return nil, err
	}
	return l, nil
}

func (l *Log) recover() error {
	// Damage is reported last: until then the log may prove to be a newer one.
	var loaded []contents
	raw, saved, err := l.readCheckpoint()
	lostCheckpoint := errors.Is(err, errDamaged)
	if err != nil && !lostCheckpoint {
		return err
	}
	segments, leftovers, err := l.list()
	if err != nil {
		return err
	}
	l.next = max(1, saved.head.Segment)
	if n := len(segments) - 1; n >= 0 && segments[n].size == 0 { // made for an entry that never came
		l.next, segments = max(l.next, segments[n].index), segments[:n]
	}
	l.segments, l.head, l.state = segments, saved.head, saved.state
	end := saved.end

	for i, s := range slices.Backward(segments) {
		if s.index < saved.head.Segment {
			break
		}
		c, err := l.load(s, true)
		if err != nil {
			return err
		}
		if i == len(segments)-1 {
			l.next = max(l.next, s.index+uint64(max(1, len(c.frames))))
			l.ignoreWriteInProgress(&c, &segments[i])
		}
		loaded = append(loaded, c)
		if n := len(c.frames); n > 0 {
			end, l.state = max(end, c.frames[n-1].end()), bytes.Clone(c.frames[n-1].state)
			// The last run may have died between a failed fsync of this entry and its repair.
			l.last = unsynced{index: s.index, synced: int64(c.frames[n-1].from), size: int64(len(c.raw)), failed: true}
			break
		}
	}
	l.own, l.end = l.next, Position{l.next, end}
	if saved.head.Segment == 0 {
		if l.head, err = l.oldest(); err != nil {
			return err
		}
	}
	for _, s := range segments {
		l.bytes += s.size
	}

	l.checkpoint = checkpoint{exists: raw != nil, damaged: lostCheckpoint}
	if lostCheckpoint {
		l.report(checkpointName, raw, span{0, len(raw)})
	} else if saved.head.Segment > 0 {
		l.checkpoint.written = saved.encode()
	}
	for _, c := range loaded {
		l.reportDamage(c)
	}
	if l.frozen == nil {
		// After kill -9 the newest entries may be in the page cache alone. If this
		// fails, Append and Sync fail until they have made up for it.
		if l.flush() != nil {
			l.last.synced = 0
		}
		for _, path := range leftovers {
			_ = l.remove(path) // it only wastes space
		}
	}
	return nil
}

// oldest returns the position of the oldest intact record, for a log without a checkpoint.
func (l *Log) oldest() (Position, error) {
	for _, s := range l.segments {
		c, err := l.load(s, true)
		if err != nil {
			return Position{}, err
		}
		if len(c.frames) > 0 {
			return Position{l.segments[0].index, c.frames[0].seq}, nil
		}
	}
	if len(l.segments) > 0 {
		return Position{Segment: l.segments[0].index}, nil
	}
	return l.end, nil
}

// ignoreWriteInProgress ends the newest segment before its torn tail, if another
// process is still writing it.
func (l *Log) ignoreWriteInProgress(c *contents, s *segment) {
	n := len(c.damage)
	if !l.cfg.ReadOnly || n == 0 || c.damage[n-1].to != len(c.raw) {
		return
	}
	time.Sleep(writeGrace)
	if info, err := os.Stat(l.path(s.index)); err != nil || info.Size() != int64(len(c.raw)) {
		s.size, c.damage = int64(c.damage[n-1].from), c.damage[:n-1]
	}
}
