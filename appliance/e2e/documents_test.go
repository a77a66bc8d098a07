package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/spillway-edge/spillway/bench/rig"
)

// aggregate runs a pipeline on events, and returns its results. Both are relaxed Extended JSON.
func (g *gateway) aggregate(pipeline string) []string {
	g.t.Helper()
	var stages bson.A
	rig.Check(g.t, bson.UnmarshalExtJSON([]byte(pipeline), false, &stages))
	cursor, err := g.db.Collection("events").Aggregate(g.t.Context(), stages)
	rig.Check(g.t, err)
	var results []string
	for cursor.Next(g.t.Context()) {
		text, err := bson.MarshalExtJSON(cursor.Current, false, false)
		rig.Check(g.t, err)
		results = append(results, string(text))
	}
	rig.Check(g.t, cursor.Err())
	return results
}

// runCommand runs a command, in Extended JSON, on the gateway's database.
func (g *gateway) runCommand(command string) {
	g.t.Helper()
	var parsed bson.D
	rig.Check(g.t, bson.UnmarshalExtJSON([]byte(command), false, &parsed))
	rig.Check(g.t, g.db.RunCommand(g.t.Context(), parsed).Err())
}

func TestDocumentsAnswerTheQueriesOfUsers(t *testing.T) {
	t.Parallel()
	each(t, []string{"false", "true"}, func(t *testing.T, timeseries string) {
		g := newGateway(t)
		g.set(`mqtt-mongo-writer: {mongo-sink: [{topic: "sensors/#", database: $DB, collection: events, timeseries: %s,
  payload-format: json, topic-fields: _/line/machine, time-field: head.ts, gateway-field: via}]}`, timeseries)
		g.start()
		eight := time.Date(2026, 3, 1, 8, 0, 0, 0, time.UTC)
		reading := func(ts any, celsius float64) string {
			return fmt.Sprintf(`{"head":{"ts":%v,"serial":9007199254740993},"motor":{"celsius":%v}}`, ts, celsius)
		}
		g.publish("sensors/l1/press", reading(`"2026-03-01T09:00:00+01:00"`, 20), reading(eight.Unix()+1800, 21.5), reading(eight.Add(time.Hour).UnixMilli(), 80))
		g.publish("sensors/l2/oven", reading(eight.UnixMicro(), 200), reading(eight.Add(time.Minute).UnixNano(), 210))
		g.documents("events", 5)

		wantEqual(t, "a nested field", g.aggregate(`[
			{"$match": {"payload.motor.celsius": {"$gt": 50, "$lt": 100}, "payload.head.serial": 9007199254740993}},
			{"$replaceWith": {"line": "$meta.line", "via": "$meta.via", "serial": "$payload.head.serial"}}]`),
			[]string{`{"line":"l1","via":"gateway","serial":9007199254740993}`})
		wantEqual(t, "a time range", g.aggregate(`[
			{"$match": {"timestamp": {"$gt": {"$date": "2026-03-01T08:00:00Z"}, "$lt": {"$date": "2026-03-01T09:00:00Z"}}}},
			{"$sort": {"timestamp": 1}}, {"$replaceWith": "$payload.motor"}]`),
			[]string{`{"celsius":210}`, `{"celsius":21.5}`})
		wantEqual(t, "the hourly average of each machine", g.aggregate(`[
			{"$group": {"_id": {"machine": "$meta.machine", "hour": {"$dateTrunc": {"date": "$timestamp", "unit": "hour"}}}, "avg": {"$avg": "$payload.motor.celsius"}}},
			{"$sort": {"_id": 1}}, {"$replaceWith": {"machine": "$_id.machine", "hour": {"$hour": "$_id.hour"}, "avg": "$avg"}}]`),
			[]string{`{"machine":"oven","hour":8,"avg":205.0}`, `{"machine":"press","hour":8,"avg":20.75}`, `{"machine":"press","hour":9,"avg":80.0}`})

		collections, err := g.db.ListCollectionNames(t.Context(), bson.M{"type": "timeseries"})
		if rig.Check(t, err); fmt.Sprint(slices.Contains(collections, "events")) != timeseries {
			t.Errorf("the time series are %v", collections)
		}
	})
}

func TestWhatJSONCannotHoldIsStoredRawAndCounted(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	g.set(`mqtt-mongo-writer: {mongo-sink: [{topic: "sensors/#", database: $DB, collection: events, payload-format: json}]}`)
	g.start()
	nested := func(levels int) string { return strings.Repeat("[", levels) + strings.Repeat("]", levels) }
	odd := []string{
		`{"v":nan}`, `{"v":1e400}`, `{"a":1,"a":2}`, `{"a\u0000":1}`, `{"a":1}junk`, `"\ud800"`, ``, nested(101), nested(100_000),
		"[" + strings.Repeat("0,", 1_500_000) + "0]", // 3 MB, and 18 as BSON
	}
	g.publish("sensors/odd", append(odd, nested(100))...)
	g.wantStored(append(odd, "")...) // the last is no text
	g.AwaitMetric("spillway_documents_stored_raw", len(odd))
	g.awaitProblem("stored-raw")
}

func TestATimeSeriesGetsNoCopiesThroughKill9(t *testing.T) {
	t.Parallel()
	f := newFleet(t, sharedMongo, 1, `{profile: durable, mqtt-mongo-writer: {drain: {batch-size: 100},
  mongo-sink: [{topic: "sensors/#", database: $DB, collection: events, timeseries: true, time-field: ts, topic-fields: _/line}]}}`)
	g := f.gateways[0]
	g.mongoLink.Down()
	g.start()
	rig.Check(t, f.publish(f.broker.Client(), 2000))
	g.AwaitMetric("mqtt_buffer_size", 2000)
	g.Stop() // so that the broker has every acknowledgement, and any copy is the writer's doing
	g.mongoLink.Heal()
	g.mongoLink.Delay(20 * time.Millisecond)

	foundStored, stored := 0.0, 0
	for range 4 {
		g.Start()
		stored = len(g.documents("events", min(stored+200, 2000)))
		foundStored += g.Metric("mqtt_buffer_duplicates")
		g.Kill()
	}
	g.mongoLink.Heal()
	g.Start()
	if f.wantExact(); foundStored == 0 {
		t.Error("no start has replayed a stored message")
	}
}
