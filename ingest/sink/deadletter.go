package sink

import (
	"context"
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/spillway-edge/spillway/ingest/health"
	"github.com/spillway-edge/spillway/ingest/sink/document"
	"github.com/spillway-edge/spillway/ingest/sink/mongodb"
)

// storeLetters puts letters in the dead-letter collection of their database, and
// those that it refuses in the local file. The file comes last, because only
// there would a retry add a copy.
func (w *Writer) storeLetters(ctx context.Context, letters []document.Letter) error {
	if len(letters) == 0 {
		return nil
	}
	var homeless []document.Letter
	for _, database := range w.routes.databases() {
		own := slices.DeleteFunc(slices.Clone(letters), func(l document.Letter) bool { return l.Database != database })
		docs, outcomes := make([]bsoncore.Document, len(own)), make([]mongodb.Outcome, len(own))
		for i := range own {
			docs[i] = own[i].AppendBSON(nil)
		}
		err := w.link.Insert(ctx, w.letterNamespace(database), docs, outcomes)
		if err != nil && !mongodb.IsDenied(err) {
			return err
		}
		for i, outcome := range outcomes {
			if err != nil || outcome.Refusal != "" {
				homeless = append(homeless, own[i])
			}
		}
	}
	if err := w.file.append(homeless); err != nil {
		return err
	}

	w.counters.deadLetters.Add(len(letters))
	// Without topic and reason, because users may read status whatever their ACL.
	w.mon.RaiseFor("dead-letters", noticeFor, health.Problem{
		Code: "dead-letters", Notice: true,
		Message: fmt.Sprintf("messages that cannot be stored became dead letters: %d so far", w.counters.deadLetters.Get()),
		Remedy:  "Read their reasons at /mqtt/dead-letter, remove the cause, and replay them.",
	})
	return nil
}

func (w *Writer) letterNamespace(database string) mongodb.Namespace {
	return mongodb.Namespace{Database: database, Collection: w.config.DeadLetterCollection}
}
