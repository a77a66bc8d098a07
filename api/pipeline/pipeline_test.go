package pipeline

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
	"weak"

	"github.com/goccy/go-yaml"
	"go.uber.org/zap"

	"github.com/spillway-edge/spillway/ingest"
	"github.com/spillway-edge/spillway/ingest/health"
)

var start = time.Now()

type fataler interface {
	Helper()
	Fatal(...any)
}

func newCounters() *Counters { return NewCounters(health.NewMonitor(zap.NewNop())) }

func parseStages(t fataler, list string) []Stage {
	t.Helper()
	var stages []Stage
	if err := yaml.UnmarshalWithOptions([]byte("["+list+"]"), &stages, yaml.Strict()); err != nil {
		t.Fatal(err)
	}
	return stages
}

// build returns the pipeline for a stream of "#", given its stages in YAML.
func build(t fataler, list string) (*Pipeline, *Counters) {
	t.Helper()
	counters := newCounters()
	set, err := Compile([]Options{{Topic: "#", Stages: parseStages(t, list)}}, counters)
	if err != nil {
		t.Fatal(err)
	}
	return set.For("#"), counters
}

func message(topic, payload string) *ingest.Message {
	return &ingest.Message{Topic: topic, Payload: []byte(payload)}
}

// feed passes payloads on one topic at one moment, and then ends every window.
func feed(p *Pipeline, payloads ...string) (results []string) {
	var out []ingest.Message
	for _, payload := range payloads {
		out = p.Process(out, message("t", payload), start)
	}
	for deadline, open := p.Deadline(); open; deadline, open = p.Deadline() {
		out = p.Flush(out, deadline)
	}
	for _, m := range out {
		results = append(results, m.Text())
	}
	return results
}

func TestStages(t *testing.T) {
	type list = []string
	filter := func(path, condition string) string {
		return fmt.Sprintf("{type: filter, jsonpath: %q, condition: %q}", path, condition)
	}
	window := func(function string) string { return "{type: tumbling-window, function: " + function + "}" }
	for name, c := range map[string]struct {
		stages   string
		in, want list
		skipped  uint64
	}{
		"field above":        {filter("$.v", "> 30"), list{`{"v":30}`, `{"v":30.5}`, `{"w":99}`}, list{`{"v":30.5}`}, 1},
		"bare number":        {filter("$", "<=-1.5"), list{"-1.5\r\n", "-1", " -2e3"}, list{"-1.5\r\n", " -2e3"}, 0},
		"number in a string": {filter("$", "> 30"), list{`"31"`, `"29"`, `"nan"`, `"0x40"`, `""`}, list{`"31"`}, 3},
		"past 2^53":          {filter("$", "> 9007199254740992"), list{"9007199254740992", "9007199254740993"}, list{"9007199254740993"}, 0},
		"past 2^63":          {filter("$", "== 18446744073709551615"), list{"18446744073709551614", "18446744073709551615"}, list{"18446744073709551615"}, 0},
		"same number":        {filter("$", "== 100"), list{"1e2", "100.0", "101"}, list{"1e2", "100.0"}, 0},
		"word":               {filter("s", "== on"), list{`{"s":"o\u006e"}`, `{"s":"off"}`, `{"s":1}`}, list{`{"s":"o\u006e"}`}, 1},
		"quoted text":        {filter("$", "!= 'a b'"), list{`"a b"`, `"a"`}, list{`"a"`}, 0},
		"literal":            {filter("$", "== true"), list{"true", `"true"`, "1"}, list{"true"}, 0},
		"not null":           {filter("$.v", "!= null"), list{`{"v":null}`, `{"v":[]}`}, list{`{"v":[]}`}, 0},
		"map":                {"{type: map, extract-field: '$.a[1].b'}", list{`{"a":[0,{"b": "x"}]}`, `{"a":{"1":{"b":2}}}`}, list{`"x"`}, 1},
		"map odd names":      {`{type: map, extract-field: "$['a.b']['#']"}`, list{`{"a.b":{"#":1}}`, `{"a.b":[1,2]}`}, list{"1"}, 1},
		"count by default":   {"{type: tumbling-window}", list{"\xff", "", "x"}, list{"3"}, 0},
		"count a field":      {"{type: tumbling-window, field: $.v}", list{`{"v":"x"}`, "{}"}, list{"1"}, 1},
		"sum":                {window("sum"), slices.Repeat(list{"0.1"}, 10), list{"1"}, 0},
		"sum of integers":    {window("sum"), list{"18446744073709551615", "2"}, list{"18446744073709551617"}, 0},
		"sum overflows":      {window("sum"), list{"1e308", "1e308", "1"}, nil, 1},
		"avg":                {window("AVG"), list{"1", "nan", "2"}, list{"1.5"}, 1},
		"min":                {window("min"), list{"-9007199254740992", "-9007199254740993"}, list{"-9007199254740993"}, 0},
		"max":                {window("max"), list{"-3", "-2e-9"}, list{"-2e-09"}, 0},
		"array":              {window("array"), list{"1", "oops", `{"a":2} `}, list{`[1,{"a":2}]`}, 1},
		"last":               {window("last"), list{"1", `"b"`, "{"}, list{`"b"`}, 1},
		"no numbers":         {window("avg"), list{"null", "true", "1e999"}, nil, 3},
		"sliding":            {"{type: sliding-window, window-size: 2, function: sum}", list{"1", "2", "x", "4"}, list{"3", "6"}, 1},
		"sliding forgets":    {"{type: sliding-window, window-size: 2, function: sum}", list{"1e308", "1e308", "1", "2"}, list{"1e+308", "3"}, 1},
		"sliding default":    {"{type: sliding-window}", slices.Repeat(list{"x"}, 11), list{"10", "10"}, 0},
		"chain":              {"{type: map, extract-field: v}, " + window("max") + ", " + window("array"), list{`{"v":1}`, `{"v":7}`}, list{"[7]"}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			p, counters := build(t, c.stages)
			if got := feed(p, c.in...); !slices.Equal(got, c.want) {
				t.Errorf("got %q, want %q", got, c.want)
			}
			if got := counters.skipped.Get(); got != c.skipped {
				t.Errorf("skipped %d, want %d", got, c.skipped)
			}
		})
	}
}

