package e2e

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/spillway-edge/spillway/bench/rig"
)

func TestPipelinesShapeStreams(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	g.set(`
mqtt-sse:
  pipeline:
    - {topic: "sensors/#", stages: [{type: map, extract-field: $.v}]}
    - {topic: sensors/filter, stages: [{type: filter, jsonpath: $.v, condition: "> 30"}]}
    - {topic: sensors/regex/+, stages: [{type: filter, topic-regex: ".*/temp"}, {type: filter, min-qos: 1}]}
    - {topic: sensors/throttle, stages: [{type: throttle, max-events-per-second: 2}]}
    - {topic: sensors/tumbling/+, stages: [{type: tumbling-window, window-ms: 50, function: sum}]}
    - {topic: sensors/sliding, stages: [{type: sliding-window, window-size: 2, function: avg, field: $.v}]}`)
	g.start()
	stream := func(filter string) *rig.Stream { return g.Stream("/mqtt-sse?topic=" + filter) }

	readings := []string{`{"v":10}`, "nan", `{"v":40}`, "\xff\xfe", `{"v":50}`}
	for topic, want := range map[string][]string{
		"sensors/filter":  {`{"v":40}`, `{"v":50}`},
		"sensors/other":   {"10", "40", "50"}, // by the wildcard
		"sensors/sliding": {"25", "45"},
	} {
		shaped, raw := stream(topic), stream(topic+"&pipeline=false")
		g.publish(topic, readings...)
		wantEqual(t, topic, shaped.Messages(len(want)), want)
		wantEqual(t, topic+" without its pipeline", raw.Messages(len(readings))[:2], readings[:2])
	}
	g.AwaitMetric("spillway_pipeline_skipped", 6)
	g.documents("events", 3*len(readings))

	regex := stream("sensors/regex/+")
	g.broker.Publish(rig.Message{Topic: "sensors/regex/temp", Payload: []byte("at QoS 0")})
	g.publish("sensors/regex/rpm", "another topic")
	g.publish("sensors/regex/temp", "wanted")
	wantEqual(t, "regex", regex.Messages(1), []string{"wanted"})

	throttled := stream("sensors/throttle")
	g.publish("sensors/throttle", numbered(0, 200)...)
	g.Await("each message to pass or be counted", func() bool {
		return len(throttled.Events("mqtt-message"))+int(g.Metric("mqtt_throttle_dropped")) == 200
	})
	if passed := throttled.Messages(2); len(passed) > 100 {
		t.Errorf("the throttle passed %d of 200", len(passed))
	}

	// Nothing follows these, so only the timer can end the last windows. Where the
	// windows end depends on the machine, but each topic's total does not.
	tumbling := stream("sensors/tumbling/+&envelope=true")
	g.publish("sensors/tumbling/a", "1", "2", "4")
	g.publish("sensors/tumbling/b", "100", "200")
	g.Await("the sums of both topics", func() bool {
		totals := map[string]int{}
		for _, event := range tumbling.Events("mqtt-message") {
			var result struct {
				Topic   string
				Payload int `json:",string"`
			}
			rig.Check(t, json.Unmarshal([]byte(event.Data), &result))
			totals[result.Topic] += result.Payload
		}
		return totals["sensors/tumbling/a"] == 7 && totals["sensors/tumbling/b"] == 300
	})
}

func TestFaultyPipelineStopsTheStart(t *testing.T) {
	t.Parallel()
	d := rig.NewDaemon(t, binary)
	d.Configure(`
mqtt-sse:
  pipeline:
    - topic: a
      stages:
        - {type: map, extract-field: $..v}
        - {type: throttle, window-ms: 5}
        - {type: sliding-window, function: median, window-size: 0}
    - {topic: a}
`)
	output, status := d.Command("run")
	for _, want := range []string{"stages[0].extract-field", "stages[1].window-ms", "stages[2].function", "stages[2].window-size", "pipeline[1].topic"} {
		if status != 78 || !strings.Contains(output, want) {
			t.Errorf("want status 78 and a fault at %s, got %d:\n%s", want, status, output)
		}
	}
}
