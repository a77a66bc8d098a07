package sink

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/spillway-edge/spillway/ingest/sink/document"
	"github.com/spillway-edge/spillway/ingest/sink/mongodb"
)

const (
	// lookSpan is the longest stretch of a time series that one look covers. Without
	// it, one device with a wrong clock would make the look read the whole collection.
	lookSpan = time.Hour
	// arrivalPause lets an abandoned write get from the server's socket to its list of operations.
	arrivalPause = 250 * time.Millisecond
)

// insertSeries inserts the batch's documents into a time series.
func (w *Writer) insertSeries(ctx context.Context, b *batch, c *collection, timeField string, kind attempt) (err error) {
	if kind == firstAttempt {
		err = w.link.Insert(ctx, c.Namespace, b.docs, b.outcomes)
	} else {
		err = w.insertMissing(ctx, b, c, timeField)
	}
	// A series refuses a whole bucket for one of its documents, so each refused one gets a try of its own.
	for i := 0; i < len(b.docs) && len(b.docs) > 1 && err == nil; i++ {
		if b.outcomes[i].Refusal != "" {
			err = w.link.Insert(ctx, c.Namespace, b.docs[i:i+1], b.outcomes[i:i+1])
		}
	}
	return err
}

// insertMissing inserts the documents that a time series does not have. It must
// look, because a time series takes the same _id twice.
func (w *Writer) insertMissing(ctx context.Context, b *batch, c *collection, timeField string) error {
	var stored []bson.Raw
	for _, filter := range seriesFilters(b.docs, timeField, b.encoder.Now) {
		found, err := w.findIDs(ctx, c, filter, len(b.docs))
		if err != nil {
			return err
		}
		stored = append(stored, found...)
	}
	return w.insertUnless(ctx, b, c, stored)
}

// findIDs returns the documents that match filter, cut down to their _id. It
// fails if an election could still take one of them back: such a one can neither
// be written again nor be given up.
func (w *Writer) findIDs(ctx context.Context, c *collection, filter bson.D, most int) ([]bson.Raw, error) {
	projection := bson.E{Key: "projection", Value: onlyID}
	found, err := w.link.Find(ctx, c.Namespace, filter, 2*most, projection)
	if err != nil || len(found) == 0 {
		return nil, err
	}
	safe, err := w.link.Find(ctx, c.Namespace, filter, 2*most, projection, w.link.ReadConfirmed())
	if err == nil && len(safe) < len(found) {
		err = mongodb.ErrUnconfirmed
	}
	return safe, err
}

// seriesFilters returns filters that together find docs. Each has a short range of
// time, which is what a time series is ordered by.
func seriesFilters(docs []bsoncore.Document, timeField string, serverTime time.Time) []bson.D {
	type point struct {
		millis int64
		doc    bsoncore.Document
	}
	var points []point
	var undated []bsoncore.Document
	for _, doc := range docs {
		millis := doc.Lookup(timeField).DateTime()
		if _, unset := doc.Lookup(document.ClockUnset).BooleanOK(); unset && millis == serverTime.UnixMilli() {
			undated = append(undated, doc) // an earlier attempt gave it another time
		} else {
			points = append(points, point{millis, doc})
		}
	}
	slices.SortFunc(points, func(a, b point) int { return cmp.Compare(a.millis, b.millis) })

	var filters []bson.D
	if len(undated) > 0 {
		filters = append(filters, bson.D{{Key: document.ClockUnset, Value: true}, idIn(undated)})
	}
	for len(points) > 0 {
		var near []bsoncore.Document
		for len(near) < len(points) && points[len(near)].millis-points[0].millis <= lookSpan.Milliseconds() {
			near = append(near, points[len(near)].doc)
		}
		between := bson.D{{Key: "$gte", Value: bson.DateTime(points[0].millis)}, {Key: "$lte", Value: bson.DateTime(points[len(near)-1].millis)}}
		filters, points = append(filters, bson.D{{Key: timeField, Value: between}, idIn(near)}), points[len(near):]
	}
	return filters
}

// awaitAbandonedWrites waits for writes that an earlier attempt, or an earlier run,
// has left running on the server. One of them could otherwise add a copy to a
// time series after the look, or replace a later document with an earlier one.
func (w *Writer) awaitAbandonedWrites(ctx context.Context) error {
	if w.config.IDStrategy != document.PayloadField && !slices.ContainsFunc(w.routes.collections, (*collection).mayBeSeries) {
		return nil
	}
	databases := w.routes.databases()
	for i, name := range databases {
		databases[i] = regexp.QuoteMeta(name)
	}
	filter := bson.D{
		{Key: "command.comment", Value: mongodb.WriteComment},
		{Key: "ns", Value: bson.Regex{Pattern: `^(` + strings.Join(databases, "|") + `)\.`}},
	}
	for sleep(ctx, arrivalPause) {
		running, err := w.link.Query(ctx, "admin", bson.D{
			{Key: "aggregate", Value: 1}, {Key: "cursor", Value: bson.D{}},
			{Key: "pipeline", Value: []bson.D{
				{{Key: "$currentOp", Value: bson.D{{Key: "localOps", Value: true}}}}, // a user's own, which takes no right
				{{Key: "$match", Value: filter}},
				{{Key: "$project", Value: bson.D{{Key: "opid", Value: 1}}}},
				{{Key: "$limit", Value: 100}},
			}},
		})
		if mongodb.IsRefused(err) { // hosted services may not have the stage
			return nil
		}
		if err != nil || len(running) == 0 {
			return err
		}
		// From now on only these count, since other gateways keep starting new ones.
		var ids []bson.RawValue
		for _, op := range running {
			ids = append(ids, op.Lookup("opid"))
		}
		filter = bson.D{{Key: "opid", Value: bson.D{{Key: "$in", Value: ids}}}}
	}
	return ctx.Err()
}

func (w *Writer) serverTime(ctx context.Context) (time.Time, error) {
	var hello struct {
		LocalTime time.Time `bson:"localTime"`
	}
	err := w.link.Command(ctx, "admin", bson.D{{Key: "hello", Value: 1}}, &hello)
	return hello.LocalTime, err
}