func TestUnreadablePayloadsAreSkippedAndCounted(t *testing.T) {
	unreadable := []string{
		"", "nan", "NaN", "-Infinity", "\x00\x01", "\"\xff\"", "hello", `{"v":1`, "1 2", `{"v":nan}`,
		strings.Repeat("[", 1<<20), strings.Repeat("[", maxDepth+1) + strings.Repeat("]", maxDepth+1),
	}
	stages := []string{"{type: filter, jsonpath: $, condition: '!= 0'}", "{type: map, extract-field: $}"}
	for _, f := range []function{count, sum, average, minimum, maximum, array, last} {
		stages = append(stages,
			fmt.Sprintf("{type: tumbling-window, field: $, function: %s}", f),
			fmt.Sprintf("{type: sliding-window, window-size: 1, field: $, function: %s}", f))
	}
	for _, stage := range stages {
		p, counters := build(t, stage)
		if got := feed(p, unreadable...); len(got) > 0 || counters.skipped.Get() != uint64(len(unreadable)) {
			t.Errorf("%s gave %.40q and skipped %d of %d", stage, got, counters.skipped.Get(), len(unreadable))
		}
	}
}

func TestBracketsInStringsAndSiblingsAreNotNesting(t *testing.T) {
	p, _ := build(t, "{type: map, extract-field: v}")
	payload := `{"s":"\"` + strings.Repeat("[", 999) + `","a":[` + strings.Repeat("{},", 999) + `{}],"v":1}`
	if got := feed(p, payload); !slices.Equal(got, []string{"1"}) {
		t.Errorf("got %q", got)
	}
}

func TestFilterByTopicAndQoS(t *testing.T) {
	for keys, want := range map[string]bool{
		"topic-regex: 'a/.*/temp'":     true,
		"topic-regex: a/b":             false,
		"topic-regex: 'a|x'":           false,
		"topic-regex: ^a/b":            true,
		"topic-regex: temp$":           true,
		"min-qos: 1":                   true,
		"min-qos: 2":                   false,
		"min-qos: 1, topic-regex: b.*": false,
	} {
		p, _ := build(t, "{type: filter, "+keys+"}")
		if got := len(p.Process(nil, &ingest.Message{Topic: "a/b/temp", QoS: 1}, start)) == 1; got != want {
			t.Errorf("%s: passed is %v", keys, got)
		}
	}
}

func TestThrottlePassesABurstAndThenItsRate(t *testing.T) {
	p, counters := build(t, "{type: throttle}")
	var out []ingest.Message
	for ms := range 2050 {
		out = p.Process(out, message("t", ""), start.Add(time.Duration(ms)*time.Millisecond))
	}
	if len(out) != 30 || counters.throttled.Get() != 2020 {
		t.Errorf("passed %d and dropped %d, want 10 at once and 10 in each of two seconds", len(out), counters.throttled.Get())
	}
}

func TestChoiceIsExactFilterThenFirstWildcard(t *testing.T) {
	extract := func(field string) []Stage { return []Stage{{Type: "map", ExtractField: &field}} }
	set, err := Compile([]Options{
		{"a/#", extract("$[0]")}, {"a/+", extract("$[1]")}, {"a/b", extract("$[2]")}, {"a/raw", nil}, {"b/+", extract("$[3]")},
	}, newCounters())
	if err != nil {
		t.Fatal(err)
	}
	for filter, want := range map[string]string{"a/b": "2", "a/+": "1", "a/c": "0", "a/+/c": "0", "b/c": "3", "a/raw": "", "b/#": "", "#": ""} {
		got := ""
		if p := set.For(filter); p != nil {
			got = feed(p, "[0,1,2,3]")[0]
		}
		if got != want {
			t.Errorf("%s chose %q, want %q", filter, got, want)
		}
	}
}

