package sink

import (
	"context"
	"crypto/rand"
	"sync/atomic"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.uber.org/zap"

	"github.com/spillway-edge/spillway/ingest/health"
	"github.com/spillway-edge/spillway/ingest/sink/mongodb"
)

const (
	roleAll, roleLeader, roleFollower = "all", "leader", "follower"

	leaseCollection = "mqtt-leader"
	// maxWatchInterval is how soon, at the latest, a follower sees that the lease is free.
	maxWatchInterval = time.Second
	handOverTimeout  = 3 * time.Second
)

// Role is "leader" or "follower" under single-writer, and otherwise "all".
func (w *Writer) Role() string {
	switch {
	case w.election == nil:
		return roleAll
	case w.election.leads():
		return roleLeader
	default:
		return roleFollower
	}
}

func (o *SingleWriterOptions) namespace() mongodb.Namespace {
	return mongodb.Namespace{Database: o.LockDatabase, Collection: leaseCollection}
}

// election competes for the lease {_id, holder, instance, expiresAt}. Only the
// server's clock ever sets or reads expiresAt.
type election struct {
	SingleWriterOptions
	gateway string
	// instance tells this run from others, even if gateways share a name.
	instance string
	link     *mongodb.Link
	mon      *health.Monitor
	term     atomic.Pointer[term]
}

// term is what this gateway last learned about the lease.
type term struct {
	leader string
	// oursUntil counts from before the renewal was sent, so it never outlasts the lease.
	oursUntil time.Time
}

func newElection(o SingleWriterOptions, gateway string, link *mongodb.Link, mon *health.Monitor) *election {
	e := &election{SingleWriterOptions: o, gateway: gateway, instance: rand.Text(), link: link, mon: mon}
	e.term.Store(&term{})
	return e
}

func (e *election) leads() bool { return time.Now().Before(e.term.Load().oursUntil) }

// run renews or watches the lease until ctx ends, and then gives it up.
func (e *election) run(ctx context.Context) {
	const subject = "mongo-lease"
	// A campaign is not cut off by the stop, or it could reach the server after the hand-over and undo it.
	work, done := outlast(ctx, handOverTimeout)
	defer done()
	defer e.handOver(work)
	for logged := ""; ctx.Err() == nil; {
		started, returns := time.Now(), e.link.Returns()
		err := e.campaign(work)
		if mongodb.IsRefused(err) {
			e.mon.Raise(subject, e.link.Diagnose(err))
		} else {
			e.mon.Clear(subject)
		}

		role, pause := roleFollower, min(e.HeartbeatInterval.Duration()/2, maxWatchInterval)
		if e.leads() {
			if role = roleLeader; err == nil {
				pause = e.HeartbeatInterval.Duration()
			}
		}
		if role != logged && (err == nil || logged != "") {
			e.mon.Log.Warn("single-writer: this gateway is now "+role, zap.String("leader", e.term.Load().leader))
			logged = role
		}
		select {
		case <-time.After(pause - time.Since(started)):
		case <-returns:
		case <-ctx.Done():
		}
	}
}

// campaign renews the lease if it is ours, and takes it if it is free.
func (e *election) campaign(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, e.LockTTL.Duration())
	defer cancel()
	ns := e.namespace()
	if !e.leads() { // read first, so that followers cost no writes
		held, err := e.link.Find(ctx, ns, bson.D{
			{Key: "_id", Value: e.LockName}, {Key: "$expr", Value: bson.D{{Key: "$not", Value: bson.A{e.available()}}}},
		}, 1)
		if err != nil {
			e.term.Store(&term{})
			return err
		}
		if len(held) > 0 {
			leader, _ := held[0].Lookup("holder").StringValueOK()
			e.term.Store(&term{leader: leader})
			return nil
		}
	}

	ours := bson.D{
		{Key: "_id", Value: "$_id"},
		{Key: "holder", Value: bson.D{{Key: "$literal", Value: e.gateway}}},
		{Key: "instance", Value: e.instance},
		{Key: "expiresAt", Value: bson.D{{Key: "$add", Value: bson.A{"$$NOW", e.LockTTL}}}},
	}
	var reply struct {
		Lease struct{ Holder, Instance string } `bson:"value"`
	}
	sent := time.Now()
	err := e.link.Command(ctx, ns.Database, bson.D{
		{Key: "findAndModify", Value: ns.Collection}, {Key: "query", Value: bson.D{{Key: "_id", Value: e.LockName}}},
		{Key: "update", Value: []bson.D{{{Key: "$replaceWith", Value: bson.D{{Key: "$cond", Value: bson.A{e.available(), ours, "$$ROOT"}}}}}}},
		{Key: "upsert", Value: true}, {Key: "new", Value: true},
		// Lagging secondaries must not cost the lease. If a rollback undoes it, two gateways lead for a moment, which is harmless.
		{Key: "writeConcern", Value: bson.D{{Key: "w", Value: 1}}},
	}, &reply)
	switch {
	case mongodb.IsDuplicate(err): // another gateway created it in the same moment
		return nil
	case err != nil:
		return err
	case reply.Lease.Instance == e.instance:
		e.term.Store(&term{leader: e.gateway, oursUntil: sent.Add(e.LockTTL.Duration())})
	default:
		e.term.Store(&term{leader: reply.Lease.Holder})
	}
	return nil
}

// available is true of a lease that is ours, has run out, or is just being created.
func (e *election) available() bson.D {
	return bson.D{{Key: "$or", Value: []bson.D{
		{{Key: "$eq", Value: bson.A{"$instance", e.instance}}},
		{{Key: "$lte", Value: bson.A{"$expiresAt", "$$NOW"}}}, // a missing field is less than any date
	}}}
}

// createIndex adds the TTL that clears away the lease of a group that is gone. The
// server applies it once a minute, so the election does not depend on it.
func (e *election) createIndex(ctx context.Context) error {
	return e.link.CreateIndex(ctx, e.namespace(), ttlIndex, bson.D{{Key: "expiresAt", Value: 1}}, bson.E{Key: "expireAfterSeconds", Value: 0})
}

// handOver frees the lease. It tries even as a follower, since a campaign may have won without hearing so.
func (e *election) handOver(ctx context.Context) {
	led := e.leads()
	e.term.Store(&term{})
	err := e.link.Delete(ctx, e.namespace(), bson.D{{Key: "_id", Value: e.LockName}, {Key: "instance", Value: e.instance}})
	switch {
	case led && err == nil:
		e.mon.Log.Warn("single-writer: this gateway has handed over the lease")
	case led:
		e.mon.Log.Warn("single-writer: the lease cannot be handed over, and will run out", zap.Error(err))
	}
}
