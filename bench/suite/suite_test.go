package suite

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/spillway-edge/spillway/bench/report"
	"github.com/spillway-edge/spillway/bench/rig"
)

// TestSmoke runs a case of each kind that needs no root and no peer. It judges no speed.
func TestSmoke(t *testing.T) {
	o := Options{
		Names:    []string{"drain", "json-2KB", "with-map", "sse-fanout", "rest", "backlog-busy", "wal-export", "gateways-3"},
		Subjects: []string{"durable", "direct-insert", "shared"},
		Runs:     1, Scale: 0.005, Binary: rig.Build(t), Out: t.TempDir(), Progress: io.Discard,
	}
	var r report.Report
	rig.Main(func(s *rig.Scope) { Run(s, o, &r) })
	if want := len(o.Names) + 1; len(r.Rows) != want { // drain has two subjects
		t.Errorf("%d rows, want %d", len(r.Rows), want)
	}
	for _, row := range r.Rows {
		if len(row.Errors) > 0 || len(row.Series) == 0 || row.Series[0].Median <= 0 {
			t.Errorf("%s, %s has no figure: %v", row.Case, row.Subject, row.Errors)
		}
	}
	for _, name := range []string{"results.md", "results.json", "results.svg"} {
		if text, err := os.ReadFile(filepath.Join(o.Out, name)); err != nil || !strings.Contains(string(text), "json-2KB") {
			t.Errorf("%s lacks a case: %v", name, err)
		}
	}
}

func TestGoalsNameRealCases(t *testing.T) {
	names := map[string]bool{}
	for _, s := range suites() {
		pairs := map[[2]string]bool{}
		for _, c := range append(s.cases, benchCase{name: s.name}) {
			if names[c.name] {
				t.Errorf("two cases or suites are called %s", c.name)
			}
			names[c.name] = true
			for _, sub := range slices.Concat(c.subjects, c.guests) {
				pairs[[2]string{c.name, sub.name}] = true
			}
		}
		for _, g := range s.goals {
			if !pairs[[2]string{g.Case, g.Subject}] {
				t.Errorf("%v would never be judged", g)
			}
		}
	}
}

func TestAMisspeltNameIsRefused(t *testing.T) {
	for _, o := range []Options{{Names: []string{"drain", "drian"}}, {Names: []string{"drain"}, Subjects: []string{"nginx"}}} {
		if _, _, err := plan(o); err == nil {
			t.Errorf("%v with %v was accepted", o.Names, o.Subjects)
		}
	}
}

func TestTheAuditSeesAChangedPayload(t *testing.T) {
	for _, size := range []int{0, 16, 2048} {
		r := newReadings(workload{size: size}, "")
		sent := string(r.next().Payload)
		if size > 0 && (len(sent) > size+sampleSize || len(sent) < size-sampleSize) {
			t.Errorf("size %d gives %d bytes", size, len(sent))
		}
		changed := strings.Replace(sent, `"ts"`, `"tz"`, 1)
		for payload, want := range map[string]bool{sent: true, changed: false, sent[:len(sent)-1]: false} {
			kind, value, err := bson.MarshalValue(payload)
			rig.Check(t, err)
			if got := r.original(bson.RawValue{Type: kind, Value: value}) != nil; got != want {
				t.Errorf("%s as text: intact is %t", payload, got)
			}
		}
	}

	r := newReadings(workload{size: 200}, "")
	sent := string(r.next().Payload)
	for payload, want := range map[string]bool{
		sent:                                    true,
		strings.Replace(sent, "good", "bad", 1): false,
		strings.Replace(sent, `"v":`, `"v":1`, 1):    false,
		strings.Replace(sent, `"rpm"`, `"rps"`, 1):   false,
		strings.Replace(sent, "]}", `,{"t":1}]}`, 1): false,
	} {
		var doc bson.Raw
		rig.Check(t, bson.UnmarshalExtJSON([]byte(payload), false, &doc))
		if got := r.original(bson.RawValue{Type: bson.TypeEmbeddedDocument, Value: doc}) != nil; got != want {
			t.Errorf("%s as a document: intact is %t", payload, got)
		}
	}
}
