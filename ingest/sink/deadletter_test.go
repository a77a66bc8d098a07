package sink

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spillway-edge/spillway/bench/rig"
	"github.com/spillway-edge/spillway/ingest"
	"github.com/spillway-edge/spillway/ingest/sink/document"
)

func (g *gateway) letters() []document.Letter {
	g.t.Helper()
	g.awaitEmpty()
	letters, _, err := g.Letters(g.t.Context(), "", 100)
	rig.Check(g.t, err)
	return letters
}

// filed returns the payloads in dead-letters.jsonl.
func (g *gateway) filed() []string {
	g.t.Helper()
	g.awaitEmpty()
	data, err := os.ReadFile(g.file.path)
	rig.Check(g.t, err)
	var payloads []string
	for line := range bytes.Lines(data) {
		m, err := ingest.ParseLine(line)
		rig.Check(g.t, err)
		payloads = append(payloads, m.Text())
	}
	return payloads
}

func TestOnlyBadMessagesBecomeDeadLettersAndOnlyOnce(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	g.refuseBad("events")
	g.start()
	stub := g.message("sensors/huge", "")
	stub.Oversize = 20_000_000
	batch := []ingest.Message{g.message("sensors/a", "one"), g.message("sensors/a", "bad"), stub, g.message("gone", "orphan"), g.message("sensors/a", "two")}
	g.put(batch...)
	g.awaitEmpty()
	g.put(batch...) // as the log would after a crash
	g.want("events", "one", "two")
	g.want("mqtt-dead-letter", "bad", "", "orphan")

	want := map[string]string{"sensors/a": "events: Document failed validation", "sensors/huge": "events: it has 20000000 bytes", "gone": ": no sink"}
	for _, l := range g.letters() {
		if got := l.Collection + ": " + l.Reason; !strings.HasPrefix(got, want[l.Message.Topic]) {
			t.Errorf("%s: %s", l.Message.Topic, got)
		}
		if err := g.Replay(t.Context(), &l); !errors.Is(err, ErrRefused) {
			t.Errorf("replaying %s: %v", l.Message.Topic, err)
		}
	}
	if len(g.letters()) != 3 || g.problem("dead-letters") == "" {
		t.Errorf("%+v, %+v", g.letters(), g.mon.Problems())
	}
}

func TestAHugeMessageIsKeptSomewhere(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	g.refuseBad("events")
	g.start()
	nearly, over := "bad"+strings.Repeat("x", document.MaxBytes-2000), strings.Repeat("x", document.MaxBytes)
	g.receive(nearly, over, "small")
	g.want("events", "small")
	listed := g.letters()
	if len(listed) != 1 || !listed[0].PayloadOmitted || listed[0].Size != int64(len(nearly)) {
		t.Fatalf("%.500v", listed)
	}
	if whole, err := g.Letter(t.Context(), listed[0].ID); err != nil || whole.Message.Text() != nearly {
		t.Errorf("%v, %d bytes", err, len(whole.Message.Payload))
	}
	if info, err := os.Stat(g.file.path); err != nil || info.Size() < document.MaxBytes {
		t.Errorf("the file: %v, %v", info, err)
	}
}

func TestTheFileTakesWhatTheCollectionRefuses(t *testing.T) {
	t.Parallel()
	for name, refuse := range map[string]func(*gateway){
		"validator": func(g *gateway) { g.refuseBad("mqtt-dead-letter") },
		"view":      func(g *gateway) { g.command(`{"create": "mqtt-dead-letter", "viewOn": "other", "pipeline": []}`) },
		"rights":    func(g *gateway) { g.signInWith(`"insert"`) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := newGateway(t)
			g.refuseBad("events")
			refuse(g)
			g.start()
			g.receive("bad 1", "good")
			g.want("events", "good")

			whole, err := os.ReadFile(g.file.path)
			rig.Check(t, err)
			rig.Check(t, os.WriteFile(g.file.path, append(whole, `{"topic":"torn`+strings.Repeat("\x00", 10000)...), 0o600))
			g.receive("bad 2")
			if got := g.filed(); !slices.Equal(got, []string{"bad 1", "bad 2"}) {
				t.Errorf("the file has %q", got)
			}
			g.start()
			g.awaitProblem("dead-letter-file", g.file.path)
		})
	}
}

func TestAFullFileLosesNothing(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	g.refuseBad("events")
	g.refuseBad("mqtt-dead-letter")
	g.MaxFileBytes, g.MinFreeBytes = 1500, 1<<60
	g.start()
	first, second := "bad 1"+strings.Repeat(" ", 300), "bad 2"+strings.Repeat(" ", 300)
	g.receive(first)
	g.awaitProblem("dead-letter-file-full", "min-free-bytes")

	g.MinFreeBytes = 0
	g.start()
	g.awaitEmpty()
	g.receive(second)
	g.awaitProblem("dead-letter-file-full", "max-bytes")
	rig.Check(t, os.Remove(g.file.path))
	if got := g.filed(); !slices.Equal(got, []string{second}) {
		t.Errorf("the file has %q", got)
	}
}

