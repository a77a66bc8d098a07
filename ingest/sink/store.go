package sink

import (
	"context"
	"slices"
	"time"

	"github.com/spillway-edge/spillway/ingest"
	"github.com/spillway-edge/spillway/ingest/sink/document"
)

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
	for i, rows := range b.rows {
		if len(rows) == 0 {
			continue
		}
		c := w.routes.collections[i]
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
	}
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

	switch {
	case timeField != "":
		return w.insertSeries(ctx, b, c, timeField, kind)
	case w.config.IDStrategy == document.PayloadField:
		return w.insertOrReplace(ctx, b, c, kind)
	default:
		return w.insert(ctx, b, c, kind)
	}
}
