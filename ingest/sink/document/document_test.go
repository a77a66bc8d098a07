package document_test

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/spillway-edge/spillway/bench/ledger"
	"github.com/spillway-edge/spillway/ingest"
	"github.com/spillway-edge/spillway/ingest/sink/document"
)

var update = flag.Bool("update", false, "rewrite the fixtures")

var received = time.Date(2027, 1, 2, 3, 4, 5, 678_901_234, time.UTC)

func message(payload string) *ingest.Message {
	return &ingest.Message{
		ID: ingest.ID{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}, Topic: "sensors/line1/press", Payload: []byte(payload), ReceivedAt: received.UnixNano(), QoS: 1,
	}
}

// everything is a message with every field set.
func everything() *ingest.Message {
	m := message("\x00\xff")
	m.Retain, m.ClockUnset, m.FirstFor, m.QoS = true, true, []string{"sensors/#"}, 2
	m.MQTT5 = &ingest.Properties{
		UserProperties: []ingest.UserProperty{{Name: "a", Value: "1"}, {Name: "a", Value: "2"}},
		ContentType:    "application/cbor", CorrelationData: []byte{0xfe}, ResponseTopic: "reply",
		PayloadFormatIndicator: new(byte(0)), MessageExpiryInterval: new(uint32(4_000_000_000)),
	}
	return m
}

func encode(l document.Layout, m *ingest.Message) (bson.Raw, document.Fallbacks) {
	return new(document.Encoder).Append(nil, &l, m)
}

