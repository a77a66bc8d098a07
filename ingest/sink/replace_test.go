package sink

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/spillway-edge/spillway/ingest/sink/document"
)

func newConvergingGateway(t *testing.T) *gateway {
	g := newGateway(t)
	g.IDStrategy = document.PayloadField
	return g
}

func version(id int, v string) string { return fmt.Sprintf(`{"messageId":%d,"v":%q}`, id, v) }

// Batches of every mix of new, repeated and refused ids, some of them retried, against a map.
func TestTheLastAcceptedMessageOfEachIDStays(t *testing.T) {
	t.Parallel()
	g := newConvergingGateway(t)
	g.refuseBad("events")
	g.start()
	random, model := rand.New(rand.NewPCG(1, 2)), map[int]string{}
	for round := range 24 {
		var batch []string
		for i := range 1 + random.IntN(30) {
			id := random.IntN([]int{3, 20, 1000}[round/2%3])
			if random.IntN(5) == 0 {
				batch = append(batch, version(id, fmt.Sprint("bad", round, i)))
			} else {
				model[id] = version(id, fmt.Sprint(round, i))
				batch = append(batch, model[id])
			}
		}
		if round%5 == 0 {
			g.failCommand(`"failCommands": ["insert", "update"], "writeConcernError": {"code": 64, "errmsg": "timed out"}`, func() {
				g.receive(batch...)
				g.awaitEmpty()
			})
		} else {
			g.receive(batch...)
		}
		g.want("events", slices.Collect(maps.Values(model))...)
	}
	if s := g.Status(); s.Retries != 5 || s.DeadLetters == 0 {
		t.Errorf("%+v", s)
	}
}

func TestAnAbandonedWriteCannotUndoALaterOne(t *testing.T) {
	t.Parallel()
	g := newConvergingGateway(t)
	g.start()
	g.receive(version(1, "first"))
	g.awaitEmpty()
	g.failCommand(`"failCommands": ["update"], "blockConnection": true, "blockTimeMS": 2500`, func() {
		g.receive(version(1, "second"))
		g.await("the update", g.writing)
	})
	g.proxy.Cut()
	g.receive(version(1, "third"))
	g.awaitEmpty()
	g.await("the abandoned update to end", func() bool { return !g.writing() })
	g.want("events", version(1, "third"))
}

func TestIDsStayApart(t *testing.T) {
	t.Parallel()
	g := newConvergingGateway(t)
	g.IDIncludesTopic = true
	g.start()
	apart := []string{
		`{"messageId":9007199254740992}`, `{"messageId":9007199254740993}`, `{"messageId":"9007199254740993"}`,
		`{"messageId":18446744073709551614}`, `{"messageId":18446744073709551615}`,
		`{"messageId":"$topic"}`, `{"messageId":{"$gt":""}}`, `no id`,
	}
	g.receive(apart...)
	g.put(g.message("sensors/b", apart[0]))
	g.awaitEmpty()
	g.receive(apart...)
	g.want("events", slices.Concat(apart, apart[:1], apart[6:])...)
	if s := g.Status(); s.WithoutID != 4 || s.Duplicates != 6 || !strings.Contains(g.problem("id-field-missing"), "sensors/#") {
		t.Errorf("%+v, %+v", s, g.mon.Problems())
	}
}

func TestOddKeysAreStoredAsTheyAre(t *testing.T) {
	t.Parallel()
	odd := []string{
		`"a.b": "x","$set": {"$gt": "$topic"},"$date": "x","_id": ["x"]`,
		`"$ref": "x"`, `"$id": "x","$db": "x"`, `"in": [{"$ref": true,"$id": null}]`, `"in": {"$db": "x"}`,
	}
	for _, kind := range []string{"insert", "replace", "series"} {
		g := newGateway(t)
		g.Sinks[0].PayloadFormat, g.Sinks[0].Timeseries = "json", kind == "series"
		if kind == "replace" {
			g.IDStrategy = document.PayloadField
		}
		g.start()
		var sent, got []string
		for i, keys := range odd {
			if kind == "replace" {
				g.receive(fmt.Sprintf(`{"messageId": "%d"}`, i))
				g.awaitEmpty()
			}
			sent = append(sent, fmt.Sprintf(`{%s,"messageId": "%d"}`, keys, i))
		}
		g.receive(sent...)
		g.awaitEmpty()
		for _, doc := range g.find("events") {
			got = append(got, doc.Lookup("payload").String())
		}
		if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(sent))) {
			t.Errorf("%s stores\n%s\nof\n%s\ndead letters: %v", kind, strings.Join(got, "\n"), strings.Join(sent, "\n"), g.find("mqtt-dead-letter"))
		}
	}
}

func TestAfterARepeatTheNextIsFoundWithoutAConflict(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	g.IDStrategy = document.ContentHash
	g.start()
	payloads := numbered(0, 10)
	g.receive(append(payloads, payloads[0])...)
	g.awaitEmpty()
	// An insert would now be refused for the document's content, before any conflict.
	g.command(`{"collMod": "events", "validator": {"payload": "new"}}`)
	g.receive(append(payloads, "new")...)
	g.want("events", append(payloads, "new")...)
	if s := g.Status(); s.Duplicates != 11 || s.DeadLetters != 0 {
		t.Errorf("%+v", s)
	}
}
