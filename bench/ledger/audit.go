package ledger

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

// Report is the outcome of an audit. The slices hold sequence numbers.
type Report struct {
	Must       int   // readings that had to be stored
	Stored     int   // readings found intact, each counted once
	Lost       []int // had to be stored and is not there intact
	Duplicated []int // once for each copy after the first
	Altered    []int // a document with this number, but another topic or payload
	Forbidden  []int // stored, though it had to be absent
	Invented   int   // documents that are no reading that was issued
}

// Sound reports whether nothing is lost, altered, forbidden or invented. It allows
// duplicates, as QoS 1 does.
func (r Report) Sound() bool {
	return len(r.Lost)+len(r.Altered)+len(r.Forbidden)+r.Invented == 0
}

// Exact is Sound, with no duplicates either.
func (r Report) Exact() bool { return r.Sound() && len(r.Duplicated) == 0 }

func (r Report) String() string {
	some := func(seqs []int) string {
		if len(seqs) == 0 {
			return "0"
		}
		return fmt.Sprintf("%d (from %v)", len(seqs), seqs[:min(len(seqs), 5)])
	}
	return fmt.Sprintf("%d stored, %d owed; lost %s, duplicated %s, altered %s, forbidden %s, invented %d",
		r.Stored, r.Must, some(r.Lost), some(r.Duplicated), some(r.Altered), some(r.Forbidden), r.Invented)
}

// Audit compares documents with the ledger as it was when the audit began.
type Audit struct {
	ledger   *Ledger
	verdicts []verdict
	seen     []bool
	report   Report
}

// Audit begins an audit. Check does all of it for a collection of the daemon's documents.
func (l *Ledger) Audit() *Audit {
	l.mu.Lock()
	defer l.mu.Unlock()
	return &Audit{ledger: l, verdicts: slices.Clone(l.verdicts), seen: make([]bool, len(l.verdicts))}
}

// Found records one document.
func (a *Audit) Found(topic string, payload []byte) {
	seq, ok := Seq(payload)
	if !ok || seq >= len(a.seen) {
		a.report.Invented++
		return
	}
	switch want := a.ledger.reading(seq); {
	case topic != want.Topic || !bytes.Equal(payload, want.Payload):
		a.report.Altered = append(a.report.Altered, seq)
	case a.seen[seq]:
		a.report.Duplicated = append(a.report.Duplicated, seq)
	default:
		a.seen[seq] = true
		a.report.Stored++
	}
}

// Report judges the documents found.
func (a *Audit) Report() Report {
	r := a.report
	for seq, v := range a.verdicts {
		if v == must {
			r.Must++
		}
		switch {
		case v == must && !a.seen[seq]:
			r.Lost = append(r.Lost, seq)
		case v == mustNot && a.seen[seq]:
			r.Forbidden = append(r.Forbidden, seq)
		}
	}
	return r
}

// Check audits a collection whose documents have the strings topic and payload.
func (l *Ledger) Check(ctx context.Context, collection *mongo.Collection) (Report, error) {
	audit := l.Audit()
	cursor, err := collection.Find(ctx, bson.D{}, options.Find().SetProjection(bson.M{"_id": 0, "topic": 1, "payload": 1}))
	if err != nil {
		return Report{}, err
	}
	defer func() { _ = cursor.Close(ctx) }()
	for cursor.Next(ctx) {
		topic, _ := cursor.Current.Lookup("topic").StringValueOK()
		payload, _ := cursor.Current.Lookup("payload").StringValueOK()
		audit.Found(topic, []byte(payload))
	}
	return audit.Report(), cursor.Err()
}