// A change to an _id or a field would split the data of a fleet that runs two versions.
func TestStoredFormats(t *testing.T) {
	const reading = `{"head":{"id":7},"ts":1800000000,"value":21.5}`
	id := document.NewPath("head.id")
	var got bytes.Buffer
	add := func(name string, l document.Layout, m *ingest.Message) {
		doc, _ := encode(l, m)
		fmt.Fprintf(&got, "%s\n%s\n\n", name, doc)
	}
	add("auto", document.Layout{}, message(reading))
	add("every field", document.Layout{}, everything())
	add("topic-timestamp-hash", document.Layout{IDStrategy: document.TopicTimestampHash}, message(reading))
	add("content-hash", document.Layout{IDStrategy: document.ContentHash}, message(reading))
	add("payload-field", document.Layout{IDStrategy: document.PayloadField, IDField: id}, message(reading))
	add("every key", document.Layout{
		IDStrategy: document.PayloadField, IDField: id, IDIncludesTopic: true, JSON: true, Timestamp: true, TimeField: document.NewPath("ts"),
		TopicFields: []string{"_", "line", "machine", "absent"}, GatewayField: "gateway", Gateway: "hall-2",
	}, message(reading))

	letter := new(document.Encoder).NewLetter(everything(), document.Auto, "iot", "events", "why")
	letter.At = received
	fmt.Fprintf(&got, "dead letter\n%s\n\ndead-letters.jsonl\n%s", bson.Raw(letter.AppendBSON(nil)), letter.AppendLine(nil))

	const fixture = "testdata/formats-v1.txt"
	if *update {
		if err := os.WriteFile(fixture, got.Bytes(), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if want, err := os.ReadFile(fixture); err != nil || !bytes.Equal(got.Bytes(), want) {
		t.Errorf("%v; the formats are now:\n%s", err, &got)
	}
}

func TestPayloadID(t *testing.T) {
	const unusable = ""
	layout := document.Layout{IDStrategy: document.PayloadField, IDField: document.NewPath("id")}
	for payload, want := range map[string]string{
		`{"id":"a\u0041"}`:                `"aA"`,
		`{"id":"$where"}`:                 `"$where"`,
		`{"id":7}`:                        `{"$numberInt":"7"}`,
		`{"id":7.0}`:                      `{"$numberInt":"7"}`,
		`{"id":7.5}`:                      `{"$numberDouble":"7.5"}`,
		`{"id":9223372036854775807}`:      `{"$numberLong":"9223372036854775807"}`,
		`{"id":18446744073709551615}`:     `{"$numberDecimal":"18446744073709551615"}`,
		`{"x":{"id":1},"v":1e400,"id":2}`: `{"$numberInt":"2"}`,
		`{"id":{"$gt":""}}`:               unusable,
		`{"id":[1]}`:                      unusable,
		`{"id":null}`:                     unusable,
		`{"id":true}`:                     unusable,
		`{"id":""}`:                       unusable,
		`{"id":"\ud800"}`:                 unusable,
		`{"id":1e400}`:                    unusable,
		`{"id":12`:                        unusable,
		"{\"id\":\"\xff\"}":               unusable,
		`21.5`:                            unusable,
		``:                                unusable,
		strings.Repeat("[", 15<<20):       unusable,
	} {
		doc, fallbacks := encode(layout, message(payload))
		if fallbacks.NoID != (want == unusable) {
			t.Errorf("%.40q: NoID is %t", payload, fallbacks.NoID)
		}
		if want == unusable {
			want = `{"$oid":"0102030405060708090a0b0c"}`
		}
		if got := doc.Lookup("_id").String(); got != want {
			t.Errorf("%.40q has the _id %s, want %s", payload, got, want)
		}
	}
}

func TestAPathHasNoSyntaxButDots(t *testing.T) {
	for _, key := range []string{"*", "#", "@this", "a|b", "a?", `a\b`, "[0]", "!x", "é"} {
		layout := document.Layout{IDStrategy: document.PayloadField, IDField: document.NewPath("h." + key)}
		doc, _ := encode(layout, message(fmt.Sprintf(`{"h":{"a":{"b":1},"ab":1,%q:"right"}}`, key)))
		if got := doc.Lookup("_id").String(); got != `"right"` {
			t.Errorf("%s leads to %s", key, got)
		}
	}
}

func TestTimestamp(t *testing.T) {
	const millis, unusable = 1_800_000_000_123, -1
	layout := document.Layout{Timestamp: true, TimeField: document.NewPath("ts")}
	for value, want := range map[string]int64{
		`"2027-01-15T09:00:00.123456+01:00"`: millis,
		`"2027-01-15 08:00:00.123456+00:00"`: millis,
		`"2027-01-15t08:00:00.123z"`:         millis,
		`"2027-01-15 08:00:00"`:              unusable,
		`1800000000`:                         millis - 123,
		`1800000000.123`:                     millis,
		`1.800000000123e9`:                   millis,
		`1800000000123`:                      millis,
		`"1800000000123"`:                    millis,
		`1800000000123999`:                   millis,
		`1800000000123999999`:                millis,
		`"2027-01-15T08:00:00"`:              unusable,
		`"NaN"`:                              unusable,
		`-5`:                                 unusable,
		`1e30`:                               unusable,
		`{"$date":1}`:                        unusable,
	} {
		doc, fallbacks := encode(layout, message(`{"ts":`+value+`}`))
		if fallbacks.NoTime != (want == unusable) {
			t.Errorf("%s: NoTime is %t", value, fallbacks.NoTime)
		}
		if want == unusable {
			want = received.UnixMilli()
		}
		if got := doc.Lookup("timestamp").DateTime(); got != want {
			t.Errorf("%s gives %d, want %d", value, got, want)
		}
	}
}

func TestJSONThatOutgrowsADocumentIsStoredRaw(t *testing.T) {
	encodePadded := func(pad int) (bson.Raw, document.Fallbacks) {
		return encode(document.Layout{JSON: true}, message(`["`+strings.Repeat("x", pad)+`"`+strings.Repeat(",0", 1000)+"]"))
	}
	smallest, _ := encodePadded(0)
	for over, want := range map[int]bson.Type{0: bson.TypeArray, 1: bson.TypeString, 1000: bson.TypeString} {
		doc, fallbacks := encodePadded(document.MaxBytes - len(smallest) + over)
		if got := doc.Lookup("payload").Type; got != want || fallbacks.Raw != (over > 0) || len(doc) > document.MaxBytes {
			t.Errorf("%d bytes over give %v in a document of %d; Raw is %t", over, got, len(doc), fallbacks.Raw)
		}
	}
}

func TestALetterKeepsItsMessage(t *testing.T) {
	stub := message("")
	stub.Oversize = 20 << 20
	for _, m := range []*ingest.Message{everything(), message("text"), stub} {
		letter := new(document.Encoder).NewLetter(m, document.Auto, "iot", "events", strings.Repeat("€", 1<<20))
		doc := letter.AppendBSON(nil)
		read, err := document.ParseLetter("iot", doc)
		if err != nil || !reflect.DeepEqual(read.Message, *m) || read.Reason != letter.Reason || len(doc) > 2000 {
			t.Errorf("%v: %d bytes of BSON give\n%+v, want\n%+v", err, len(doc), read.Message, *m)
		}
		if line, err := ingest.ParseLine(letter.AppendLine(nil)); err != nil || !reflect.DeepEqual(line, *m) {
			t.Errorf("%v: the line gives\n%+v, want\n%+v", err, line, *m)
		}
	}
}

var layouts = map[string]document.Layout{
	"raw":           {},
	"json":          {JSON: true},
	"payload-field": {IDStrategy: document.PayloadField, IDField: document.NewPath("seq")},
	"content-hash":  {IDStrategy: document.ContentHash},
	"every-key": {
		JSON: true, Timestamp: true, TimeField: document.NewPath("ts"), TopicFields: []string{"_", "line", "machine"}, GatewayField: "gateway",
	},
}

// readings is a JSON payload of about size bytes, as dense as a single reading is.
func readings(size int) *ingest.Message {
	l := ledger.New(ledger.Options{})
	payload := l.Next().Payload
	if size > 2*len(payload) {
		for payload = append(payload[:len(payload)-1], `,"more":[`...); len(payload) < size; {
			payload = append(append(payload, l.Next().Payload...), ',')
		}
		payload = append(payload[:len(payload)-1], "]}"...)
	}
	return message(string(payload))
}

func TestEncodingDoesNotAllocate(t *testing.T) {
	for name, layout := range layouts {
		var e document.Encoder
		m, dst := readings(100), make([]byte, 0, 1000)
		if n := testing.AllocsPerRun(10, func() { e.Append(dst, &layout, m) }); n > 0 {
			t.Errorf("%s: %v allocations", name, n)
		}
	}
}

func BenchmarkEncode(b *testing.B) {
	for name, layout := range layouts {
		for _, size := range []int{100, 2 << 10, 100 << 10} {
			b.Run(fmt.Sprintf("%s/%dB", name, size), func(b *testing.B) {
				var e document.Encoder
				var dst []byte
				m := readings(size)
				b.SetBytes(int64(len(m.Payload)))
				for b.Loop() {
					dst, _ = e.Append(dst[:0], &layout, m)
				}
			})
		}
	}
}
