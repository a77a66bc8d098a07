package wal

import (
	"encoding/binary"
	"errors"
	"os"
)

const (
	// packBelow is the size under which an entry compresses poorly on its own.
	packBelow = 4 << 10
	// packedBytes is the data in a packed entry, and so what one bad byte can cost.
	packedBytes = 32 << 10
	packSuffix  = "packing"
)

// Pack shrinks one finished segment of a backlog, if one consists mostly of small
// entries, and reports whether it found one. Records that trickle in get an entry
// each, and only compress once joined. Positions do not change.
func (l *Log) Pack() (bool, error) {
	s, ok := l.takeLoose()
	if !ok {
		return false, nil
	}
	c, err := l.load(s, false)
	if err != nil || len(c.damage) > 0 {
		return true, err // Read deals with damage
	}
	packed, err := pack(c.frames, segmentName(s.index))
	size := int64(len(packed))
	if err != nil || size == 0 || size > s.size*3/4 || l.free.Load()-size < l.cfg.MinFreeBytes {
		return true, err
	}
	path := l.path(s.index)
	temp := path + "." + packSuffix
	if err = l.do(OpWrite, temp, func() error { return os.WriteFile(temp, packed, fileMode) }); err == nil {
		err = l.sync(temp)
	}
	if err == nil {
		err = l.replace(s.index, temp, size)
	}
	return true, errors.Join(err, l.remove(temp))
}

// takeLoose picks the newest segment worth packing, which is then never picked again.
func (l *Log) takeLoose() (segment, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := len(l.segments) - 2; l.frozen == nil && i >= 0; i-- {
		s := &l.segments[i]
		if s.index < l.head.Segment || s.index < l.own {
			break
		}
		if s.small > s.size/2 {
			s.small = 0
			return *s, true
		}
	}
	return segment{}, false
}

// pack joins neighbouring frames, and returns the segment that holds them.
func pack(frames []located, file string) ([]byte, error) {
	var packed, data, compressed, raw []byte
	var joined frame
	for i, f := range frames {
		plain, err := f.plainData()
		if err != nil {
			return nil, err
		}
		if joined.count == 0 {
			joined.seq = f.seq
		}
		joined.count, joined.state, data = joined.count+f.count, f.state, append(data, plain...)
		if len(data) >= packedBytes || i == len(frames)-1 || frames[i+1].seq != f.end() {
			compressed = joined.setData(data, compressed)
			raw = joined.appendTo(raw[:0], file)
			packed = append(binary.AppendUvarint(packed, uint64(len(raw))), raw...)
			joined, data = frame{}, data[:0]
		}
	}
	return packed, nil
}

// replace puts a packed file in a segment's place. The rename need not be durable,
// since both files hold the same records.
func (l *Log) replace(index uint64, temp string, size int64) error {
	l.diskMu.Lock()
	defer l.diskMu.Unlock()
	if s, ok := l.segmentFrom(index); !ok || s.index != index || l.frozen != nil {
		return nil // drained meanwhile
	}
	if err := l.do(OpRename, temp, func() error { return os.Rename(temp, l.path(index)) }); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	s := l.lookup(index)
	l.bytes += size - s.size
	s.size = size
	return nil
}
