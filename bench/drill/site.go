package main

import (
	"context"
	"fmt"
	"path/filepath"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/spillway-edge/spillway/bench/ledger"
	"github.com/spillway-edge/spillway/bench/rig"
)

// site is one drill's own servers, daemon and ledger.
type site struct {
	t      rig.T
	drill  drill
	broker *rig.Broker
	mongo  *rig.Mongo
	link   *rig.Proxy // from the daemon to MongoDB
	disk   *rig.Disk
	daemon *rig.Daemon
	ledger *ledger.Ledger
	done   [faultKinds]int
}

// config keeps the defaults, but for quicker retries.
const config = `
profile: %s
users: [{userid: drill, token: %s, roles: [reader]}]
mqtt-client:
  broker-url: %s
  protocol-version: %d
  reconnect: {initial-delay-ms: 20, max-delay-ms: 200}
mclient: {connection-string: "mongodb://%s/?directConnection=true"}
mqtt-mongo-writer:
  mongo-sink:
    - {topic: "sensors/#", database: drill, collection: readings, qos: %[6]d}
    - {topic: end, database: drill, collection: end, qos: %[6]d}
  drain: {retry-delay-ms: 50}
%s`

// newSite returns a site whose daemon is running and subscribed.
func newSite(t rig.T, d drill, binary string, disk *rig.Disk, moreConfig string) *site {
	s := &site{
		t: t, drill: d, disk: disk,
		// The broker must drop nothing, or its losses would be blamed on the daemon.
		broker: rig.StartBroker(t, rig.BrokerOptions{Persistence: true, MaxQueued: 10_000_000}),
		mongo:  rig.StartMongo(t, "--syncdelay", "15"), // less journal to replay after a kill
		daemon: rig.NewDaemon(t, binary),
	}
	s.link = rig.StartProxy(t, s.mongo.Addr)
	s.daemon.StateDir = filepath.Join(disk.Dir, "state")
	s.daemon.Token = "drill-0123456789abcdef0123456789abcdef"
	s.daemon.WithoutFsync = d.kind == noFsync
	s.daemon.Configure(fmt.Sprintf(config, d.profile, s.daemon.Token, s.brokerURL(), d.protocol, s.link.Addr, d.qos, moreConfig))
	s.daemon.Start()
	s.daemon.AwaitReady()
	return s
}

// brokerURL puts a link in front of the broker at QoS 2, as if it were on another host.
// If Mosquitto cannot write to a client that has only just connected, it forgets which
// messages it has released and publishes them again, which no client can detect.
func (s *site) brokerURL() string {
	if s.drill.qos < 2 || s.drill.direct {
		return s.broker.URL()
	}
	return "tcp://" + rig.StartProxy(s.t, s.broker.Addr).Addr
}

// awaitMongo waits for MongoDB's recovery, which takes minutes on a busy machine.
func (s *site) awaitMongo() {
	up := func() bool { return rig.Listening(s.mongo.Addr) }
	rig.Poll(5*rig.Patience, func() bool { return up() || !s.mongo.Running() })
	s.mongo.Await("its recovery", up)
}

// judge waits for the running daemon to store all that is on its way, stops it, and
// holds MongoDB against the ledger.
func (s *site) judge() outcome {
	s.awaitMongo()
	ctx, db := context.Background(), s.mongo.Client.Database("drill")
	settled := func() float64 {
		m := s.daemon.Metrics()
		return m["mqtt_buffer_accepted"] - m["mqtt_buffer_size"]
	}
	// Broker and daemon both keep order, so nothing is left ahead of this one.
	s.broker.Publish(rig.Message{Topic: "end", Payload: []byte("end"), QoS: s.drill.qos})
	ended := func() bool { return db.Collection("end").FindOne(ctx, bson.D{}).Err() == nil }
	for !ended() {
		before := settled()
		if !rig.Poll(5*rig.Patience, func() bool { return settled() > before+1000 || ended() }) {
			s.t.Fatalf("the backlog does not move\n%s", s.daemon.LogTail())
		}
	}
	s.daemon.AwaitMetric("mqtt_buffer_size", 0)
	s.daemon.Stop()
	if log := s.daemon.Crash(); log != "" {
		s.t.Fatalf("the daemon raced or crashed:\n%s", log)
	}
	report, err := s.ledger.Check(ctx, db.Collection("readings"))
	rig.Check(s.t, err)
	return outcome{s.drill, s.done, report}
}
