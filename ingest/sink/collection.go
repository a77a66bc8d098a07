package sink

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/spillway-edge/spillway/ingest/health"
	"github.com/spillway-edge/spillway/ingest/setting"
	"github.com/spillway-edge/spillway/ingest/sink/document"
	"github.com/spillway-edge/spillway/ingest/sink/mongodb"
)

const (
	ttlIndex = "spillway_ttl"
	// seriesTrust is how long a time series is taken to exist after it was seen. A
	// write after it was dropped would create a plain collection in its place.
	seriesTrust = time.Second
)

// collection is where one or more sinks store. It is safe for concurrent use.
type collection struct {
	mongodb.Namespace
	// These are what the configuration asks for.
	series, timestamp bool
	expireAfter       setting.Seconds
	// wary is how many more batches look their ids up before they insert.
	wary atomic.Int32

	mu     sync.Mutex
	seen   shape
	seenAt time.Time
}

// shape is an entry of listCollections. It is zero if there is no such collection.
type shape struct {
	Type    string `bson:"type"`
	Options struct {
		Timeseries struct {
			TimeField string `bson:"timeField"`
		} `bson:"timeseries"`
		ExpireAfter setting.Seconds `bson:"expireAfterSeconds"`
	} `bson:"options"`
}

func newCollection(s *Sink) *collection {
	return &collection{Namespace: s.namespace(), series: s.Timeseries, timestamp: s.Timeseries || s.TimeField != "", expireAfter: s.ExpireAfter}
}

// problemError is a failure whose cause and remedy are known.
type problemError struct{ health.Problem }

func (e problemError) Error() string { return e.Message }

// prepare makes the collection ready for a write. It returns the time field if
// the collection is a time series, whatever the configuration says it is.
func (c *collection) prepare(ctx context.Context, link *mongodb.Link) (timeField string, err error) {
	c.mu.Lock()
	seen, seenAt := c.seen, c.seenAt
	c.mu.Unlock()
	if seenAt.IsZero() || c.mayBeSeries() && time.Since(seenAt) > seriesTrust {
		if seen, err = c.inspect(ctx, link); err != nil {
			return "", err
		}
	}
	return seen.Options.Timeseries.TimeField, c.unusable(seen)
}

func (c *collection) mayBeSeries() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.series || c.seen.Type == "timeseries"
}

// inspect finds out what the collection is, and creates it if it is a missing time series.
func (c *collection) inspect(ctx context.Context, link *mongodb.Link) (shape, error) {
	seen, err := c.list(ctx, link)
	if err == nil && seen.Type == "" && c.series {
		seen, err = c.createSeries(ctx, link)
	}
	if err == nil {
		c.mu.Lock()
		c.seen, c.seenAt = seen, time.Now()
		c.mu.Unlock()
	}
	return seen, err
}

func (c *collection) list(ctx context.Context, link *mongodb.Link) (shape, error) {
	var seen shape
	found, err := link.Query(ctx, c.Database, bson.D{{Key: "listCollections", Value: 1}, {Key: "filter", Value: bson.D{{Key: "name", Value: c.Collection}}}})
	if mongodb.IsDenied(err) && !c.series { // the right to insert is enough for a plain collection
		return seen, nil
	}
	if err != nil || len(found) == 0 {
		return seen, err
	}
	err = bson.Unmarshal(found[0], &seen)
	return seen, err
}

func (c *collection) createSeries(ctx context.Context, link *mongodb.Link) (shape, error) {
	create := bson.D{
		{Key: "create", Value: c.Collection},
		{Key: "timeseries", Value: bson.D{{Key: "timeField", Value: document.Timestamp}, {Key: "metaField", Value: document.Meta}}},
	}
	if c.expireAfter > 0 {
		create = append(create, bson.E{Key: "expireAfterSeconds", Value: c.expireAfter})
	}
	if err := link.Change(ctx, c.Database, create, nil); err != nil && mongodb.Code(err) != mongodb.NamespaceExists {
		return shape{}, err
	}
	// Once a series has a single date after 2038, MongoDB reads all of it for a range
	// of time, unless there is this index. Without it looks are only slower.
	_ = link.CreateIndex(ctx, c.Namespace, "spillway_time", bson.D{{Key: document.Timestamp, Value: 1}})
	return c.list(ctx, link)
}

