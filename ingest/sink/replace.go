package sink

import (
	"context"
	"slices"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/spillway-edge/spillway/ingest/sink/document"
	"github.com/spillway-edge/spillway/ingest/sink/mongodb"
)

// insertOrReplace leaves under each _id the last document of the batch that
// MongoDB accepts. An upsert costs it ten inserts, so only repeated ids get one.
func (w *Writer) insertOrReplace(ctx context.Context, b *batch, c *collection, kind attempt) error {
	if err := w.insert(ctx, b, c, kind); err != nil {
		return err
	}
	open := map[string]bool{}
	for i, outcome := range b.outcomes {
		if outcome.Existed {
			open[idKey(b.docs[i])] = true
		}
	}
	// A second round is for ids whose last document was refused: the one before it is then the last.
	for len(open) > 0 {
		var err error
		if open, err = w.replaceLast(ctx, b, c, open, kind); err != nil {
			return err
		}
	}
	return nil
}

// replaceLast writes, for each of ids, its last document that has not been
// refused. It returns the ids of those that were refused now.
func (w *Writer) replaceLast(ctx context.Context, b *batch, c *collection, ids map[string]bool, kind attempt) (map[string]bool, error) {
	var picked []int
	size := 0
	for i := len(b.docs) - 1; i >= 0 && len(ids) > 0; i-- {
		if id := idKey(b.docs[i]); ids[id] && b.outcomes[i].Refusal == "" {
			delete(ids, id)
			picked, size = append(picked, i), size+len(b.docs[i])+len(id)+statementBytes
		}
	}
	slices.Reverse(picked)

	buffer, statements := make([]byte, 0, size), make([]bsoncore.Document, len(picked))
	for j, i := range picked {
		start := len(buffer)
		buffer = appendReplacement(buffer, b.docs[i], kind)
		statements[j] = buffer[start:]
	}
	outcomes := make([]mongodb.Outcome, len(picked))
	if err := w.link.Update(ctx, c.Namespace, statements, outcomes); err != nil {
		return nil, err
	}

	refused := map[string]bool{}
	for j, i := range picked {
		switch {
		case outcomes[j].Refusal != "":
			b.outcomes[i], refused[idKey(b.docs[i])] = outcomes[j], true
		case !outcomes[j].Existed:
			b.outcomes[i].Existed = false
		}
	}
	return refused, nil
}

// statementBytes is about what an update statement adds to its document and _id.
const statementBytes = 40

// appendReplacement appends the statement that puts doc in the place of its _id.
// The _id is a string, a number or {topic, id}, so it cannot be read as an operator.
func appendReplacement(dst []byte, doc bsoncore.Document, kind attempt) []byte {
	statement, dst := bsoncore.AppendDocumentStart(dst)
	filter, dst := bsoncore.AppendDocumentElementStart(dst, "q")
	dst = bsoncore.AppendValueElement(dst, "_id", doc.Index(0).Value())
	if kind == replayed {
		dst = bsoncore.AppendDocumentElement(dst, "$expr", receivedBefore(doc))
	}
	dst, _ = bsoncore.AppendDocumentEnd(dst, filter) // it fails only on a wrong start
	dst = bsoncore.AppendDocumentElement(dst, "u", doc)
	dst, _ = bsoncore.AppendDocumentEnd(bsoncore.AppendBooleanElement(dst, "upsert", kind != replayed), statement)
	return dst
}

// receivedBefore is true of documents that arrived before doc. Only a replay has to
// trust the wall clock like this; everything else comes in arrival order.
func receivedBefore(doc bsoncore.Document) bsoncore.Document {
	stored := bsoncore.NewArrayBuilder().AppendString("$" + document.ReceivedAt).AppendString("$" + document.ReceivedAtNanos)
	own := bsoncore.NewArrayBuilder().AppendValue(doc.Lookup(document.ReceivedAt)).AppendValue(doc.Lookup(document.ReceivedAtNanos))
	return bsoncore.NewDocumentBuilder().
		AppendArray("$lt", bsoncore.NewArrayBuilder().AppendArray(stored.Build()).AppendArray(own.Build()).Build()).Build()
}
