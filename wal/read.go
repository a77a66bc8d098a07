package wal

import (
	"errors"
	"io"
	"io/fs"
	"math"
	"slices"
	"sort"
)

// readAttempts is how often reading a segment must fail, on a disk that works
// otherwise, before its bad blocks count as damage.
const readAttempts = 5

// contents is a segment in memory.
type contents struct {
	segment
	raw    []byte
	frames []located
	damage []span
}

// reader is the part of a Log that belongs to Read.
type reader struct {
	contents
	// failing is the newest segment that could not be read, and failures how often.
	failing  uint64
	failures int
}

// load reads a segment. With partly, it reads what it can of one on a bad medium.
func (l *Log) load(s segment, partly bool) (contents, error) {
	raw, err := l.readFile(l.path(s.index))
	switch {
	case partly && badMedium(err):
		raw = salvage(l.path(s.index), s.size)
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return contents{}, err
	}
	// What lies past the known size is still being written, and may yet fail. Only
	// beside another process must it be read, since that may have packed the file.
	known := int64(len(raw))
	if s.size != unknownSize {
		known = min(known, s.size)
	}
	if !l.cfg.ReadOnly {
		raw = raw[:known]
	}
	frames, damage, err := scan(raw, segmentName(s.index))
	damage = slices.DeleteFunc(damage, func(bad span) bool { return int64(bad.from) >= known })
	return contents{s, raw, frames, damage}, err
}

// Read hands take the first intact entry that has a record at or after from and
// before to, with the position of the entry's first record, which may lie before
// from. It returns the position after the entry, or to and io.EOF if there is none.
//
// An entry that take rejects counts as damaged. Take may keep Data, but not State.
// After an error of the disk, Read may be called again.
func (l *Log) Read(from, to Position, take func(Position, Entry) error) (Position, error) {
	for s, ok := l.segmentFrom(from.Segment); ok && s.index <= to.Segment; s, ok = l.segmentFrom(s.index + 1) {
		if err := l.enter(s); err != nil {
			return from, err
		}
		// Records are skipped by number only in the segment that the position names.
		frames := l.reader.frames
		if s.index == from.Segment {
			frames = frames[sort.Search(len(frames), func(i int) bool { return frames[i].end() > from.Seq }):]
		}
		for _, f := range frames {
			at := Position{s.index, f.seq}
			if !at.Before(to) {
				break
			}
			if f.count == 0 {
				continue
			}
			data, err := f.plainData()
			if err == nil && f.count <= math.MaxInt32 && take(at, Entry{int(f.count), data, f.state}) == nil {
				l.reportLost(from, at)
				next := at.Add(int(f.count))
				if !next.Before(to) {
					l.reader = reader{}
				}
				return next, nil
			}
			l.report(segmentName(s.index), l.reader.raw, f.span)
		}
	}
	l.reportLost(from, to)
	l.reader = reader{}
	return to, io.EOF
}

// segmentFrom returns the first segment at or after index.
func (l *Log) segmentFrom(index uint64) (segment, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if i := l.find(index); i < len(l.segments) {
		return l.segments[i], true
	}
	return segment{}, false
}

// enter brings a segment into memory, unless it is there as it stands.
func (l *Log) enter(s segment) error {
	if l.reader.index == s.index && l.reader.size == s.size {
		return nil
	}
	r := &l.reader
	c, err := l.load(s, s.index <= r.failing && r.failures >= readAttempts && l.diskWorks())
	if err != nil {
		if s.index > r.failing {
			r.failing, r.failures = s.index, 0
		}
		r.failures++
		return err
	}
	r.contents = c
	l.reportDamage(c)
	return nil
}

// diskWorks tells a bad block from a disk that is away, and may come back whole.
func (l *Log) diskWorks() bool {
	l.diskMu.Lock()
	defer l.diskMu.Unlock()
	if l.frozen != nil {
		return true
	}
	l.checkpoint.written = nil
	_, err := l.saveCheckpoint(true)
	return err == nil
}
