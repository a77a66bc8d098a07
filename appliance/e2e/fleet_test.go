package e2e

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/spillway-edge/spillway/bench/ledger"
	"github.com/spillway-edge/spillway/bench/rig"
)

var fullFleet = flag.Bool("fleet", false, "try each failure of a fleet under both profiles and both ids, with three gateways, and time the takeovers")

const (
	lockTTL, heartbeat = 3 * time.Second, time.Second

	payloadField = `mqtt-mongo-writer: {id-strategy: payload-field, id-field: seq}`
	contentHash  = `mqtt-mongo-writer: {id-strategy: content-hash}`
	singleWriter = `mqtt-mongo-writer: {single-writer: {enabled: true, lock-ttl-ms: 3000, heartbeat-interval-ms: 1000, lock-database: $DB}}`
)

// fleet is gateways that share a broker and a database, and the ledger of what was published to them.
type fleet struct {
	t        *testing.T
	broker   *rig.Broker
	gateways []*gateway
	events   *mongo.Collection
	ledger   *ledger.Ledger
}

// newFleet prepares gateways that reach server through links of their own. Each of settings is as for set.
func newFleet(t *testing.T, server *rig.Mongo, size int, settings ...string) *fleet {
	f := &fleet{t: t, broker: rig.StartBroker(t, rig.BrokerOptions{MaxQueued: 1_000_000}), ledger: ledger.New(ledger.Options{Seed: 6})}
	for i := range size {
		g := newGatewayOn(t, f.broker, server)
		f.gateways = append(f.gateways, g)
		g.db = f.gateways[0].db
		g.set(`{core: {name: gateway%d}, mqtt-mongo-writer: {mongo-sink: [{topic: "sensors/#", database: $DB, collection: events}]}}`, i)
		for _, setting := range settings {
			g.set("%s", setting)
		}
	}
	f.events = f.gateways[0].db.Collection("events")
	return f
}

func (f *fleet) start() {
	for _, g := range f.gateways {
		g.start()
	}
}

// publish sends n readings, all of which then must be stored.
func (f *fleet) publish(client *rig.Client, n int) error {
	for range n {
		r := f.ledger.Next()
		if err := client.Publish(rig.Message{Topic: r.Topic, Payload: r.Payload, QoS: 1}); err != nil {
			return err
		}
	}
	f.ledger.Must(0, f.ledger.Len())
	return client.Sync()
}

// traffic publishes steadily until stop is called. It returns once some of that is stored.
func (f *fleet) traffic() (stop func()) {
	client, done := f.broker.Client(), make(chan struct{})
	var wg sync.WaitGroup
	wg.Go(func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(100 * time.Millisecond):
			}
			if err := f.publish(client, 5); err != nil {
				f.t.Error(err)
				return
			}
		}
	})
	stop = sync.OnceFunc(func() {
		close(done)
		wg.Wait()
	})
	f.t.Cleanup(stop)
	f.gateways[0].documents("events", 20)
	return stop
}

// awaitStored waits until all that has been published so far is stored.
func (f *fleet) awaitStored() {
	f.t.Helper()
	published := f.ledger.Len()
	var report ledger.Report
	if !rig.Poll(rig.Patience, func() bool {
		var err error
		time.Sleep(250 * time.Millisecond) // an audit reads everything
		report, err = f.ledger.Check(f.t.Context(), f.events)
		return err == nil && (len(report.Lost) == 0 || slices.Min(report.Lost) >= published)
	}) {
		f.t.Fatalf("%s", report)
	}
}

// wantExact requires each reading once, after every gateway has dealt with all that it got.
func (f *fleet) wantExact() {
	f.t.Helper()
	f.awaitStored()
	for _, g := range f.gateways {
		g.AwaitMetric("mqtt_buffer_size", 0)
		g.Stop()
		if strings.Contains(g.FullLog(), rig.ReplicaSetPassword) {
			f.t.Error("the log has the password")
		}
	}
	report, err := f.ledger.Check(f.t.Context(), f.events)
	if rig.Check(f.t, err); !report.Exact() || report.Stored == 0 {
		f.t.Fatalf("%s", report)
	}
	f.t.Log(report)
}

