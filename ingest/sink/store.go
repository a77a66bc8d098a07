package sink

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/spillway-edge/spillway/ingest"
	"github.com/spillway-edge/spillway/ingest/sink/document"
)

// writesAtOnce is how many collections are written side by side. Each takes a
// connection, and many slow down a server that is near. So only a large batch, the
// sign of a backlog, on a long round trip is worth more than a few.
func writesAtOnce(messages int, roundTrip time.Duration) int {
	return max(8, min(messages/50, int(roundTrip.Milliseconds()), 64))
}

// attempt says what may be known about messages that are to be stored.
type attempt int

const (
	firstAttempt attempt = iota
	// repeated messages may be stored already.
	repeated
	// replayed messages may be too, and come out of order: they were dead letters.
	replayed
)

// store puts each message in its collections, or among the dead letters.
func (w *Writer) store(ctx context.Context, messages []ingest.Message, kind attempt) error {
	b := w.newBatch(messages)
	defer b.release()
	if err := w.storeBatch(ctx, b, kind); err != nil {
		return err
	}
	if err := w.storeLetters(ctx, b.letters); err != nil {
		return err
	}
	w.count(&b.tally)
	return nil
}

// storeBatch writes to each collection, and adds what is refused to the batch's letters.
func (w *Writer) storeBatch(ctx context.Context, b *batch, kind attempt) error {
	if len(b.rows) == 1 {
		return w.storeIn(ctx, b, w.routes.collections[0], b.rows[0], kind)
	}
	// Side by side, since each write waits for the uplink and the journal.
	var writes errgroup.Group
	writes.SetLimit(writesAtOnce(len(b.messages), w.link.RoundTrip()))
	var merging sync.Mutex
	var failed atomic.Bool // the rest are not begun, and none is cut short with its fate unknown
	for i, rows := range b.rows {
		if len(rows) == 0 {
			continue
		}
		writes.Go(func() error {
			if failed.Load() {
				return nil
			}
			part := w.emptyBatch(b.messages)
			defer part.release()
			if err := w.storeIn(ctx, part, w.routes.collections[i], rows, kind); err != nil {
				failed.Store(true)
				return err
			}
			merging.Lock()
			defer merging.Unlock()
			b.letters = append(b.letters, part.letters...)
			b.tally.add(&part.tally)
			return nil
		})
	}
	return writes.Wait()
}

// storeIn writes rows to one collection, and notes in the batch what became of them.
func (w *Writer) storeIn(ctx context.Context, b *batch, c *collection, rows []row, kind attempt) error {
	if len(rows) == 0 {
		return nil
	}
	if err := w.storeRows(ctx, b, c, rows, kind); err != nil {
		return err
	}
	written := 0
	for j, outcome := range b.outcomes {
		switch {
		case outcome.Refusal != "":
			b.refuse(&b.messages[rows[j].message], c.Namespace, outcome.Refusal)
		case outcome.Existed:
			b.tally.duplicates++
		default:
			written++
		}
	}
	w.counters.written.Add(written) // now, since a retry of the batch will find them stored
	return nil
}

func (w *Writer) storeRows(ctx context.Context, b *batch, c *collection, rows []row, kind attempt) error {
	timeField, err := c.prepare(ctx, w.link)
	if err != nil {
		return err
	}
	b.encoder.Now = time.Time{}
	if timeField != "" && c.expireAfter > 0 && slices.ContainsFunc(rows, func(r row) bool { return b.messages[r.message].ClockUnset }) {
		// A time series expires by its time field alone, so that must not be 1970.
		if b.encoder.Now, err = w.serverTime(ctx); err != nil {
			return err
		}
	}
	b.encode(rows)
	if c.expireAfter > 0 {
		b.noteExpired(rows, cmp.Or(timeField, document.ReceivedAt), time.Now().Add(-c.expireAfter.Duration()))
	}

	switch {
	case timeField != "":
		return w.insertSeries(ctx, b, c, timeField, kind)
	case w.config.IDStrategy == document.PayloadField:
		return w.insertOrReplace(ctx, b, c, kind)
	default:
		return w.insert(ctx, b, c, kind)
	}
}
