package suite

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/spillway-edge/spillway/bench/report"
	"github.com/spillway-edge/spillway/bench/rig"
)

const (
	asJSON  = "payload-format: json"
	idField = "id-strategy: payload-field, id-field: seq"
)

// wide changes one thing at a time from the case "plain".
func wide() suite {
	var lines []string
	for line := range 50 {
		lines = append(lines, fmt.Sprintf("sensors/line%d/#", line))
	}
	s := suite{name: "wide", runs: 1}
	add := func(table, name string, w workload, guests ...subject) {
		w.messages = cmp.Or(w.messages, 150_000)
		s.cases = append(s.cases, benchCase{name: name, table: table, subjects: profiles, guests: guests, run: w.drain})
		for _, p := range profiles {
			if len(guests) > 0 {
				s.goals = append(s.goals, report.Goal{Ref: ref(name, p, rateFigure), AtLeast: 2, Times: of(guests...), Optional: true})
			}
		}
	}

	table := "Other inputs"
	add(table, "plain", workload{}, telegrafMemory)
	add(table, "raw-16B", workload{size: 16}, telegrafMemory)
	add(table, "raw-2KB", workload{size: 2 << 10, messages: 40_000}, telegrafMemory)
	add(table, "raw-100KB", workload{size: 100 << 10, messages: 1000}, telegrafMemory)
	add(table, "raw-1MB", workload{size: 1 << 20, messages: 150}, telegrafMemory)
	add(table, "qos-0", workload{qos0: true}, telegrafMemory)
	add(table, "qos-2", workload{qos2: true, messages: 50_000}, telegrafMemory)
	add(table, "topics-10", workload{topics: 10}, telegrafMemory)
	add(table, "topics-10k", workload{topics: 10_000}, telegrafMemory)
	add(table, "topics-1M", workload{topics: 1_000_000, messages: 1_000_000}, telegrafMemory)

	table = "Other documents"
	add(table, "sinks-50", workload{topics: 500, filters: lines})
	add(table, "id-topic-timestamp-hash", workload{writer: "id-strategy: topic-timestamp-hash"})
	add(table, "id-content-hash", workload{writer: "id-strategy: content-hash"})
	add(table, "id-payload-field", workload{writer: idField})
	add(table, "json-100B", workload{sink: asJSON})
	add(table, "json-2KB", workload{sink: asJSON, size: 2 << 10, messages: 40_000})
	add(table, "json-100KB", workload{sink: asJSON, size: 100 << 10, messages: 1000})

	table = "Other links and hardware"
	add(table, "tls", workload{scheme: "ssl"}, telegrafMemory)
	add(table, "websocket", workload{scheme: "ws"}, telegrafMemory)
	add(table, "tcp-nodelay", workload{brokerConf: "set_tcp_nodelay true"}, telegrafMemory)
	add(table, "mongo-50ms", workload{mongoRTT: 50 * time.Millisecond}, telegrafMemory)
	add(table, "mongo-50ms-sinks-50", workload{messages: 60_000, mongoRTT: 50 * time.Millisecond, topics: 500, filters: lines})
	add(table, "fsync-20ms", workload{fsyncDelay: 20 * time.Millisecond, messages: 100_000})
	add(table, "one-core", workload{oneCore: true}, telegrafMemory)

	table = "Storage beside live clients"
	add(table, "with-rest", workload{beside: polling})
	add(table, "with-sse", workload{beside: streaming})
	for _, stage := range [][2]string{
		{"filter", `jsonpath: $.temperature, condition: "> 50"`},
		{"map", "extract-field: $.temperature"},
		{"throttle", "max-events-per-second: 100"},
		{"tumbling-window", "window-ms: 100, function: avg, field: $.temperature"},
		{"sliding-window", "window-size: 10, function: avg, field: $.temperature"},
	} {
		add(table, "with-"+stage[0], workload{
			beside: streaming,
			top:    fmt.Sprintf(`mqtt-sse: {pipeline: [{topic: "sensors/#", stages: [{type: %s, %s}]}]}`, stage[0], stage[1]),
		})
	}
	s.cases = append(s.cases, benchCase{name: "wal-export", table: "Exporting a backlog", subjects: []subject{durable}, run: export})

	in := func(caseName string) []report.Ref { return []report.Ref{{Case: caseName}} }
	for _, p := range profiles {
		s.goals = append(s.goals,
			report.Goal{Ref: ref("json-100B", p, cpuFigure), AtMost: 2, Times: in("plain")},
			report.Goal{Ref: ref("json-2KB", p, cpuFigure), AtMost: 2, Times: in("raw-2KB")},
			report.Goal{Ref: ref("json-100KB", p, cpuFigure), AtMost: 2, Times: in("raw-100KB")},
			report.Goal{Ref: ref("id-payload-field", p, rateFigure), AtLeast: 0.8, Times: in("plain")},
			report.Goal{Ref: ref("id-payload-field", p, cpuFigure), AtMost: 1.2, Times: in("plain")},
		)
	}
	s.goals = append(s.goals, report.Goal{Ref: ref("fsync-20ms", durable, rateFigure), AtLeast: 20_000})
	s.cases = append(s.cases, benchCase{
		name: "window-20-sd", table: "Mosquitto's default window and an fsync of 20 ms", subjects: []subject{durable, fsyncBound},
		run: workload{messages: 3000, window: defaultWindow, client: "protocol-version: 3", fsyncDelay: 20 * time.Millisecond}.drain,
	})
	s.goals = append(s.goals, report.Goal{Ref: ref("window-20-sd", durable, rateFigure), AtLeast: 0.75, Times: of(fsyncBound)})
	return s
}

// polling asks for a last value 1,000 times a second.
func polling(t *trial, d *rig.Daemon) (stop func()) {
	c, err := dial(rig.Loopback(d.Port))
	rig.Check(t, err)
	answers, start := 0, time.Now()
	wait := t.background(func(ctx context.Context) error {
		defer c.close()
		return pace(ctx, math.MaxInt32, 1000, func() error {
			_, err := c.get(lastValuePath) // 404 until the first message
			answers++
			return err
		}, func() error { return nil })
	})
	return func() {
		wait()
		t.record("answers/s", float64(answers)/time.Since(start).Seconds())
	}
}

// streaming has four SSE clients follow everything.
func streaming(t *trial, d *rig.Daemon) (stop func()) {
	const clients = 4
	var events atomic.Int64
	for range clients {
		t.follow(rig.Loopback(d.Port), "sensors/%23", func([]byte) { events.Add(1) })
	}
	return func() { t.record("events/client", float64(events.Load())/clients) }
}