func (g *gateway) role() string {
	return getJSON[struct{ WriterRole string }](g, "/mqtt/status").WriterRole
}

// leader waits until a gateway other than those left out leads, and returns it.
func (f *fleet) leader(leftOut ...*gateway) *gateway {
	f.t.Helper()
	at := -1
	rig.Eventually(f.t, "a leader", func() bool {
		at = slices.IndexFunc(f.gateways, func(g *gateway) bool { return !slices.Contains(leftOut, g) && g.role() == "leader" })
		return at >= 0
	})
	return f.gateways[at]
}

// awaitTakeover waits for a successor to old, which has just failed, and for it to store what has come so far.
func (f *fleet) awaitTakeover(old *gateway, within time.Duration) {
	f.t.Helper()
	failed := time.Now()
	successor := f.leader(old)
	took := time.Since(failed)
	if f.t.Logf("the takeover took %v", took); *fullFleet && took > within {
		f.t.Errorf("that is over %v", within)
	}
	successor.AwaitLog("this gateway is now leader")
	successor.AwaitMetric(`spillway_writer_role{role="leader"}`, 1)
	f.awaitStored()
}

// leaderFailures are what may happen to a leader while messages flow. Each ends with all gateways running.
var leaderFailures = map[string]func(f *fleet, leader *gateway, brokerLink *rig.Proxy){
	"killed": func(f *fleet, leader *gateway, _ *rig.Proxy) {
		leader.mongoLink.HoldRequests() // so that it dies with messages that it has acknowledged and not stored
		leader.Await("a backlog", func() bool { return leader.Metric("mqtt_buffer_size") >= 20 })
		leader.Kill()
		leader.mongoLink.Cut()
		leader.mongoLink.Heal()
		f.awaitTakeover(leader, lockTTL+heartbeat)
		leader.start()
	},
	"frozen": func(f *fleet, leader *gateway, _ *rig.Proxy) {
		leader.Signal(syscall.SIGSTOP)
		f.awaitTakeover(leader, lockTTL+heartbeat)
		leader.Signal(syscall.SIGCONT)
		leader.AwaitMetric(`spillway_writer_role{role="follower"}`, 1)
	},
	"cut off from MongoDB": func(f *fleet, leader *gateway, _ *rig.Proxy) {
		leader.mongoLink.BlackHole()
		f.awaitTakeover(leader, lockTTL+heartbeat)
		leader.AwaitMetric(`spillway_writer_role{role="follower"}`, 1)
		leader.mongoLink.Heal()
	},
	"cut off from the broker": func(f *fleet, leader *gateway, brokerLink *rig.Proxy) {
		brokerLink.Down()
		cut := f.ledger.Len()
		rig.Eventually(f.t, "more messages", func() bool { return f.ledger.Len() > cut+20 })
		f.awaitStored()
		if *fullFleet && leader.role() != "leader" { // on a busy machine it may miss its renewals
			f.t.Error("the leader has lost the lease, so the followers were not put to the test")
		}
		brokerLink.Heal()
	},
	"stopped": func(f *fleet, leader *gateway, _ *rig.Proxy) {
		leader.Stop()
		f.awaitTakeover(leader, lockTTL/2)
		leader.start()
	},
	"MongoDB away for all": func(f *fleet, _ *gateway, _ *rig.Proxy) {
		for _, g := range f.gateways {
			g.mongoLink.Down()
		}
		for _, g := range f.gateways {
			g.AwaitMetric(`spillway_writer_role{role="follower"}`, 1)
		}
		for _, g := range f.gateways {
			g.mongoLink.Heal()
		}
		f.leader()
	},
}

