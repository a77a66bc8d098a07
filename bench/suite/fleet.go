package suite

import (
	"context"
	"fmt"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/spillway-edge/spillway/bench/report"
	"github.com/spillway-edge/spillway/bench/rig"
)

const writesFigure = "writes/msg"

func fleet() suite {
	singleWriter := subject{name: "single-writer", profile: "telemetry", writer: idField + ", single-writer: {enabled: true}"}
	modes := []subject{
		{name: "all-write", profile: "telemetry", writer: idField},
		singleWriter,
		{name: "shared", profile: "telemetry", writer: "shared-subscriptions: true"},
	}
	s := suite{name: "fleet", runs: 1}
	for _, n := range []int{1, 3, 10} {
		name := fmt.Sprint("gateways-", n)
		s.cases = append(s.cases, benchCase{
			name: name, table: "MongoDB's work for several gateways, at 1,000 messages a second",
			subjects: modes, run: func(t *trial) { gateways(t, n) },
		})
		s.goals = append(s.goals, report.Goal{Ref: ref(name, singleWriter, writesFigure), AtMost: 1.1})
	}
	return s
}

// gateways measures MongoDB until every gateway has settled every message.
func gateways(t *trial, count int) {
	const perSecond = 1000
	var w workload
	s, r, n := t.site(w), newReadings(w, ""), t.scaled(5*perSecond)
	if strings.Contains(t.subject.writer, "single-writer") {
		t.Cleanup(func() { _ = t.mongo.Client.Database("spillway").Drop(context.Background()) }) // the lease
	}
	var (
		daemons   []*rig.Daemon
		processes []*rig.Process
	)
	for i := range count {
		s.name = fmt.Sprint("gateway", i)
		d := t.daemon(w, s)
		d.Start()
		d.AwaitReady()
		daemons, processes = append(daemons, d), append(processes, d.Process)
	}
	total := func(metric string) (sum int) {
		for _, d := range daemons {
			sum += int(d.Metric(metric))
		}
		return sum
	}
	deliveries := n * count
	if strings.Contains(t.subject.writer, "shared-subscriptions") {
		deliveries = n
	}

	before, mongod, own := t.mongoWork(), cpuMeter(t.mongo.Process), cpuMeter(processes...)
	t.send(s.broker, r, n, perSecond)
	rig.Eventually(t, "every buffer to empty", func() bool {
		return total("mqtt_buffer_accepted") >= deliveries && total("mqtt_buffer_size") == 0
	})
	after := t.mongoWork()
	t.record(writesFigure, (after.writes-before.writes)/float64(n))
	t.record("reads/msg", (after.reads-before.reads)/float64(n))
	t.recordEach(mongoCPUFigure, mongod(), n)
	t.record("requests/msg", (after.requests-before.requests)/float64(n))
	t.recordEach("each gateway's µs/msg", own(), n*count)
	t.verify(r, 0, 1)
}

// mongoWork counts documents that clients tried to write, documents or index
// entries that the server examined, and requests.
type mongoWork struct{ writes, reads, requests float64 }

func (t *trial) mongoWork() mongoWork {
	status, err := t.db.RunCommand(context.Background(), bson.D{{Key: "serverStatus", Value: 1}}).Raw()
	rig.Check(t, err)
	counter := func(path ...string) float64 {
		n, ok := status.Lookup(path...).AsFloat64OK()
		if !ok {
			t.Fatalf("serverStatus has no %s", strings.Join(path, "."))
		}
		return n
	}
	return mongoWork{
		writes:   counter("opcounters", "insert") + counter("opcounters", "update") + counter("opcounters", "delete"),
		reads:    max(counter("metrics", "queryExecutor", "scanned"), counter("metrics", "queryExecutor", "scannedObjects")),
		requests: counter("network", "numRequests"),
	}
}
