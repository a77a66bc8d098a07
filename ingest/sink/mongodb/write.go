package mongodb

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/description"
)

const (
	// WriteComment marks the daemon's writes among the server's current operations.
	WriteComment = "spillway"
	// commandRoom is enough for the fields around a command's documents.
	commandRoom = 1 << 10
)

// Outcome is what became of one document of a write.
type Outcome struct {
	// Existed says that its _id was stored already.
	Existed bool
	// Refusal, unless empty, is why MongoDB will never take it as it is.
	Refusal string
}

// Insert inserts docs, each regardless of the others, and fills in their outcomes.
// After an error any of them may be stored, or none.
func (l *Link) Insert(ctx context.Context, ns Namespace, docs []bsoncore.Document, outcomes []Outcome) error {
	return l.write(ctx, "insert", ns, docs, outcomes)
}

// Update is Insert for the statements of an update command. A statement's
// document existed unless the statement upserted it.
func (l *Link) Update(ctx context.Context, ns Namespace, statements []bsoncore.Document, outcomes []Outcome) error {
	return l.write(ctx, "update", ns, statements, outcomes)
}

func (l *Link) write(ctx context.Context, verb string, ns Namespace, docs []bsoncore.Document, outcomes []Outcome) error {
	for len(docs) > 0 {
		n, size := oneCommand(docs)
		err := l.writeOnce(ctx, verb, ns, docs[:n], size, outcomes[:n])
		switch {
		case !failsOnContent(err):
		case n == 1:
			outcomes[0], err = Outcome{Refusal: err.Error()}, nil
		default: // one document failed the whole command: halve it until that one is alone
			if err = l.write(ctx, verb, ns, docs[:n/2], outcomes[:n/2]); err == nil {
				err = l.write(ctx, verb, ns, docs[n/2:n], outcomes[n/2:n])
			}
		}
		if err != nil {
			return err
		}
		docs, outcomes = docs[n:], outcomes[n:]
	}
	return nil
}

// oneCommand returns how many of docs, and how many bytes, go into the next command.
func oneCommand(docs []bsoncore.Document) (n, size int) {
	const maxDocuments, maxBytes = 100_000, 16 << 20
	for n < min(len(docs), maxDocuments) && (n == 0 || size+len(docs[n]) <= maxBytes) {
		n, size = n+1, size+len(docs[n])
	}
	return n, size
}

func (l *Link) writeOnce(ctx context.Context, verb string, ns Namespace, docs []bsoncore.Document, size int, outcomes []Outcome) error {
	batch := &driver.Batches{Identifier: "documents", Documents: docs, Ordered: new(false)}
	if verb == "update" {
		batch.Identifier = "updates"
	}
	for i := range outcomes {
		outcomes[i] = Outcome{Existed: verb == "update"}
	}
	started := time.Now()
	err := l.execute(ctx, l.timeLimit(size), driver.Operation{
		Database: ns.Database,
		Batches:  batch,
		CommandFn: func(dst []byte, server description.SelectedServer) ([]byte, error) {
			dst = slices.Grow(dst, size+commandRoom) // the driver would grow it a quarter at a time
			dst = bsoncore.AppendStringElement(dst, verb, ns.Collection)
			dst = bsoncore.AppendBooleanElement(dst, "ordered", false)
			dst = bsoncore.AppendStringElement(dst, "comment", WriteComment)
			return l.appendWriteConcern(dst, server), nil
		},
		ProcessResponseFn: func(_ context.Context, reply bsoncore.Document, _ driver.ResponseInfo) error {
			list, _ := reply.Lookup("upserted").ArrayOK()
			upserts, _ := list.Values() // an absent list has none
			for _, upsert := range upserts {
				outcomes[upsert.Document().Lookup("index").AsInt64()].Existed = false
			}
			return nil
		},
	})
	l.adaptPatience(time.Since(started), err)

	partial, ok := errors.AsType[driver.WriteCommandError](err)
	if !ok {
		return err
	}
	if partial.WriteConcernError != nil { // then not even "already stored" can be trusted
		return fmt.Errorf("%w: %w", ErrUnconfirmed, partial.WriteConcernError)
	}
	for _, e := range partial.WriteErrors {
		switch {
		case repeatsID(e) && verb == "insert":
			outcomes[e.Index].Existed = true
		case !repeatsID(e) && slices.Contains(documentFaults, e.Code):
			outcomes[e.Index] = Outcome{Refusal: refusal(e)}
		default:
			return driver.Error{Code: int32(e.Code), Message: e.Message}
		}
	}
	return nil
}

// adaptPatience lets pings take longer after they have cut a write short, until writes are quick again.
func (l *Link) adaptPatience(took time.Duration, err error) {
	switch {
	case errors.Is(err, ErrDown) && errors.Is(err, context.DeadlineExceeded):
		l.doublings.Store(min(l.doublings.Load()+1, maxDoublings))
	case err == nil && took < l.Patience:
		l.doublings.Store(0)
	}
}