// One replica set serves all of these, since starting it costs more than any of them.
func TestFleetOnAReplicaSet(t *testing.T) {
	t.Parallel()
	set := rig.StartReplicaSet(t, 3)
	variants := [][]string{{"telemetry", payloadField}, {"durable", contentHash}, {"durable", payloadField}, {"telemetry", contentHash}}

	t.Run("leader", func(t *testing.T) {
		for i, name := range slices.Sorted(maps.Keys(leaderFailures)) {
			size, chosen := 2, variants[i%len(variants):][:1]
			if *fullFleet {
				size, chosen = 3, variants
			}
			for _, variant := range chosen {
				t.Run(name+"/"+variant[0], func(t *testing.T) {
					if !*fullFleet { // whose takeovers are timed
						t.Parallel()
					}
					f := newFleet(t, set.Primary(), size, "profile: "+variant[0], variant[1], singleWriter)
					brokerLinks := map[*gateway]*rig.Proxy{}
					for _, g := range f.gateways {
						g.set(`mclient: {connection-string: %q}`, set.DirectURI(g.mongoLink.Addr))
						brokerLinks[g] = g.linkBroker()
					}
					f.start()
					stop := f.traffic()
					leader := f.leader()
					leaderFailures[name](f, leader, brokerLinks[leader])
					stop()
					f.wantExact()
				})
			}
		}
	})
	t.Run("primary", func(t *testing.T) { testPrimaryFailures(t, set) })
}

// testPrimaryFailures takes the primary away from a lone gateway, a time series and a fleet at once.
func testPrimaryFailures(t *testing.T, set *rig.ReplicaSet) {
	uri := fmt.Sprintf(`mclient: {connection-string: %q}`, set.URI())
	fleets := []*fleet{
		newFleet(t, set.Primary(), 1, uri),
		newFleet(t, set.Primary(), 1, uri, `{profile: durable, mqtt-mongo-writer: {mongo-sink: [{topic: "sensors/#", database: $DB, collection: events, timeseries: true}]}}`),
		newFleet(t, set.Primary(), 2, uri, payloadField, singleWriter),
	}
	var stops []func()
	for _, f := range fleets {
		f.events = set.Client.Database(f.events.Database().Name()).Collection("events")
		f.start()
		stops = append(stops, f.traffic())
	}

	// midBatch runs fail while each fleet has a write that the primary has made and no secondary has seen.
	midBatch := func(fail func(primary *rig.Mongo)) {
		primary := set.Primary()
		replicate := func(mode string) {
			for _, m := range set.Members {
				if m != primary && m.Running() {
					rig.Check(t, rig.Admin(m.Client, bson.D{{Key: "configureFailPoint", Value: "stopReplProducer"}, {Key: "mode", Value: mode}}))
				}
			}
		}
		replicate("alwaysOn")
		for _, f := range fleets {
			rig.Eventually(t, "a write to hang", func() bool {
				return !slices.ContainsFunc(f.gateways, func(g *gateway) bool { return g.Metric("mqtt_buffer_size") < 40 })
			})
		}
		fail(primary)
		replicate("off")
		for _, f := range fleets {
			f.awaitStored()
		}
	}
	midBatch(func(primary *rig.Mongo) {
		rig.Check(t, rig.Admin(primary.Client, bson.D{{Key: "replSetStepDown", Value: 5}, {Key: "force", Value: true}, {Key: "secondaryCatchUpPeriodSecs", Value: 0}}))
	})
	set.AwaitHealthy()
	midBatch(func(primary *rig.Mongo) { primary.Kill() })
	if *fullFleet {
		for _, m := range set.Members {
			m.Kill()
		}
		for _, m := range set.Members {
			m.Start()
		}
		set.AwaitHealthy()
	}

	for i, f := range fleets {
		stops[i]()
		if i < 2 && f.gateways[0].Metric("spillway_mongo_retries") < 2 {
			t.Error("the failures have not both hit a write")
		}
		f.wantExact()
	}
}

