package wal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"syscall"
)

const checkpointName = "checkpoint"

// progress is what the checkpoint says.
type progress struct {
	head Position
	// end is the number after the newest record's. It shows what a lost tail held.
	end uint64
	// state counts only if no entry is left in or after the head's segment.
	state []byte
}

func (p *progress) encode() []byte {
	f := frame{
		seq: p.head.Seq, count: max(p.end, p.head.Seq) - p.head.Seq, state: p.state,
		data: binary.AppendUvarint(nil, p.head.Segment),
	}
	return f.appendTo(nil, checkpointName)
}

// checkpoint is what this run knows of the checkpoint file.
type checkpoint struct {
	exists, damaged, synced bool
	written                 []byte
}

func (l *Log) checkpointPath() string { return filepath.Join(l.cfg.Dir, checkpointName) }

// readCheckpoint returns the file, or nil if there is none, and what it says.
func (l *Log) readCheckpoint() ([]byte, progress, error) {
	raw, err := l.readFile(l.checkpointPath())
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, progress{}, nil
	case badMedium(err) || errors.Is(err, syscall.EISDIR):
		return []byte{}, progress{}, errDamaged
	case err != nil || len(raw) == 0: // empty after a crash while it was created
		return raw, progress{}, err
	}
	f, _, err := parseFrame(raw, checkpointName)
	if err != nil {
		return raw, progress{}, err
	}
	index, _ := binary.Uvarint(f.data)
	return raw, progress{Position{index, f.seq}, f.end(), f.state}, nil
}

// Checkpoint records what was released, and deletes the segments that hold nothing
// else. It writes only if something changed, and syncs only before it deletes.
func (l *Log) Checkpoint() error {
	l.diskMu.Lock()
	defer l.diskMu.Unlock()
	var err error
	if l.frozen == nil && (l.checkpoint.exists || l.Usage().Segments > 0) {
		err = l.trim(false)
	}
	return errors.Join(err, l.measureFree())
}

// saveCheckpoint returns the segments that it has made needless, even if it fails.
func (l *Log) saveCheckpoint(sync bool) (needless []segment, err error) {
	l.mu.Lock()
	if !l.head.Before(l.end) && l.active == 0 {
		l.head = Position{l.next, l.end.Seq} // past the newest segment, which takes no more
	}
	p := progress{l.head, l.end.Seq, l.state}
	needless = slices.Clone(l.segments[:l.find(l.head.Segment)])
	l.mu.Unlock()

	c, path := &l.checkpoint, l.checkpointPath()
	if c.damaged {
		if err := l.remove(path); err != nil {
			return needless, err
		}
		c.damaged = false
	}
	if raw := p.encode(); !bytes.Equal(raw, c.written) {
		c.exists, c.synced, c.written = true, false, nil
		if err := l.writeAt(path, raw, 0); err != nil {
			return needless, err
		}
		c.written = raw
	}
	if !c.synced && (sync || len(needless) > 0) {
		if err := l.sync(path); err != nil {
			c.written = nil // a second fsync alone would prove nothing
			return needless, err
		}
		c.synced = true
	}
	return needless, nil
}

func (l *Log) trim(sync bool) error {
	needless, err := l.saveCheckpoint(sync)
	// Deleting goes on without a checkpoint, since a copy-on-write file system
	// needs the space to write one. But the last copy of a state must stay.
	if err != nil && len(l.state) > 0 && len(needless) > 0 && len(needless) >= l.Usage().Segments-1 {
		needless = needless[:len(needless)-1]
	}
	for _, s := range needless {
		if failed := l.remove(l.path(s.index)); failed != nil {
			err = errors.Join(err, failed)
			continue
		}
		l.mu.Lock()
		i := l.find(s.index)
		copy(l.segments[1:], l.segments[:i]) // i is 0, unless a removal failed
		l.segments, l.bytes = l.segments[1:], l.bytes-s.size
		l.mu.Unlock()
	}
	return err
}