func TestReplayAddsNoCopyAndReplacesNothingLater(t *testing.T) {
	t.Parallel()
	replayAll := func(g *gateway) {
		letters := g.letters()
		g.command(`{"collMod": "events", "validator": {}}`)
		for i := range letters {
			rig.Check(t, g.Replay(t.Context(), &letters[i]))
		}
		g.want("mqtt-dead-letter")
	}
	g := newConvergingGateway(t)
	g.refuseBad("events")
	g.start()
	for _, payload := range []string{version(1, "bad"), version(1, "later"), version(2, "earlier"), version(2, "bad"), version(3, "bad")} {
		g.receive(payload)
		g.awaitEmpty()
	}
	replayAll(g)
	g.want("events", version(1, "later"), version(2, "bad"), version(3, "bad"))

	g = newGateway(t)
	g.refuseBad("events")
	g.addSink("sensors/#", "series").Timeseries = true
	g.start()
	g.receive("bad")
	replayAll(g)
	g.want("events", "bad")
	g.want("series", "bad")
}

func TestLettersArePagedAcrossDatabases(t *testing.T) {
	t.Parallel()
	g, other := newGateway(t), newGateway(t)
	g.addSink("sensors/#", "events").Database = other.db.Name()
	g.refuseBad("events")
	other.refuseBad("events")
	g.command(`{"insert": "mqtt-dead-letter", "documents": [{"someone": "else's", "payload": {}}]}`)
	g.start()
	g.receive("bad 1", "bad 2", "bad 3")
	g.awaitEmpty()
	g.receive("bad 4", "bad 5")
	all := g.letters()

	var paged []document.Letter
	for after, more := "", true; more; more = after != "" {
		page, next, err := g.Letters(t.Context(), after, 3)
		rig.Check(t, err)
		paged, after = append(paged, page...), next
	}
	if len(all) != 10 || all[0].Message.Text() < "bad 4" || !slices.EqualFunc(all, paged, func(a, b document.Letter) bool { return a.ID == b.ID }) {
		t.Errorf("all: %+v\npaged: %+v", all, paged)
	}
}

func TestAPayloadThatAnIndexCannotTakeBlocksNothing(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	g.Sinks[0].PayloadFormat = "json"
	for i, key := range []string{
		`{"payload.text": "text"}`, `{"payload.flat": "2d"}`, `{"payload.round": "2dsphere"}`, `{"payload.hash": "hashed"}`,
		`{"payload.a": 1, "payload.b": 1}`, `{"payload.list.0": 1}`, `{"payload.first": 1, "payload.any.$**": 1}`,
	} {
		g.command(`{"createIndexes": "events", "indexes": [{"name": "i%d", "key": %s}]}`, i, key)
	}
	g.start()
	odd := []string{
		`{"text":"a","language":"pl"}`, `{"text":"a","language":1}`,
		`{"flat":[500,0]}`, `{"flat":["a","b"]}`, `{"flat":[1]}`, `{"flat":[1,"b"]}`, `{"flat":[[1,2],3]}`, `{"flat":[[1,2],[]]}`, `{"flat":{"x":{}}}`,
		`{"round":[500,0]}`, `{"round":{"type":"Point"}}`, `{"round":"here"}`,
		`{"hash":[1]}`, `{"a":[1],"b":[1]}`, `{"list":[{"0":1}]}`, `{"first":[1,2],"any":{"x":[1]}}`,
	}
	g.receive(append(odd, `"good"`)...)
	g.await("an end or a retry", func() bool { return g.buffer.Len() == 0 || g.Status().Retries > 0 })
	if s := g.Status(); s.Retries > 0 || s.Written+s.DeadLetters != uint64(len(odd))+1 || s.DeadLetters < 12 {
		t.Errorf("%+v, %+v", s, g.mon.Problems())
	}
}

func TestAPayloadTooLargeForASeriesCostsItsNeighboursNothing(t *testing.T) {
	t.Parallel()
	g := newSeriesGateway(t)
	g.start()
	g.receive("first")
	g.awaitEmpty()
	// Past the lease's bound, so that it has neighbours in its batch.
	batch := []ingest.Message{g.message("sensors/a", "before"), g.message("sensors/a", strings.Repeat("x", 9<<20)), g.message("sensors/a", "after")}
	rig.Check(t, g.store(t.Context(), batch, firstAttempt))
	g.want("events", "first", "before", "after")
	if n := len(g.letters()); n != 1 {
		t.Errorf("%d dead letters", n)
	}
}

func TestAPayloadThatAnIndexOfASeriesCannotTakeCostsItsNeighboursNothing(t *testing.T) {
	t.Parallel()
	g := newSeriesGateway(t)
	g.Sinks[0].PayloadFormat = "json"
	g.command(`{"create": "events", "timeseries": {"timeField": "timestamp", "metaField": "meta"}}`)
	g.command(`{"createIndexes": "events", "indexes": [{"name": "v", "key": {"payload.v": 1}}, {"name": "at", "key": {"payload.at": "2dsphere"}}]}`)
	g.start()
	for _, odd := range []string{`{"v":[1,2]}`, `[{"v":1}]`, `{"at":[500,0]}`, `{"at":"here"}`, `{"at":{"type":"LineString","coordinates":[[0,0],[1,1]]}}`} {
		g.receive(`{"v":1,"at":[1,1]}`, odd, `{"v":2,"at":[2,2]}`)
		g.await("an end or a retry", func() bool { return g.buffer.Len() == 0 || g.Status().Retries > 0 })
	}
	if s := g.Status(); s.Retries > 0 || s.DeadLetters != 5 || len(g.find("events")) != 10 {
		t.Errorf("%+v, %+v", s, g.mon.Problems())
	}
}
