package suite

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/tidwall/gjson"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/spillway-edge/spillway/bench/ledger"
	"github.com/spillway-edge/spillway/bench/rig"
)

// readings are a ledger's readings, brought to a workload's size.
type readings struct {
	*ledger.Ledger
	size int
	qos  byte
}

func newReadings(w workload, prefix string) *readings {
	return &readings{ledger.New(ledger.Options{Seed: 1, Prefix: prefix, Topics: w.topics}), w.size, w.qos()}
}

// next issues a message that must be stored.
func (r *readings) next() rig.Message {
	reading := r.Next()
	r.Must(reading.Seq, reading.Seq+1)
	return rig.Message{Topic: reading.Topic, Payload: r.payload(reading), QoS: r.qos}
}

const (
	sampleFormat = `{"t":%d,"v":%d.%03d,"q":"good"},`
	sampleSize   = len(`{"t":100000,"v":10.000,"q":"good"},`)
	sampleCount  = 100_000
)

// samples fill large payloads with numbers and objects, as devices do. One long
// string would flatter the JSON conversion.
var samples = sync.OnceValue(func() (all []byte) {
	random := rand.New(rand.NewPCG(1, 1))
	for i := range sampleCount {
		all = fmt.Appendf(all, sampleFormat, sampleCount+i, 10+random.IntN(90), random.IntN(1000))
	}
	return all
})

// payload cuts a reading short, or adds samples to it.
func (r *readings) payload(reading ledger.Reading) []byte {
	whole := reading.Payload
	switch {
	case r.size == 0:
		return whole
	case r.size <= len(whole):
		return whole[:r.size]
	}
	n := max(1, (r.size-len(whole))/sampleSize)
	from := reading.Seq % (sampleCount / n) * n * sampleSize
	return bytes.Join([][]byte{whole[:len(whole)-1], []byte(`,"samples":[`), samples()[from : from+n*sampleSize-1], []byte("]}")}, nil)
}

// send publishes n readings and waits until the broker has them.
func (t *trial) send(b *rig.Broker, r *readings, n, perSecond int) {
	c := b.Client()
	defer c.Close()
	rig.Check(t, r.publish(context.Background(), c, n, perSecond))
}

func (r *readings) publish(ctx context.Context, c *rig.Client, n, perSecond int) error {
	if err := pace(ctx, n, perSecond, func() error { return c.Publish(r.next()) }, c.Flush); err != nil {
		return err
	}
	return c.Sync()
}

// flatOut is the rate of a sender that never waits.
const flatOut = 0

// pace calls send n times or until ctx ends, evenly, and flush before each pause.
func pace(ctx context.Context, n, perSecond int, send, flush func() error) error {
	start := time.Now()
	for i := 0; i < n && ctx.Err() == nil; i++ {
		if perSecond != flatOut {
			if due := start.Add(time.Duration(i) * time.Second / time.Duration(perSecond)); time.Now().Before(due) {
				if err := flush(); err != nil {
					return err
				}
				time.Sleep(max(time.Until(due), time.Millisecond)) // shorter sleeps would cost more than the subject
			}
		}
		if err := send(); err != nil {
			return err
		}
	}
	return flush()
}

// audit reads the collections of some sinks and judges them against the ledger.
func (t *trial) audit(r *readings, from, to int) ledger.Report {
	ctx := context.Background()
	audit := r.Audit()
	for sink := from; sink < to; sink++ {
		cursor, err := t.db.Collection(collection(sink)).Find(ctx, bson.D{})
		rig.Check(t, err)
		for cursor.Next(ctx) {
			topic, ok := cursor.Current.Lookup("topic").StringValueOK()
			if !ok { // Telegraf's place for it
				topic, _ = cursor.Current.Lookup("tags", "topic").StringValueOK()
			}
			audit.Found(topic, r.original(cursor.Current.Lookup("payload")))
		}
		rig.Check(t, cursor.Err())
	}
	return audit.Report()
}

// verify fails the run unless every reading is stored once, intact. No write may be
// under way, for MongoDB counts a document a moment before it shows it.
func (t *trial) verify(r *readings, from, to int) {
	if found := t.audit(r, from, to); !found.Exact() {
		t.Fatalf("the documents disagree with the ledger: %v", found)
	}
}

// original returns the ledger's payload for a stored one that is as published, else nil.
func (r *readings) original(stored bson.RawValue) []byte {
	if text, ok := stored.StringValueOK(); ok {
		if seq, ok := ledger.Seq([]byte(text)); ok {
			if reading := r.Reading(seq); text == string(r.payload(reading)) {
				return reading.Payload
			}
		}
	} else if doc, ok := stored.DocumentOK(); ok {
		if seq, ok := doc.Lookup("seq").AsInt64OK(); ok && seq >= 0 {
			if reading := r.Reading(int(seq)); sameJSON(gjson.ParseBytes(r.payload(reading)), stored) {
				return reading.Payload
			}
		}
	}
	return nil
}

// sameJSON compares the objects, arrays, strings and numbers that readings consist of.
func sameJSON(want gjson.Result, got bson.RawValue) bool {
	switch {
	case want.Type == gjson.String:
		text, ok := got.StringValueOK()
		return ok && text == want.Str
	case want.Type == gjson.Number:
		number, ok := got.AsFloat64OK()
		return ok && number == want.Num
	case want.IsObject() && got.Type != bson.TypeEmbeddedDocument, want.IsArray() && got.Type != bson.TypeArray:
		return false
	}
	rest, err := bson.Raw(got.Value).Elements()
	same := err == nil
	want.ForEach(func(key, value gjson.Result) bool {
		if same = len(rest) > 0 && rest[0].Key() == key.String() && sameJSON(value, rest[0].Value()); same {
			rest = rest[1:]
		}
		return same
	})
	return same && len(rest) == 0
}

func (t *trial) createCollections(sinks int) {
	for sink := range sinks {
		rig.Check(t, t.db.CreateCollection(context.Background(), collection(sink)))
	}
}

// stored counts the documents of the first sinks. It reads a counter, not the documents.
func (t *trial) stored(sinks int) (total int) {
	for sink := range sinks {
		n, err := t.db.Collection(collection(sink)).EstimatedDocumentCount(context.Background())
		rig.Check(t, err)
		total += int(n)
	}
	return total
}

// awaitStored waits until the first sinks have want documents, or no more come. It
// returns how many there are and when the last came. It looks seldom while the end
// is far, so that looking costs the servers next to nothing.
func (t *trial) awaitStored(sinks, want int) (have int, last time.Time) {
	patience := rig.Patience
	start, before := time.Now(), t.stored(sinks)
	for have, last = before, start; have < want && time.Since(last) < patience; {
		pause := time.Since(start) / 4
		if have > before {
			pause = time.Duration(float64(time.Since(start)) * float64(want-have) / float64(have-before) / 3)
		}
		time.Sleep(min(max(pause, 2*time.Millisecond), 200*time.Millisecond))
		if now := t.stored(sinks); now > have {
			if have, last = now, time.Now(); t.subject.program != "" {
				patience = 5 * time.Second // once a peer has begun, silence means that it lost the rest
			}
		}
	}
	return have, last
}
