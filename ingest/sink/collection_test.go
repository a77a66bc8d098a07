package sink

import (
	"fmt"
	"regexp"
	"slices"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/spillway-edge/spillway/bench/rig"
	"github.com/spillway-edge/spillway/ingest"
)

func newSeriesGateway(t *testing.T) *gateway {
	g := newGateway(t)
	g.Sinks[0].Timeseries, g.Sinks[0].TimeField, g.Sinks[0].TopicFields = true, "ts", "_/machine"
	return g
}

func (g *gateway) describe(collection string) bson.RawValue {
	return g.command(`{"listCollections": 1, "filter": {"name": %q}}`, collection).Lookup("cursor", "firstBatch", "0")
}

func TestASeriesGetsNoCopyFromARetryOrFromTheLog(t *testing.T) {
	t.Parallel()
	g := newSeriesGateway(t)
	g.start()
	// Times that lie far apart, and none at all.
	payloads := append(numbered(0, 10), `{"ts":0}`, `{"ts":1800000000}`, `{"ts":1800003600}`, `{"ts":1800003601}`, `{"ts":"2100-01-01T00:00:00Z"}`)
	g.leaveUnconfirmed(func() { g.receive(payloads...) })
	g.want("events", payloads...)

	stored, fresh := g.message("sensors/a", "stored"), g.message("sensors/a", "fresh")
	g.put(stored)
	g.awaitEmpty()
	g.proxy.Down()
	g.put(stored, fresh, fresh)
	g.stop()
	g.proxy.Heal()
	g.start()
	g.want("events", append(payloads, "stored", "fresh")...)
}

func TestASeriesGetsNoCopyFromAnAbandonedWrite(t *testing.T) {
	t.Parallel()
	g := newSeriesGateway(t)
	g.start()
	g.failCommand(`"failCommands": ["insert"], "blockConnection": true, "blockTimeMS": 2500`, func() {
		g.receive("once")
		g.await("the insert", g.writing)
	})
	g.proxy.Cut()
	g.awaitEmpty()
	g.await("the abandoned insert to end", func() bool { return !g.writing() })
	g.want("events", "once")
}

func TestALookReadsLittleOfALargeSeries(t *testing.T) {
	t.Parallel()
	const days, start = 1000, 1_700_000_000
	reading := func(day int) string { return fmt.Sprintf(`{"ts":%d}`, start+day*86400) }
	// MongoDB stops trusting the order of a series once it has a date after 2038.
	for _, outlier := range []string{reading(days), `{"ts":"2100-01-01T00:00:00Z"}`} {
		g := newSeriesGateway(t)
		g.start()
		payloads := []string{outlier}
		for day := range days { // a bucket each
			payloads = append(payloads, reading(day))
		}
		g.receive(payloads...)
		g.awaitEmpty()

		b := g.newBatch([]ingest.Message{g.message("sensors/a", reading(1)), g.message("sensors/a", reading(days/2)), g.message("sensors/a", reading(days-1))})
		b.encode(b.rows[0])
		for _, filter := range seriesFilters(b.docs, "timestamp", time.Time{}) {
			plan, err := g.db.RunCommand(t.Context(), bson.D{{Key: "explain", Value: bson.D{{Key: "find", Value: "events"}, {Key: "filter", Value: filter}}}}).Raw()
			rig.Check(t, err)
			examined := regexp.MustCompile(`total(?:Docs|Keys)Examined": \{"\$number\w+":"(\d+)`).FindAllStringSubmatch(plan.String(), -1)
			if len(examined) == 0 || slices.ContainsFunc(examined, func(count []string) bool { return len(count[1]) > 1 }) {
				t.Errorf("with %s, a look reads ten buckets or more: %q", outlier, examined)
			}
		}
	}
}

