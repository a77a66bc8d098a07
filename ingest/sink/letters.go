package sink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/spillway-edge/spillway/ingest"
	"github.com/spillway-edge/spillway/ingest/sink/document"
)

// maxListedBytes is the size of the largest payload that a listing includes.
const maxListedBytes = 4096

// The errors of the dead-letter methods that are not MongoDB's.
var (
	ErrNoLetter = errors.New("no such dead letter")
	ErrCursor   = errors.New("after is not the next of an earlier page")
	ErrRefused  = errors.New("it still cannot be stored")
)

// Letters returns up to limit dead letters, newest first, from the start or after
// a cursor. The next cursor is empty on the last page. Large payloads are left out.
func (w *Writer) Letters(ctx context.Context, after string, limit int) (letters []document.Letter, next string, err error) {
	filter, err := olderThan(after)
	if err != nil {
		return nil, "", err
	}
	order := bson.D{{Key: document.LetterAt, Value: -1}, {Key: "_id", Value: -1}}
	ifSmall := func(field, size string) bson.E {
		small := bson.D{{Key: "$lte", Value: bson.A{bson.D{{Key: size, Value: "$" + field}}, maxListedBytes}}}
		return bson.E{Key: field, Value: bson.D{{Key: "$cond", Value: bson.A{small, "$" + field, "$$REMOVE"}}}}
	}
	for _, database := range w.routes.databases() {
		ns := w.letterNamespace(database)
		docs, err := w.link.Query(ctx, database, bson.D{
			{Key: "aggregate", Value: ns.Collection}, {Key: "cursor", Value: bson.D{{Key: "batchSize", Value: limit + 2}}},
			{Key: "pipeline", Value: []bson.D{
				{{Key: "$match", Value: filter}}, {{Key: "$sort", Value: order}}, {{Key: "$limit", Value: limit + 1}},
				{{Key: "$set", Value: bson.D{ifSmall(document.Payload, "$binarySize"), ifSmall("mqtt5", "$bsonSize")}}},
			}},
		})
		if err != nil {
			return nil, "", err
		}
		if len(docs) > limit && after == "" {
			// Paging wants an index. Without the right to create it, it is merely slower.
			_ = w.link.CreateIndex(ctx, ns, "spillway_newest", order)
		}
		for _, doc := range docs {
			letter, err := document.ParseLetter(database, doc)
			if err != nil {
				return nil, "", err
			}
			letters = append(letters, letter)
		}
	}
	slices.SortFunc(letters, func(a, b document.Letter) int { return cmp.Or(b.At.Compare(a.At), cmp.Compare(b.ID, a.ID)) })
	if len(letters) > limit {
		letters = letters[:limit]
		next = fmt.Sprintf("%d_%s", letters[limit-1].At.UnixMilli(), letters[limit-1].ID)
	}
	return letters, next, nil
}

// ourLetters leaves out what other programs have put in the collection.
var ourLetters = bson.E{Key: "_deadLetter.id", Value: bson.D{{Key: "$type", Value: "objectId"}}}

func olderThan(cursor string) (bson.D, error) {
	if cursor == "" {
		return bson.D{ourLetters}, nil
	}
	text, id, found := strings.Cut(cursor, "_")
	millis, err := strconv.ParseInt(text, 10, 64)
	if err != nil || !found {
		return nil, ErrCursor
	}
	at := bson.DateTime(millis)
	return bson.D{ourLetters, {Key: "$or", Value: []bson.D{
		{{Key: document.LetterAt, Value: bson.D{{Key: "$lt", Value: at}}}},
		{{Key: document.LetterAt, Value: at}, {Key: "_id", Value: bson.D{{Key: "$lt", Value: id}}}},
	}}}, nil
}

// Letter returns one dead letter, whole.
func (w *Writer) Letter(ctx context.Context, id string) (document.Letter, error) {
	for _, database := range w.routes.databases() {
		docs, err := w.link.Find(ctx, w.letterNamespace(database), bson.D{{Key: "_id", Value: id}, ourLetters}, 1)
		if err != nil {
			return document.Letter{}, err
		}
		if len(docs) > 0 {
			return document.ParseLetter(database, docs[0])
		}
	}
	return document.Letter{}, ErrNoLetter
}

// Replay stores a letter's message through today's sinks, and then deletes the
// letter. It adds no copy where the message is stored, and replaces no later one.
func (w *Writer) Replay(ctx context.Context, letter *document.Letter) error {
	w.replaying.Lock()
	defer w.replaying.Unlock()
	b := w.newBatch([]ingest.Message{letter.Message})
	defer b.release()
	if err := w.storeBatch(ctx, b, replayed); err != nil {
		return err
	}
	if len(b.letters) > 0 {
		return fmt.Errorf("%w: %s", ErrRefused, b.letters[0].Reason)
	}
	w.count(&b.tally)
	return w.Discard(ctx, letter)
}

// Discard deletes a letter.
func (w *Writer) Discard(ctx context.Context, letter *document.Letter) error {
	return w.link.Delete(ctx, w.letterNamespace(letter.Database), bson.D{{Key: "_id", Value: letter.ID}})
}
