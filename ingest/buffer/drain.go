package buffer

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/spillway-edge/spillway/ingest"
	"github.com/spillway-edge/spillway/wal"
)

// Wait returns once n messages wait, or some wait and intake is short of room.
// It fails only with the error of ctx.
func (b *Buffer) Wait(ctx context.Context, n int) error {
	for {
		b.mu.Lock()
		b.wanted = max(n, 1)
		ready := b.ready()
		var pause time.Duration // until the log, which failed, is read again
		if ready {
			b.wanted = 0
			if b.front.len == 0 && b.hasMiddle() {
				pause = time.Until(b.readAfter)
			}
		}
		b.mu.Unlock()

		var retry <-chan time.Time
		if pause > 0 {
			retry = time.After(pause)
		} else if ready {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-b.filled:
		case <-retry:
		}
	}
}

// ready says whether Wait is over. Intake is short of room from half of a ceiling
// on, so that the other half can take what arrives during the write.
func (b *Buffer) ready() bool {
	n := b.len()
	return n >= b.wanted || n > 0 && (b.blocked() || b.hasMiddle() || b.front.bytes >= frontBytes/2 || b.backFill() >= 0.5)
}

func (b *Buffer) wakeDrain() {
	if b.wanted > 0 && b.ready() {
		b.wanted = 0
		b.filled.notify()
	}
}

// Lease lends the oldest messages, within both limits but at least one. It is
// empty if none wait or the log cannot be read. It never waits for intake.
func (b *Buffer) Lease(maxMessages, maxBytes int) ingest.Lease {
	b.Settle(0)
	b.load(maxMessages, int64(maxBytes))

	b.mu.Lock()
	defer b.mu.Unlock()
	var lease ingest.Lease
	left := allowance{maxMessages, int64(maxBytes)}
	lend := func(q *queue) (all bool) {
		for _, c := range q.chunks {
			n := left.spend(c.messages, len(b.lease) == 0)
			if n > 0 {
				b.lease, lease.Arrived = append(b.lease, c.messages[:n]...), c.arrived
			}
			if n < len(c.messages) {
				return false
			}
		}
		return true
	}
	if lend(&b.front) && !b.hasMiddle() {
		lend(&b.back)
	}
	lease.Messages = b.lease
	lease.Recovered = b.front.len > 0 && b.log.Recovered(b.front.chunks[0].at)
	return lease
}

// Settle ends the lease: its first n messages are stored, and the rest wait again.
func (b *Buffer) Settle(n int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	n = min(n, len(b.lease))
	fromFront := min(n, b.front.len)
	rescued := min(n-fromFront, b.evicted)
	b.front.pop(fromFront)
	b.back.pop(n - fromFront - rescued)
	b.counters.dropped.Add(b.evicted - rescued)
	clear(b.lease)
	b.lease, b.evicted = b.lease[:0], 0
	if n > 0 {
		b.release()
		b.drained.notify()
	}
}

// load moves entries from the middle to the front, until that has so much.
func (b *Buffer) load(messages int, bytes int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	// A middle without records is crossed too, so that Len is exact.
	for b.hasMiddle() && !time.Now().Before(b.readAfter) &&
		(b.front.len == 0 || b.front.len < messages && b.front.bytes < bytes || b.cursor.Until(b.end) == 0) {
		from, to := b.cursor, b.end
		b.mu.Unlock()
		q, next, err := readEntry(b.log, from, to, b.arrival)
		if errors.Is(err, io.EOF) {
			err = nil
		}
		b.noteRead(err)
		b.mu.Lock()
		if err != nil {
			b.readAfter = time.Now().Add(retryDelay)
			return
		}
		b.front.push(q.chunks...)
		b.cursor = next
		if q.len > 0 {
			b.middleSince = q.chunks[len(q.chunks)-1].arrived
		}
		b.release()
	}
}

// arrival says when a logged message arrived, on the monotonic clock. Only for an
// earlier run's does it have to trust the wall clock, as that read at the start.
func (b *Buffer) arrival(at wal.Position, m *ingest.Message, sinceStart time.Duration) time.Time {
	switch {
	case !b.log.Recovered(at):
		return b.opened.Add(sinceStart)
	case m.ClockUnset:
		return b.opened
	}
	return b.opened.Add(-max(0, b.opened.Sub(m.Time())))
}

// readEntry is wal.Log.Read for messages. It leaves out those before from.
func readEntry(log *wal.Log, from, to wal.Position, arrival func(wal.Position, *ingest.Message, time.Duration) time.Time) (queue, wal.Position, error) {
	var result queue
	next, err := log.Read(from, to, func(at wal.Position, e wal.Entry) error {
		var q queue
		err := readGroups(e.Data, e.Count, func(messages []ingest.Message, sinceStart time.Duration) {
			if len(messages) > 0 {
				q.push(newChunk(messages, arrival(at, &messages[0], sinceStart)))
			}
		})
		if err != nil {
			return err
		}
		q.place(at)
		if at.Before(from) {
			q.pop(at.Until(from))
		}
		result = q
		return nil
	})
	return result, next, err
}