func TestNoTTLDeletesWhatArrivedWithTheClockUnset(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	g.Sinks[0].ExpireAfter = 3600
	series := g.addSink("sensors/#", "series")
	series.Timeseries, series.ExpireAfter = true, 3600
	g.start()
	g.await("both TTLs, while idle", func() bool { return !g.describe("series").IsZero() && !g.describe("events").IsZero() })

	old, unset := g.message("sensors/a", "old"), g.message("sensors/a", "unset")
	old.ReceivedAt -= int64(72 * time.Hour)
	unset.ReceivedAt, unset.ClockUnset = int64(time.Minute), true
	g.put(old, unset, g.message("sensors/a", "new"))
	g.awaitEmpty()
	rig.Check(t, rig.Admin(server.Client, bson.D{{Key: "setParameter", Value: 1}, {Key: "ttlMonitorSleepSecs", Value: 1}}))
	g.await("the TTLs", func() bool { return len(g.find("events")) < 3 && len(g.find("series")) < 3 })

	retried := g.message("sensors/a", "retried")
	retried.ReceivedAt, retried.ClockUnset = unset.ReceivedAt, true
	g.leaveUnconfirmed(func() { g.put(retried) }) // the retry gives it another timestamp, and it is still found
	g.want("events", "unset", "new", "retried")
	g.want("series", "unset", "new", "retried")
}

func TestWhatExpiresOnArrivalIsCounted(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	g.Sinks[0].ExpireAfter = 3600
	series := g.addSink("sensors/#", "series")
	series.Timeseries, series.TimeField, series.ExpireAfter = true, "ts", 3600
	g.start()

	late, unset := g.message("sensors/a", "late"), g.message("sensors/a", "unset")
	late.ReceivedAt -= int64(2 * time.Hour)
	unset.ReceivedAt, unset.ClockUnset = int64(time.Minute), true
	g.put(late, unset, g.message("sensors/a", `{"ts":0}`), g.message("sensors/a", fmt.Sprintf(`{"ts":%d}`, time.Now().Unix())))
	g.awaitEmpty()
	// The late one in both collections, and the device's 1970 in the series.
	g.awaitProblem("expired-on-arrival", "3 so far")
}

func TestACollectionThatDisagreesIsReportedAndLeftAlone(t *testing.T) {
	t.Parallel()
	const series = `{"create": "events", "timeseries": {"timeField": "receivedAt"}, "expireAfterSeconds": 9000}`
	index := func(name string) string {
		return fmt.Sprintf(`{"createIndexes": "events", "indexes": [{"name": %q, "key": {"receivedAt": 1}, "expireAfterSeconds": 9000}]}`, name)
	}
	for want, c := range map[string]struct {
		existing string
		sink     Sink
	}{
		"is not a time series":                        {`{"create": "events"}`, Sink{Timeseries: true}},
		"ids do not converge":                         {series, Sink{}},
		"9000 s, although the sink says for 7000 s":   {series, Sink{Timeseries: true, ExpireAfter: 7000}},
		"9000 s, although the sink says for 8000 s":   {index("theirs"), Sink{ExpireAfter: 8000}},
		"9000 s, although the sink says for ever; it": {index(ttlIndex), Sink{}},
	} {
		g := newGateway(t)
		g.command("%s", c.existing)
		g.Sinks[0].Timeseries, g.Sinks[0].ExpireAfter = c.sink.Timeseries, c.sink.ExpireAfter
		state := func() string {
			return g.describe("events").String() + g.command(`{"listIndexes": "events"}`).Lookup("cursor").String()
		}
		before := state()
		g.start()
		g.awaitProblem("mongo-collection-differs", want)
		g.leaveUnconfirmed(func() { g.receive("stored") })
		g.want("events", "stored")
		if after := state(); after != before {
			t.Errorf("%s became %s", before, after)
		}
		g.stop()
	}
}

func TestMessagesWaitForACollectionThatCannotTakeThem(t *testing.T) {
	t.Parallel()
	for want, existing := range map[string]string{
		"is a view":    `{"create": "events", "viewOn": "other", "pipeline": []}`,
		`field "when"`: `{"create": "events", "timeseries": {"timeField": "when"}}`,
	} {
		g := newSeriesGateway(t)
		g.command("%s", existing)
		g.start()
		g.receive("waits")
		g.awaitProblem("mongo-collection", want)
		g.command(`{"drop": "events"}`)
		g.want("events", "waits")
		if created := g.describe("events").Document(); created.Lookup("type").StringValue() != "timeseries" || g.Status().DeadLetters > 0 {
			t.Errorf("%s, %+v", created, g.Status())
		}
	}
}
