package sink

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/spillway-edge/spillway/ingest"
	"github.com/spillway-edge/spillway/ingest/sink/document"
	"github.com/spillway-edge/spillway/ingest/sink/mongodb"
)

// batches is a pool so that an idle daemon gives their memory back.
var batches = sync.Pool{New: func() any { return &batch{taken: map[string]bool{}} }}

// batch is some messages on their way into collections. It holds the documents
// of one collection at a time.
type batch struct {
	config   *Config
	routes   *routes
	messages []ingest.Message
	// rows has, for each collection, its messages in arrival order.
	rows    [][]row
	letters []document.Letter
	tally   tally

	encoder  document.Encoder
	buffer   []byte
	docs     []bsoncore.Document
	outcomes []mongodb.Outcome
	taken    map[string]bool // by idKey
}

// row is a message and the sink that shapes it, by their indexes.
type row struct{ message, sink int32 }

func (w *Writer) emptyBatch(messages []ingest.Message) *batch {
	b := batches.Get().(*batch)
	b.config, b.routes, b.messages = &w.config, w.routes, messages
	return b
}

// newBatch sorts messages into collections. Those that belong in none become letters.
func (w *Writer) newBatch(messages []ingest.Message) *batch {
	b := w.emptyBatch(messages)
	b.rows = slices.Grow(b.rows[:0], len(w.routes.collections))[:len(w.routes.collections)]
	for i := range b.rows {
		b.rows[i] = b.rows[i][:0]
	}
	var sinks []int
	for i := range messages {
		m := &messages[i]
		switch sinks = w.routes.match(sinks, m); {
		case len(sinks) == 0:
			b.refuse(m, mongodb.Namespace{Database: w.config.Sinks[0].Database}, "no sink matches its topic")
		case m.Oversize > 0:
			b.refuse(m, w.config.Sinks[sinks[0]].namespace(),
				fmt.Sprintf("it has %d bytes, more than mqtt-client.max-message-bytes, and was not read", m.Oversize))
		default:
			for _, sink := range sinks {
				rows := &b.rows[w.routes.sinks[sink].collection]
				if n := len(*rows); n == 0 || (*rows)[n-1].message != int32(i) { // once to any one collection
					*rows = append(*rows, row{int32(i), int32(sink)})
				}
			}
		}
	}
	return b
}

// release returns the batch to the pool, unless an unusual message has bloated it.
func (b *batch) release() {
	if cap(b.buffer) <= 4*maxLeaseBytes {
		clear(b.docs[:cap(b.docs)])
		b.messages, b.letters, b.tally = nil, nil, tally{}
		batches.Put(b)
	}
}

// encode fills docs with the documents of rows, and makes room for their outcomes.
func (b *batch) encode(rows []row) {
	const fieldBytes = 160 // about what a document adds to its topic and payload
	size := 0
	for _, r := range rows {
		size += len(b.messages[r.message].Topic) + len(b.messages[r.message].Payload) + fieldBytes
	}
	b.buffer, b.docs = slices.Grow(b.buffer[:0], size), slices.Grow(b.docs[:0], len(rows))
	b.outcomes = slices.Grow(b.outcomes[:0], len(rows))[:len(rows)]
	clear(b.outcomes)

	for _, r := range rows {
		m, start := &b.messages[r.message], len(b.buffer)
		var fallbacks document.Fallbacks
		b.buffer, fallbacks = b.encoder.Append(b.buffer, &b.routes.sinks[r.sink].layout, m)
		b.docs = append(b.docs, b.buffer[start:])
		if fallbacks != (document.Fallbacks{}) {
			b.tally.note(fallbacks, b.routes.sinks[r.sink].Sink)
		}
	}
}

// noteExpired counts the encoded documents that a TTL on field deletes at once.
func (b *batch) noteExpired(rows []row, field string, cutoff time.Time) {
	for i, r := range rows {
		at, _ := b.docs[i].Lookup(field).TimeOK()
		b.tally.expired.note(at.Before(cutoff) && !b.messages[r.message].ClockUnset, b.routes.sinks[r.sink].Sink)
	}
}

func (b *batch) refuse(m *ingest.Message, ns mongodb.Namespace, reason string) {
	b.letters = append(b.letters, b.encoder.NewLetter(m, b.config.IDStrategy, ns.Database, ns.Collection, reason))
}
