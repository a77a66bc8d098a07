package buffer

import (
	"context"
	"errors"
	"time"

	"github.com/spillway-edge/spillway/ingest"
	"github.com/spillway-edge/spillway/wal"
)

const (
	// frontBytes is how much of the log is kept in memory as it is written. It
	// covers two default batches of small readings, so that the writer keeps up without reading.
	frontBytes = 2560 << 10
	// entryBytes is the most that spill and import join into one entry.
	entryBytes = 128 << 10
	// retryDelay is the pause before a disk that refused is tried again.
	retryDelay = time.Second
)

// Put takes a prefix of the batch's messages, which may then be acknowledged, and
// returns its length. The messages are stored as the profile says, or dropped and
// counted as the strategy says. The durable profile takes all or nothing.
//
// Put waits until it can take something, and fails only with the error of ctx.
// It may keep batch.Messages, but not batch.Unreleased.
func (b *Buffer) Put(ctx context.Context, batch ingest.Batch) (taken int, err error) {
	put := b.putInMemory
	if b.cfg.Durable {
		put = b.putInLog
	}
	taken, ok := put(batch)
	if ok {
		return taken, nil
	}

	b.setBlocked(true)
	defer b.setBlocked(false)
	for !ok {
		select {
		case <-ctx.Done():
			return 0, ctx.Err()
		case <-b.drained:
		case <-time.After(retryDelay):
		}
		taken, ok = put(batch)
	}
	return taken, nil
}

func (b *Buffer) setBlocked(blocked bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if blocked {
		b.blockedSince = time.Now()
		b.wakeDrain()
	} else {
		b.waited += time.Since(b.blockedSince)
		b.blockedSince = time.Time{}
	}
}

func (b *Buffer) blocked() bool { return !b.blockedSince.IsZero() }

// Waited returns the total time that Put has waited for room, the current wait included.
func (b *Buffer) Waited() time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.blocked() {
		return b.waited + time.Since(b.blockedSince)
	}
	return b.waited
}

func (b *Buffer) putInLog(batch ingest.Batch) (taken int, ok bool) {
	bare := len(batch.Messages) == 0
	if bare && !batch.QoS2 && len(batch.Unreleased) == 0 {
		return 0, true
	}
	var q queue
	q.push(newChunk(batch.Messages, time.Now()))
	b.state = appendUnreleased(b.state[:0], batch.Unreleased)
	// A bare batch may answer for a duplicate, on the strength of what is in the log.
	sync := b.cfg.Log.Sync == SyncAlways || batch.QoS2 || bare
	at, err := b.append(&q, b.state, sync)
	if b.noteWrite(subjectWrite, err); err != nil {
		return 0, false
	}
	if !sync {
		b.written.notify()
	}
	b.counters.accepted.Add(len(batch.Messages))

	b.mu.Lock()
	defer b.mu.Unlock()
	b.addLogged(&q, at.Add(q.len), b.front.bytes < frontBytes)
	b.wakeDrain()
	return len(batch.Messages), true
}

// append writes q to the log as one entry, and gives its messages their positions.
func (b *Buffer) append(q *queue, state []byte, sync bool) (wal.Position, error) {
	data := b.data[:0]
	for _, c := range q.chunks {
		data = appendGroup(data, c.messages, c.arrived.Sub(b.opened))
	}
	if cap(data) <= 4*entryBytes {
		b.data = data
	}
	at, err := b.log.Append(wal.Entry{Count: q.len, Data: data, State: state}, sync)
	b.tooLarge.Store(errors.Is(err, wal.ErrLowSpace))
	q.place(at)
	return at, err
}

// addLogged adds messages that the log now holds up to end: to the front if they
// should and can stay in memory, and otherwise to the middle.
func (b *Buffer) addLogged(q *queue, end wal.Position, keep bool) {
	switch {
	case b.hasMiddle():
	case keep || q.len == 0:
		b.front.push(q.chunks...)
		b.cursor = end
	default:
		b.middleSince = q.chunks[0].arrived
	}
	b.end = end
	b.release()
}

func (b *Buffer) putInMemory(batch ingest.Batch) (taken int, ok bool) {
	taken = b.admit(batch.Messages)
	if taken == 0 && len(batch.Messages) > 0 && b.cfg.Strategy == Spill {
		err := b.spill()
		if failed := b.log.Sync(); failed != nil {
			err = failed
			b.written.notify() // so that Run keeps trying
		}
		b.noteWrite(subjectWrite, err)
		taken = b.admit(batch.Messages)
	}
	if taken == 0 && len(batch.Messages) > 0 {
		return 0, false
	}
	// The ids of a batch that is taken in part include some of messages that are
	// not. Saving those would lose the messages; saving none risks only a copy.
	b.state = b.state[:0]
	if taken == len(batch.Messages) {
		b.state = appendUnreleased(b.state, batch.Unreleased)
	}
	return taken, true
}

// admit adds messages to the back as the strategy says, and returns how many it dealt with.
func (b *Buffer) admit(messages []ingest.Message) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	defer b.wakeDrain()

	n := len(messages)
	if b.cfg.Strategy != RingBuffer {
		room := allowance{b.cfg.Capacity - b.back.len, int64(b.cfg.MaxBytes) - b.back.bytes}
		n = room.spend(messages, b.back.len == 0)
	}
	kept := messages[:n]
	if b.cfg.Strategy == DropIncoming && n < len(messages) {
		kept = make([]ingest.Message, n) // clones, or a few would keep all that is dropped in memory
		for i := range kept {
			kept[i] = messages[i].Clone()
		}
		b.counters.dropped.Add(len(messages) - n)
		n = len(messages)
	}
	b.back.push(newChunk(kept, time.Now()))
	b.counters.accepted.Add(len(kept))
	b.evict()
	return n
}

// evict drops the oldest of the back until it is under the ceilings. Those that
// are leased may yet be stored, so Settle counts them.
func (b *Buffer) evict() {
	before := b.back.len
	b.back.pop(max(0, b.back.len-b.cfg.Capacity))
	for b.back.bytes > int64(b.cfg.MaxBytes) && b.back.len > 1 {
		b.back.pop(1)
	}
	gone := before - b.back.len
	leased := min(gone, b.leasedInBack())
	b.evicted += leased
	b.counters.dropped.Add(gone - leased)
}

func (b *Buffer) leasedInBack() int { return max(0, len(b.lease)-b.front.len-b.evicted) }

// spill moves as much of the back to the log as that takes, without syncing it.
func (b *Buffer) spill() error {
	limit := min(entryBytes, int64(b.cfg.Log.MaxBytes)/4)
	for {
		var q queue
		b.mu.Lock()
		popped := b.back.popped
		for _, c := range b.back.chunks {
			if q.bytes >= limit && q.len > 0 {
				break
			}
			q.push(c)
		}
		b.mu.Unlock()
		if q.len == 0 {
			return nil
		}

		at, err := b.append(&q, nil, false)
		if err != nil {
			return err
		}
		end := at.Add(q.len)

		b.mu.Lock()
		settled := min(q.len, int(b.back.popped-popped)) // while they were being written
		q.pop(settled)
		b.back.pop(q.len)
		b.addLogged(&q, end, settled > 0 || b.leasedInBack() > 0)
		b.mu.Unlock()
	}
}
