package e2e

import (
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const (
	lettersPath = "/mqtt/dead-letter"
	refuseBad   = `"validator": {"payload": {"$not": {"$regex": "bad"}}}`
)

type deadLetter struct {
	ID, Collection, Reason, Topic, Payload string
	Size                                   int
	Oversize, PayloadOmitted               bool
}

type letterPage struct {
	Items []deadLetter
	Next  string
}

// letters reads all pages, of two each, and returns the dead letters by topic.
func (g *gateway) letters() map[string]deadLetter {
	g.t.Helper()
	all := map[string]deadLetter{}
	for after, more := "", true; more; more = after != "" {
		page := getJSON[letterPage](g, lettersPath+"?limit=2&after="+after)
		for _, letter := range page.Items {
			if _, seen := all[letter.Topic]; seen || len(page.Items) > 2 {
				g.t.Fatalf("after %q comes %+v", after, page)
			}
			all[letter.Topic] = letter
		}
		after = page.Next
	}
	return all
}

func (g *gateway) wantAnswer(status int, text, method, path string, headers ...string) {
	g.t.Helper()
	if r := g.Do(method, path, headers...); r.Status != status || !strings.Contains(r.Body, text) {
		g.t.Errorf("%s %s: %d %s, want %d with %q", method, path, r.Status, r.Body, status, text)
	}
}

func TestDeadLettersAreListedReplayedAndDeleted(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	g.set(`mqtt-client: {max-message-bytes: 100KB}`)
	g.runCommand(`{"create": "events", ` + refuseBad + `}`)
	g.mongoLink.Down() // so that all are in one batch
	g.start()
	large := "bad" + strings.Repeat("x", 50_000)
	g.publish("sensors/good", "one")
	g.publish("sensors/a", `bad <"a">`)
	g.publish("sensors/b", "bad b")
	g.publish("sensors/large", large)
	g.publish("sensors/oversize", strings.Repeat("x", 200_000))
	g.publish("sensors/good", "two")
	g.AwaitMetric("mqtt_buffer_size", 6)
	g.wantAnswer(http.StatusServiceUnavailable, "MongoDB is away", "GET", lettersPath)
	g.mongoLink.Heal()
	g.wantStored("one", "two")
	g.AwaitMetric("spillway_dead_letters", 4)

	letters := g.letters()
	path := func(name string) string { return lettersPath + "/" + letters["sensors/"+name].ID }
	if a, stub := letters["sensors/a"], letters["sensors/oversize"]; len(letters) != 4 || a.Payload != `bad <"a">` || a.Collection != "events" ||
		!strings.Contains(a.Reason, "validation") || !stub.Oversize || stub.Size < 200_000 || !letters["sensors/large"].PayloadOmitted {
		t.Fatalf("%+v", letters)
	}
	if whole := getJSON[deadLetter](g, path("large")); whole.Payload != large {
		t.Errorf("the payload has %d bytes", len(whole.Payload))
	}
	g.wantAnswer(http.StatusConflict, "validation", "POST", path("a")+"/replay")
	g.wantAnswer(http.StatusConflict, "max-message-bytes", "POST", path("oversize")+"/replay")
	g.wantAnswer(http.StatusBadRequest, "limit", "GET", lettersPath+"?limit=0")
	g.wantAnswer(http.StatusBadRequest, "after", "GET", lettersPath+"?after=x")
	g.wantAnswer(http.StatusNotFound, "no such", "GET", lettersPath+`/{"$gt":""}`)

	g.set(`mqtt-mongo-writer: {mongo-sink: [{topic: "sensors/#", database: $DB, collection: today, topic-fields: _/name}]}`)
	g.restart()
	g.AwaitMetric("spillway_mongo_connected", 1)
	g.wantAnswer(http.StatusOK, "replayed", "POST", path("a")+"/replay")
	g.wantAnswer(http.StatusNotFound, "no such", "POST", path("a")+"/replay")
	g.wantAnswer(http.StatusNoContent, "", "DELETE", path("b"))
	g.wantAnswer(http.StatusNotFound, "no such", "DELETE", path("b"))
	if today := g.documents("today", 1); len(today) != 1 || today[0].Lookup("meta", "name").StringValue() != "a" || len(g.letters()) != 2 {
		t.Errorf("%v, %+v", today, g.letters())
	}
}

func TestDeadLettersAreForAdminsWithinTheirACL(t *testing.T) {
	t.Parallel()
	const reader = "reader-0123456789abcdef0123456789abcdef"
	g := newGateway(t)
	g.set(`users: [{userid: tester, token: %s, roles: [admin, all]}, {userid: reader, token: %s, roles: [all]}, {userid: narrow, token: narrow-%[2]s, roles: [admin]}]`, token, reader)
	g.set(`mqtt-topic-authorizer: {acl: {admin: [sensors/mine], all: ["#"]}}`)
	g.runCommand(`{"create": "events", ` + refuseBad + `}`)
	g.start()
	for _, name := range []string{"mine", "a", "b", "c", "secret"} {
		g.publish("sensors/"+name, "bad")
	}
	g.AwaitMetric("spillway_dead_letters", 5)
	secret := lettersPath + "/" + g.letters()["sensors/secret"].ID

	for _, route := range [][2]string{{"GET", secret}, {"POST", secret + "/replay"}, {"DELETE", secret}, {"GET", lettersPath}} {
		method, path := route[0], route[1]
		g.wantAnswer(http.StatusUnauthorized, "", method, path, "Authorization:")
		g.wantAnswer(http.StatusForbidden, "admin", method, path, "Authorization: Bearer "+reader)
		if path != lettersPath {
			g.wantAnswer(http.StatusForbidden, "Not authorized for topic", method, path, "Authorization: Bearer narrow-"+reader)
		}
		if method != "GET" {
			g.wantAnswer(http.StatusForbidden, "another origin", method, path, "Origin: http://localhost:1", "Sec-Fetch-Site: cross-site")
		}
	}
	if len(g.letters()) != 5 {
		t.Error("a refused request has had an effect")
	}
	g.Token = "narrow-" + reader
	wantEqual(t, "topics listed", slices.Collect(maps.Keys(g.letters())), []string{"sensors/mine"})
}

func TestTheDeadLetterFileComesBackThroughImport(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	g.runCommand(`{"create": "events", ` + refuseBad + `}`)
	g.runCommand(`{"create": "mqtt-dead-letter", ` + refuseBad + `}`)
	g.start()
	g.publish("sensors/a", "bad 1", "good", "bad 2")
	g.wantStored("good")
	g.awaitProblem("dead-letter-file")
	g.Stop()

	g.runCommand(`{"collMod": "events", "validator": {}}`)
	for range 2 { // the ids make the second time harmless
		g.wal("import "+filepath.Join(g.StateDir, "dead-letters.jsonl"), 0, "imported 2")
	}
	g.start()
	g.wantStored("good", "bad 1", "bad 2")
}