func TestStreamsShareNoState(t *testing.T) {
	set, err := Compile([]Options{{"#", parseStages(t, "{type: throttle, max-events-per-second: 2}, {type: sliding-window, window-size: 2, function: sum}")}}, newCounters())
	if err != nil {
		t.Fatal(err)
	}
	for range 2 {
		if got := feed(set.For("a"), "1", "2", "3"); !slices.Equal(got, []string{"3"}) {
			t.Errorf("got %q", got)
		}
	}
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestStateIsBounded(t *testing.T) {
	large := `"` + strings.Repeat("x", 4000) + `"`
	for stage, c := range map[string]struct {
		messages, topics int
		payload          string
	}{
		"{type: tumbling-window, function: avg}":                      {100_000, 100_000, "1"},
		"{type: sliding-window, function: avg}":                       {100_000, 100_000, "1"},
		"{type: tumbling-window, function: array}":                    {6000, 1, large},
		"{type: sliding-window, function: array, window-size: 10000}": {6000, 1, large},
		"{type: sliding-window, function: last}":                      {6000, 6000, large},
	} {
		p, counters := build(t, stage)
		before := liveHeap()
		for i := range c.messages {
			p.Process(nil, message(fmt.Sprint("plant/", i%c.topics), c.payload), start)
		}
		if held := liveHeap() - before; held > maxStateBytes*5/4 || counters.evicted.Get() == 0 {
			t.Errorf("%s holds %d bytes after %d evictions", stage, held, counters.evicted.Get())
		}
		runtime.KeepAlive(p)
	}
}

func TestAllStreamsShareOneBound(t *testing.T) {
	counters := newCounters()
	set, err := Compile([]Options{{"#", parseStages(t, "{type: sliding-window, window-size: 1, function: last}")}}, counters)
	if err != nil {
		t.Fatal(err)
	}
	large := `"` + strings.Repeat("x", 1<<20) + `"`
	before := liveHeap()
	var streams []*Pipeline
	for range 14 {
		p := set.For("#")
		streams = append(streams, p)
		for i := range 7 {
			p.Process(nil, message(fmt.Sprint(i), large), start)
		}
	}
	if held := liveHeap() - before; held > maxTotalBytes*9/8 {
		t.Errorf("the streams hold %d bytes", held)
	}
	small := set.For("#")
	if got := feed(small, "1", large, "2"); !slices.Equal(got, []string{"1", "2"}) {
		t.Errorf("a small stream got %.20q", got)
	}
	for _, p := range append(streams, small) {
		p.Close()
	}
	if held := counters.heldBytes.Load(); held != 0 {
		t.Errorf("%d bytes are still counted", held)
	}
}

func TestFloodOfTopicsSparesActiveWindows(t *testing.T) {
	for stage, want := range map[string]string{"{type: tumbling-window}": "100", "{type: sliding-window, window-size: 100}": "100"} {
		p, _ := build(t, stage)
		var out []ingest.Message
		for i := range 100_000 {
			if i%1000 == 0 {
				out = p.Process(out, message("steady", ""), start)
			}
			out = p.Process(out, message(fmt.Sprint(i), ""), start)
		}
		if out = p.Flush(out, start.Add(time.Second)); len(out) == 0 || out[0].Topic != "steady" || out[0].Text() != want {
			t.Errorf("%s lost samples of the steady topic", stage)
		}
	}
}

func TestStateKeepsNoBatchInMemory(t *testing.T) {
	for _, stage := range []string{"{type: tumbling-window, function: last}", "{type: sliding-window, function: array}"} {
		p, _ := build(t, stage)
		batch := append(make([]byte, 0, 1<<20), "topic123"...)
		shared := weak.Make(&batch[0])
		name := ingest.Message{Payload: batch[:5]}
		out := p.Process(nil, &ingest.Message{Topic: name.Text(), Payload: batch[5:]}, start)
		runtime.GC()
		if shared.Value() != nil {
			t.Errorf("%s keeps the batch", stage)
		}
		runtime.KeepAlive(p)
		runtime.KeepAlive(out)
	}
}

func BenchmarkProcess(b *testing.B) {
	const reading = `{"ts":1767225600123,"machine":"press-4","unit":"C","quality":"good","seq":123456,"value":31.25}`
	for _, c := range [][2]string{
		{"filter", "{type: filter, jsonpath: $.value, condition: '> 30'}"},
		{"map", "{type: map, extract-field: $.value}"},
		{"throttle", "{type: throttle}"},
		{"tumbling", "{type: tumbling-window, function: avg, field: $.value}"},
		{"sliding", "{type: sliding-window, function: avg, field: $.value, window-size: 5}"},
	} {
		for _, topics := range []int{10, 10_000} {
			b.Run(fmt.Sprintf("%s/topics=%d", c[0], topics), func(b *testing.B) {
				p, _ := build(b, c[1])
				messages := make([]*ingest.Message, topics)
				for i := range messages {
					messages[i] = message(fmt.Sprint("plant/line/", i), reading)
				}
				var out []ingest.Message
				b.ReportAllocs()
				for i := 0; b.Loop(); i++ {
					out = p.Process(out[:0], messages[i%topics], start.Add(time.Duration(i)*10*time.Microsecond))
				}
			})
		}
	}
}
