package wal

import (
	"bytes"
	"cmp"
	"errors"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Why a log refuses an entry, besides ErrNewer and the errors of the disk.
var (
	ErrFull     = errors.New("the log has reached its size limit")
	ErrLowSpace = errors.New("the file system has reached its free space limit")
	ErrReadOnly = errors.New("the log is not open for writing")
)

// Config says where a log is and how large it may grow.
type Config struct {
	// Dir is created by the first Append. The caller keeps other writers out of it.
	Dir string
	// MaxBytes bounds the segments, except that an empty log takes any one entry.
	MaxBytes int64
	// MinFreeBytes are left free on the file system.
	MinFreeBytes int64
	// ReadOnly changes nothing on disk, and works beside a writer.
	ReadOnly bool

	// OnDamage, if set, is told what Open and Read find.
	OnDamage func(Damage)
	// OnSync, if set, is told how long each fsync of entries took.
	OnSync func(time.Duration)
	// Hook, if set, runs before each disk operation, which its error then
	// replaces. It lets tests fail or stop the disk at any point.
	Hook func(op Op, path string) error
}

// Position is a place between two records.
type Position struct {
	// Segment orders positions. It names a segment that need not exist.
	Segment uint64
	// Seq is the number of the next record.
	Seq uint64
}

// Add returns the position n records later in the same segment.
func (p Position) Add(n int) Position { return Position{p.Segment, p.Seq + uint64(n)} }

// Before reports whether p comes before q.
func (p Position) Before(q Position) bool {
	return p.Segment < q.Segment || p.Segment == q.Segment && p.Seq < q.Seq
}

// Until returns the number of records from p to q, damaged ones included.
func (p Position) Until(q Position) int {
	// The cap leaves room to add to it on 32 bits.
	return int(min(max(p.Seq, q.Seq)-p.Seq, math.MaxInt/2))
}

// Entry is a group of records, which is stored or lost as one.
type Entry struct {
	// Count is the number of records in Data. It may be 0.
	Count int
	// Data must stay valid when joined to that of the next entry, since Pack does so.
	Data []byte
	// State replaces that of all earlier entries.
	State []byte
}

// unknownSize stands in for the size of a segment that stat fails on.
const unknownSize = 1

type segment struct {
	index uint64
	size  int64
	// reported is the offset up to which damage has been reported.
	reported int
	// small is the number of bytes that this run wrote in entries too small to compress.
	small int64
}

// Log is a queue on disk. Read serves one goroutine at a time; all other
// methods are safe for concurrent use.
type Log struct {
	cfg Config
	// own is the first segment of this run.
	own  uint64
	free atomic.Int64

	// diskMu orders all changes to the disk. It is held across fsync, and taken before mu.
	diskMu sync.Mutex
	writer
	checkpoint checkpoint

	// mu is never held across a disk operation. Changes to frozen, state and end
	// need diskMu too, so either lock is enough to read them.
	mu        sync.Mutex
	frozen    error // why the disk must not be changed
	segments  []segment
	bytes     int64
	head, end Position
	state     []byte

	reader reader
}

// Refusal returns ErrNewer or ErrReadOnly if the log will never take an entry.
func (l *Log) Refusal() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.frozen
}

// Bounds returns where the records that are not yet released start and end.
func (l *Log) Bounds() (head, end Position) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.head, l.end
}

// State returns the state of the newest entry.
func (l *Log) State() []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	return bytes.Clone(l.state)
}

// Recovered reports whether an earlier run wrote the record at p.
func (l *Log) Recovered(p Position) bool { return p.Segment < l.own }

// Release says that the records before p are no longer needed. It does not
// touch the disk: Checkpoint does.
func (l *Log) Release(p Position) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.head.Before(p) {
		l.head = p
	}
}

// Usage is the disk space of a log.
type Usage struct {
	Segments int
	// Bytes is the size of all segments, and Pending of those that are still needed.
	Bytes, Pending int64
	// Room is how much more both limits allow.
	Room int64
	// Free is the file system's free space at the last Append or Checkpoint.
	Free int64
}

// Usage does not touch the disk.
func (l *Log) Usage() Usage {
	l.mu.Lock()
	defer l.mu.Unlock()
	u := Usage{Segments: len(l.segments), Bytes: l.bytes, Free: l.free.Load()}
	if l.head.Before(l.end) {
		u.Pending = l.bytes
		for _, s := range l.segments[:l.find(l.head.Segment)] {
			u.Pending -= s.size
		}
	}
	if !errors.Is(l.frozen, ErrNewer) {
		u.Room = max(0, min(l.cfg.MaxBytes-u.Bytes, u.Free-l.cfg.MinFreeBytes)+u.Bytes-u.Pending)
	}
	return u
}

// find returns the place in l.segments of the first segment at or after index.
func (l *Log) find(index uint64) int {
	i, _ := slices.BinarySearchFunc(l.segments, index, func(s segment, index uint64) int { return cmp.Compare(s.index, index) })
	return i
}

// lookup returns the segment with this index, or nil. The caller holds mu.
func (l *Log) lookup(index uint64) *segment {
	if i := l.find(index); i < len(l.segments) && l.segments[i].index == index {
		return &l.segments[i]
	}
	return nil
}

// Close syncs the entries and the checkpoint. A log whose records are all
// released is left without segments.
func (l *Log) Close() error {
	l.diskMu.Lock()
	defer l.diskMu.Unlock()
	if l.frozen != nil {
		return nil
	}
	err := l.flush()
	l.closeTail()
	if l.checkpoint.exists || len(l.segments) > 0 {
		// The segment that tidwall made for the next entry, if any, is empty.
		err = errors.Join(err, l.remove(l.path(l.next)), l.trim(true))
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.frozen = ErrReadOnly
	return err
}