func TestFleetWhereAllWrite(t *testing.T) {
	t.Parallel()
	for name, ids := range map[string]string{"payload-field": payloadField, "content-hash": contentHash} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const n = 500
			f := newFleet(t, sharedMongo, 3, ids, `mqtt-mongo-writer: {drain: {batch-size: 50}}`)
			f.start()
			rig.Check(t, f.publish(f.broker.Client(), n))
			written := 0.0
			for _, g := range f.gateways {
				g.Await("all to be dealt with", func() bool { return g.Metric("spillway_documents_written")+g.Metric("mqtt_buffer_duplicates") == n })
				if written += g.Metric("spillway_documents_written"); g.role() != "all" || g.Metric("spillway_dead_letters") > 0 {
					t.Errorf("the role is %s, or there are dead letters", g.role())
				}
			}
			if f.wantExact(); written > n {
				t.Errorf("%v documents were new", written)
			}
		})
	}
}

func TestFleetAgreesOnTheLastVersionOfAnID(t *testing.T) {
	t.Parallel()
	each(t, []string{"all write", "single writer"}, func(t *testing.T, mode string) {
		f := newFleet(t, sharedMongo, 3, payloadField, `mqtt-mongo-writer: {drain: {batch-size: 20}}`)
		for _, g := range f.gateways {
			if mode == "single writer" {
				g.set("%s", singleWriter)
			}
		}
		f.start()
		var versions, got []string
		for i := range 500 {
			versions = append(versions, fmt.Sprintf(`{"seq":%d,"version":%d}`, i%5, i))
		}
		f.gateways[0].publish("sensors/state", versions...)
		for _, g := range f.gateways {
			g.AwaitMetric("mqtt_buffer_accepted", len(versions))
			g.AwaitMetric("mqtt_buffer_size", 0)
		}
		for _, doc := range f.gateways[0].documents("events", 5) {
			got = append(got, doc.Lookup("payload").StringValue())
		}
		wantEqual(t, "stored", slices.Sorted(slices.Values(got)), versions[495:])
	})
}

func TestFleetFollowersServeHTTPAndWriteNothing(t *testing.T) {
	t.Parallel()
	const n = 300
	f := newFleet(t, sharedMongo, 2, payloadField, singleWriter, `mqtt-mongo-writer: {single-writer: {lock-ttl-ms: 600000}}`)
	f.start()
	follower := f.gateways[1-slices.Index(f.gateways, f.leader())]
	stream := follower.Stream("/mqtt-sse?topic=sensors/%23")
	rig.Check(t, f.publish(f.broker.Client(), n))
	stream.Messages(n)
	follower.awaitStatus("/mqtt?topic=sensors/line0/m000", 200)
	follower.AwaitMetric("spillway_follower_found_stored", n)
	if follower.role() != "follower" || follower.Metric("spillway_documents_written")+follower.Metric("mqtt_buffer_duplicates") > 0 {
		t.Errorf("the %s has written", follower.role())
	}
	f.wantExact()
}

func TestFleetWithSharedSubscriptions(t *testing.T) {
	t.Parallel()
	each(t, []string{"5", "3"}, func(t *testing.T, protocol string) {
		const n = 300
		f := newFleet(t, sharedMongo, 3, `mqtt-mongo-writer: {shared-subscriptions: true}`, "mqtt-client: {protocol-version: "+protocol+"}")
		f.start()
		var streams []*rig.Stream
		for _, g := range f.gateways {
			streams = append(streams, g.Stream("/mqtt-sse?topic=sensors/%23"))
		}
		rig.Eventually(t, "a shared and a live subscription for each", func() bool { return len(f.broker.Subscriptions()) == 2*len(f.gateways) })
		client := f.broker.Client()
		rig.Check(t, f.publish(client, n))
		f.awaitStored()
		for i, g := range f.gateways {
			if seen, stored := len(streams[i].Messages(n)), g.Metric("mqtt_buffer_accepted"); seen != n || stored == 0 || stored == n {
				t.Errorf("gateway %d has seen %d and stored %v", i, seen, stored)
			}
			g.awaitStatus("/mqtt?topic=sensors/line0/m000", 200)
		}

		f.gateways[0].Stop() // its share waits in the broker
		rig.Check(t, f.publish(client, n))
		f.gateways[0].start()
		f.wantExact()
	})
}