// unusable says why no document can go into the collection as it is.
func (c *collection) unusable(seen shape) error {
	const remedy = "Name another collection in the sink, or drop this one. Messages wait in the buffer meanwhile."
	switch field := seen.Options.Timeseries.TimeField; {
	case seen.Type == "view":
		return problemError{health.Problem{Code: "mongo-collection", Message: c.String() + " is a view, which cannot be written to", Remedy: remedy}}
	case field != "" && field != document.ReceivedAt && (field != document.Timestamp || !c.timestamp):
		return problemError{health.Problem{
			Code: "mongo-collection", Remedy: remedy,
			Message: fmt.Sprintf("%s is a time series on the field %q, which the sink's documents do not have", c, field),
		}}
	}
	return nil
}

// conform creates what the configuration asks for and is missing. It changes
// nothing that exists: a disagreement is its error.
func (c *collection) conform(ctx context.Context, link *mongodb.Link) error {
	seen, err := c.inspect(ctx, link)
	if err != nil {
		return err
	}
	if err := c.unusable(seen); err != nil {
		return err
	}
	switch series := seen.Type == "timeseries"; {
	case c.series && !series:
		return c.disagreement("is not a time series, although the sink says timeseries: true", "Name a new collection in the sink, or remove timeseries.")
	case series && !c.series:
		return c.disagreement("is a time series, in which ids do not converge, although the sink does not say so", "Set timeseries: true, or name another collection.")
	case series:
		return c.compareTTL(seen.Options.ExpireAfter)
	default:
		return c.conformIndex(ctx, link)
	}
}

func (c *collection) conformIndex(ctx context.Context, link *mongodb.Link) error {
	indexes, err := link.Query(ctx, c.Database, bson.D{{Key: "listIndexes", Value: c.Collection}})
	if mongodb.IsDenied(err) && c.expireAfter == 0 {
		return nil
	}
	if err != nil && mongodb.Code(err) != mongodb.NamespaceNotFound {
		return err
	}
	for _, index := range indexes {
		seconds, expires := index.Lookup("expireAfterSeconds").AsInt64OK()
		onOurTime := !index.Lookup("key", document.ReceivedAt).IsZero() || !index.Lookup("key", document.Timestamp).IsZero()
		if expires && (c.expireAfter > 0 && onOurTime || index.Lookup("name").StringValue() == ttlIndex) {
			return c.compareTTL(setting.Seconds(seconds))
		}
	}
	if c.expireAfter == 0 {
		return nil
	}
	return link.CreateIndex(ctx, c.Namespace, ttlIndex, bson.D{{Key: document.ReceivedAt, Value: 1}},
		bson.E{Key: "expireAfterSeconds", Value: c.expireAfter},
		// A document from before the clock was set would expire on arrival.
		bson.E{Key: "partialFilterExpression", Value: bson.D{{Key: document.ClockUnset, Value: nil}}})
}

func (c *collection) compareTTL(actual setting.Seconds) error {
	if actual == c.expireAfter {
		return nil
	}
	keeps := func(s setting.Seconds) string {
		if s == 0 {
			return "for ever"
		}
		return fmt.Sprintf("for %d s", s)
	}
	return c.disagreement(fmt.Sprintf("keeps documents %s, although the sink says %s", keeps(actual), keeps(c.expireAfter)),
		"Change its TTL with MongoDB's collMod or dropIndex, or make expire-after-seconds agree.")
}

func (c *collection) disagreement(what, remedy string) error {
	return problemError{health.Problem{Code: "mongo-collection-differs", Message: c.String() + " " + what + "; it is used as it is", Remedy: remedy, Notice: true}}
}

// diagnose explains any error of the writer.
func diagnose(link *mongodb.Link, err error) health.Problem {
	if known, ok := errors.AsType[problemError](err); ok {
		return known.Problem
	}
	return link.Diagnose(err)
}
