package sink

import (
	"context"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/spillway-edge/spillway/ingest"
	"github.com/spillway-edge/spillway/ingest/sink/document"
)

const (
	// lookInterval gives the leader time to store what the follower is about to look for.
	lookInterval = 250 * time.Millisecond
	// stuckPause is the time between looks that find nothing new.
	stuckPause = 50 * time.Millisecond
	// From this share of its ceiling on, a follower's backlog counts as filling.
	filling = 0.5
	// fillingGrace is how long a filling follower waits for the leader to store
	// anything. In a burst every backlog fills, the healthy leader's too.
	fillingGrace = time.Second
)

// follower is the state of a gateway that keeps each message until it sees it stored.
// It trusts documents, never the lease: a leader that renews may be cut off from the broker.
type follower struct {
	// stuck says that the last look found the oldest message missing.
	stuck bool
	// movedAt is when the backlog last shrank, and rescues how often in a row that took a write of ours.
	movedAt time.Time
	rescues int
	// replacing says that our last write may have put an earlier document in the
	// place of a later one, which then must follow without delay.
	replacing bool
}

// sighting is what a look found out about a message. The worse has the higher value.
type sighting byte

const (
	stored sighting = iota
	// superseded: a later message with the same _id is stored.
	superseded
	missing
	// displaced: missing, and another document has its _id.
	displaced
)

// follow drops the oldest messages that are stored, or writes them if they are overdue.
func (w *Writer) follow(wait, work context.Context, stopping bool) error {
	f := &w.follower
	if !stopping && !f.replacing {
		w.awaitBatch(wait, w.nextBatch)
		if f.stuck {
			sleep(wait, stuckPause)
		}
	}
	w.nextBatch = time.Now().Add(lookInterval)

	due, size := stopping || f.replacing || w.overdue(), w.config.Drain.BatchSize
	if f.stuck && !due {
		size = 1 // nothing can be dropped before the oldest is
	}
	waiting := w.backlog.Len()
	lease := w.lease(size)
	done, err := w.followLease(work, lease, due)
	w.settle(done)
	if f.stuck = done == 0; !f.stuck {
		f.movedAt = time.Now()
		if done == len(lease.Messages) && done < waiting {
			w.nextBatch = f.movedAt
		}
	}
	return err
}

// overdue reports whether the leader has had its chance with the oldest message.
func (w *Writer) overdue() bool {
	arrived := w.lease(1).Arrived
	w.settle(0)
	grace := fillingGrace >> w.follower.rescues
	return time.Since(arrived) >= w.config.SingleWriter.LockTTL.Duration() ||
		w.backlog.Fill() >= filling && min(time.Since(arrived), time.Since(w.follower.movedAt)) >= grace
}

// followLease returns how many messages of the lease are done with.
func (w *Writer) followLease(ctx context.Context, lease ingest.Lease, due bool) (int, error) {
	f := &w.follower
	sightings, err := w.look(ctx, lease.Messages)
	if err != nil {
		return 0, err
	}
	// Until it is due, "superseded" proves nothing: the stored document may be an
	// older one with the same content, which the leader is about to replace.
	enough := stored
	if due {
		enough = superseded
	}
	done := slices.IndexFunc(sightings, func(s sighting) bool { return s > enough })
	if done < 0 {
		done, f.replacing = len(sightings), f.replacing && w.backlog.Len() > len(sightings)
	}
	if done > 0 || !due {
		if done > 0 {
			f.rescues = 0
		}
		w.counters.foundStored.Add(done)
		return done, nil
	}

	var absent []ingest.Message
	for i, s := range sightings {
		if s > enough {
			absent = append(absent, lease.Messages[i])
		}
	}
	if err := w.write(ctx, absent, lease.Recovered); err != nil {
		return 0, err
	}
	f.rescues, f.replacing = f.rescues+1, slices.Contains(sightings, displaced)
	w.counters.foundStored.Add(len(sightings) - len(absent))
	return len(sightings), nil
}

// look finds out which messages are in all the collections that they belong in.
func (w *Writer) look(ctx context.Context, messages []ingest.Message) ([]sighting, error) {
	defer w.noticeIfSlow()()
	b := w.newBatch(messages)
	defer b.release()
	sightings, routed := make([]sighting, len(messages)), make([]bool, len(messages))
	for i, rows := range b.rows {
		if len(rows) == 0 {
			continue
		}
		b.encode(rows)
		found, err := w.lookIn(ctx, w.routes.collections[i], b.docs)
		if err != nil {
			return nil, err
		}
		for j, r := range rows {
			sightings[r.message], routed[r.message] = max(sightings[r.message], found[j]), true
		}
	}
	for i := range messages {
		if !routed[i] { // a dead letter to be
			sightings[i] = missing
		}
	}
	return sightings, nil
}

func (w *Writer) lookIn(ctx context.Context, c *collection, docs []bsoncore.Document) ([]sighting, error) {
	// Under payload-field an _id may stand for an earlier message, so the content has to be compared.
	fields := onlyID
	if w.config.IDStrategy == document.PayloadField {
		fields = bson.D{{Key: document.Topic, Value: 1}, {Key: document.Payload, Value: 1}}
	}
	found, err := w.findByID(ctx, c, docs, fields)
	if err != nil {
		return nil, err
	}
	byID := make(map[string]bsoncore.Document, len(found))
	for _, doc := range found {
		byID[idKey(doc)] = bsoncore.Document(doc)
	}

	sightings, laterStored := make([]sighting, len(docs)), make(map[string]bool, len(found))
	for i, doc := range slices.Backward(docs) {
		id := idKey(doc)
		theirs := byID[id]
		differs := func(field bson.E) bool { return !theirs.Lookup(field.Key).Equal(doc.Lookup(field.Key)) }
		switch {
		case theirs == nil:
			sightings[i] = missing
		case !slices.ContainsFunc(fields, differs):
			sightings[i], laterStored[id] = stored, true
		case laterStored[id]:
			sightings[i] = superseded
		default:
			sightings[i] = displaced
		}
	}
	return sightings, nil
}
