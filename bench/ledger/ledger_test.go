package ledger

import (
	"bytes"
	"encoding/json"
	"reflect"
	"testing"
)

func TestAuditNamesEveryKindOfFault(t *testing.T) {
	l := New(Options{Seed: 1})
	var r [7]Reading
	for i := range r {
		r[i] = l.Next()
	}
	l.Must(0, 5)
	l.MustNot(5, 6)

	a := l.Audit()
	for _, found := range []Reading{r[0], r[1], r[1], r[5], l.Next()} {
		a.Found(found.Topic, found.Payload)
	}
	a.Found(r[2].Topic, bytes.Replace(r[2].Payload, []byte("ok"), []byte("ko"), 1))
	a.Found("elsewhere", r[3].Payload)
	a.Found(r[0].Topic, []byte("noise"))

	want := Report{Must: 5, Stored: 3, Lost: []int{2, 3, 4}, Duplicated: []int{1}, Altered: []int{2, 3}, Forbidden: []int{5}, Invented: 2}
	if got := a.Report(); !reflect.DeepEqual(got, want) || got.Sound() {
		t.Errorf("got %v\nwant %v", got, want)
	}
}

func TestReadingsAreJSONOfTheGivenSize(t *testing.T) {
	for _, size := range []int{200, 4096} {
		if p := New(Options{Size: size}).Next().Payload; len(p) != size || !json.Valid(p) {
			t.Errorf("size %d: %d bytes: %s", size, len(p), p)
		}
	}
	if p := New(Options{}).reading(150_000).Payload; len(p) < 105 || len(p) > 115 || !json.Valid(p) {
		t.Errorf("unpadded: %d bytes: %s", len(p), p)
	}
}
