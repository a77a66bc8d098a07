package sink

import (
	"context"
	"slices"
	"strconv"
	"unsafe"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/spillway-edge/spillway/ingest/sink/mongodb"
)

// waryBatches is how many batches look first after one that had a repeated _id.
//
// Looking an _id up costs MongoDB a fifth of an insert. A conflict costs it ten,
// and makes it insert the neighbours one by one: with one repeat in a hundred,
// inserting blindly takes three times as long.
const waryBatches = 8

var onlyID = bson.D{{Key: "_id", Value: 1}}

// insert inserts the batch's documents into a collection with unique ids, and
// marks those whose _id it has already.
func (w *Writer) insert(ctx context.Context, b *batch, c *collection, kind attempt) error {
	if err := w.insertWarily(ctx, b, c, kind); err != nil {
		return err
	}
	if slices.ContainsFunc(b.outcomes, func(o mongodb.Outcome) bool { return o.Existed }) {
		c.wary.Store(waryBatches)
	} else if c.wary.Load() > 0 {
		c.wary.Add(-1)
	}
	return nil
}

func (w *Writer) insertWarily(ctx context.Context, b *batch, c *collection, kind attempt) error {
	if c.wary.Load() <= 0 || len(b.docs) == 1 {
		return w.link.Insert(ctx, c.Namespace, b.docs, b.outcomes)
	}
	asked := b.docs
	if kind == repeated {
		// Our unconfirmed write may be visible and not yet in the journal. Writing
		// one document whatever is found makes the server wait for that.
		asked = asked[1:]
	}
	found, err := w.findByID(ctx, c, asked, onlyID)
	if err != nil && !mongodb.IsRefused(err) { // without the right to look, conflicts are only slower
		return err
	}
	return w.insertUnless(ctx, b, c, found)
}

// insertUnless inserts the first document of each _id that is not among found.
func (w *Writer) insertUnless(ctx context.Context, b *batch, c *collection, found []bson.Raw) error {
	defer clear(b.taken)
	for _, doc := range found {
		b.taken[idKey(doc)] = true
	}
	docs := make([]bsoncore.Document, 0, max(0, len(b.docs)-len(found)))
	for i, doc := range b.docs {
		id := idKey(doc)
		if b.outcomes[i].Existed = b.taken[id]; !b.outcomes[i].Existed {
			b.taken[id], docs = true, append(docs, doc)
		}
	}
	outcomes := make([]mongodb.Outcome, len(docs))
	err := w.link.Insert(ctx, c.Namespace, docs, outcomes)
	for i := range b.outcomes {
		if !b.outcomes[i].Existed {
			b.outcomes[i], outcomes = outcomes[0], outcomes[1:]
		}
	}
	return err
}

// findByID returns some fields of the confirmed documents that have the _id of one of docs.
func (w *Writer) findByID(ctx context.Context, c *collection, docs []bsoncore.Document, fields bson.D) ([]bson.Raw, error) {
	return w.link.Find(ctx, c.Namespace, bson.D{idIn(docs)}, len(docs), bson.E{Key: "projection", Value: fields}, w.link.ReadConfirmed())
}

// idIn matches the _id of any of docs, of which there is at least one.
func idIn(docs []bsoncore.Document) bson.E {
	start, ids := bsoncore.AppendArrayStart(make([]byte, 0, 5+len(docs)*(len(docs[0].Index(0))+4)))
	for i, doc := range docs {
		id := doc.Index(0).Value()
		ids = append(append(strconv.AppendInt(append(ids, byte(id.Type)), int64(i), 10), 0), id.Data...)
	}
	ids, _ = bsoncore.AppendArrayEnd(ids, start) // it fails only on a wrong start
	return bson.E{Key: "_id", Value: bson.D{{Key: "$in", Value: bson.RawValue{Type: bson.TypeArray, Value: ids}}}}
}

// idKey is the _id of a document, ours or MongoDB's, as the key of a map. It shares the document's memory.
func idKey(doc []byte) string {
	id := bsoncore.Document(doc).Index(0)
	return unsafe.String(&id[0], len(id))
}
