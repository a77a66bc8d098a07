// Package buffer holds messages from when the broker is acknowledged until
// MongoDB has stored them. There is one queue, in three parts, oldest first:
//
//	front    in the log, and in memory too, so that it can be leased
//	middle   in the log alone
//	back     in memory alone
//
// The telemetry profile adds to the back. Spilling and saving on stop both move
// the back to the log. The durable profile has no back: it adds to the log, and
// to the front too while there is no middle, so a healthy run never reads the log.
//
// # Invariants
//
//   - Put returns a message as taken only once it is as safe as the profile says.
//     A disk that is full or failing makes it wait.
//   - A lease is a prefix of the queue, and stays in it until it is settled.
//   - The memory ceilings bound the back, and the dropping strategies drop only there.
//   - The log has the QoS 2 state only while that is up to date: always under
//     durable, and otherwise from an orderly stop until the next start.
//   - mu is never held across a disk operation.
package buffer

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/spillway-edge/spillway/ingest"
	"github.com/spillway-edge/spillway/ingest/health"
	"github.com/spillway-edge/spillway/wal"
)

// Buffer has one goroutine that calls Put, and one that calls Wait, Lease and
// Settle. Its other methods are safe for any.
type Buffer struct {
	cfg       Config
	mon       *health.Monitor
	counters  counters
	lock      *os.File
	log       *wal.Log
	opened    time.Time
	recovered []ingest.Exchange

	// Each of these wakes one goroutine: Wait's, Put's and Run's.
	filled, drained, written signal

	// These belong to Put's goroutine: scratch for an entry, and the newest QoS 2 state.
	data, state []byte
	// droppedSeen belongs to Run's. It is how many drops the operator has been told of.
	droppedSeen uint64
	// damageLines counts the log lines about damage.
	damageLines atomic.Int64
	// tooLarge says that the last entry would have left too little free space.
	tooLarge atomic.Bool

	mu          sync.Mutex
	front, back queue
	// The middle is the log from cursor to end. Only Lease moves a cursor that is not at the end.
	cursor, end wal.Position
	// middleSince is when the middle's oldest message arrived, or a little before.
	middleSince time.Time
	// readAfter is when to try again to read the log, after it failed.
	readAfter time.Time

	lease []ingest.Message
	// evicted is how many leased messages ring-buffer has pushed out of the back.
	evicted int
	// wanted is the number of messages that Wait waits for, or 0.
	wanted int

	// blockedSince is zero unless Put is waiting for room.
	blockedSince time.Time
	waited       time.Duration
	trend        trend
}

type signal chan struct{}

func (s signal) notify() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Open locks the state directory and recovers the backlog in it.
func Open(cfg Config, mon *health.Monitor) (*Buffer, error) {
	lock, err := lockDir(cfg.Dir)
	if err != nil {
		return nil, err
	}
	b := &Buffer{
		cfg: cfg, mon: mon, counters: newCounters(mon.Metrics), lock: lock, opened: time.Now(),
		filled: make(signal, 1), drained: make(signal, 1), written: make(signal, 1),
	}
	logConfig := cfg.logConfig()
	logConfig.OnDamage, logConfig.OnSync = b.noteDamage, b.counters.noteSync
	if b.log, err = wal.Open(logConfig); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot open the log in %s: %w", cfg.logDir(), err), lock.Close())
	}
	b.markRunning()
	b.cursor, b.end = b.log.Bounds()
	b.middleSince, b.state = b.opened, b.log.State()
	b.recovered = readUnreleased(b.state)
	b.forgetUnreleased()
	b.load(1, 1)
	b.trend.add(sample{b.opened, b.Len(), b.Fill()})
	b.registerGauges()
	b.warnOfLog()
	if n := b.Len(); n > 0 {
		mon.Log.Info("the log holds a backlog, which is delivered first", zap.Int("messages", n), zap.Int64("bytes", b.log.Usage().Pending))
	}
	return b, nil
}

// Unreleased returns the QoS 2 exchanges that the last run held.
func (b *Buffer) Unreleased() []ingest.Exchange { return b.recovered }

// forgetUnreleased removes the QoS 2 state from a log that this run will not keep
// up to date. A stale id would make a later run take a new message for a duplicate.
func (b *Buffer) forgetUnreleased() {
	if !b.cfg.Durable && len(b.log.State()) > 0 {
		_, err := b.log.Append(wal.Entry{}, true)
		b.noteWrite(subjectUpkeep, err)
	}
}

// Len returns the number of messages that wait, leased ones included.
func (b *Buffer) Len() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.len()
}

func (b *Buffer) len() int {
	n := b.front.len + b.back.len
	if b.hasMiddle() {
		n += max(1, b.cursor.Until(b.end)) // an unreadable segment hides its count
	}
	return n
}

func (b *Buffer) hasMiddle() bool { return b.cursor.Before(b.end) }

// release tells the log what has left the queue.
func (b *Buffer) release() {
	if b.front.len > 0 {
		b.log.Release(b.front.chunks[0].at)
	} else {
		b.log.Release(b.cursor)
	}
}

// Close saves what is only in memory, if the options say so, and unlocks the state
// directory. All other calls must have returned. It logs and counts what is lost.
func (b *Buffer) Close() error {
	b.Settle(0)
	var err error
	logged := b.Len() - b.back.len
	if !b.cfg.Durable {
		b.forgetUnreleased()
		if b.cfg.SaveOnStop || b.back.len == 0 { // the QoS 2 state alone is always worth saving
			err = b.save()
		}
	}
	lost := b.back.len
	if failed := b.log.Sync(); failed != nil && !b.cfg.Durable {
		lost, err = b.Len()-logged, failed
	}
	if lost > 0 {
		b.counters.dropped.Add(lost)
		if err == nil {
			err = errors.New("buffer.save-on-stop is off")
		}
		b.mon.Log.Error(fmt.Sprintf("%d messages are lost: they were neither stored nor saved", lost), zap.Int("lost", lost), zap.Error(err))
	} else if err != nil {
		b.mon.Log.Warn("cannot save the QoS 2 state, so the broker may repeat a message", zap.Error(err))
	}
	if n := b.Len() - lost; n > 0 {
		b.mon.Log.Info("the backlog is saved in the log, and is delivered after the next start", zap.Int("messages", n))
	}
	if err := b.log.Close(); err != nil {
		b.mon.Log.Warn("cannot close the log in order; the next start recovers it", zap.Error(err))
	}
	b.markStopped()
	return b.lock.Close()
}

// save moves the back to the log, and then the QoS 2 state that belongs to it.
func (b *Buffer) save() error {
	if err := b.spill(); err != nil || len(b.state) == 0 {
		return err
	}
	_, err := b.log.Append(wal.Entry{State: b.state}, true)
	return err
}
