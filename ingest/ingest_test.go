package ingest

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestIDsAscendWhateverTheClockDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var source IDSource
		var last ID
		for _, nanos := range rapid.SliceOf(rapid.Int64Range(0, 4e18)).Draw(t, "clock") {
			id := source.Next(time.Unix(0, nanos))
			if bytes.Compare(id[:], last[:]) <= 0 {
				t.Fatalf("%s follows %s", id, last)
			}
			last = id
		}
	})
}

func TestIDStartsWithItsSecond(t *testing.T) {
	var a, b IDSource
	at := time.Unix(0x6b000001, 5e8)
	id := a.Next(at)
	if !strings.HasPrefix(id.String(), "6b0000018000") {
		t.Errorf("id = %s", id)
	}
	if id == b.Next(at) {
		t.Error("two sources gave one id")
	}
}

func TestLineRoundTrips(t *testing.T) {
	text := rapid.Map(rapid.String(), func(s string) []byte { return []byte(s) })
	rapid.Check(t, func(t *rapid.T) {
		m := Message{
			ID:         ID(rapid.SliceOfN(rapid.Byte(), 12, 12).Draw(t, "id")),
			Topic:      rapid.StringMatching(`[^+#\x00]+`).Draw(t, "topic"),
			Payload:    append([]byte{}, rapid.OneOf(text, rapid.SliceOf(rapid.Byte())).Draw(t, "payload")...),
			ReceivedAt: rapid.Int64().Draw(t, "at"),
			QoS:        rapid.ByteRange(0, 2).Draw(t, "qos"),
			Retain:     rapid.Bool().Draw(t, "retain"),
			ClockUnset: rapid.Bool().Draw(t, "clockUnset"),
			Oversize:   rapid.Uint32().Draw(t, "oversize"),
		}
		if rapid.Bool().Draw(t, "extras") {
			m.FirstFor = []string{"a/#"}
			m.MQTT5 = &Properties{
				UserProperties:  []UserProperty{{"k", rapid.String().Draw(t, "value")}, {"k", ""}},
				CorrelationData: []byte{0, 255}, PayloadFormatIndicator: new(byte(0)), MessageExpiryInterval: new(uint32(0)),
			}
		}
		line := append(m.AppendLineFields([]byte("{")), '}')
		got, err := ParseLine(line)
		if err != nil || !reflect.DeepEqual(got, m) || bytes.ContainsAny(line, "\r\n") || !json.Valid(m.AppendJSON(nil)) {
			t.Fatalf("%s reads as %+v, %v", line, got, err)
		}
	})
}

func TestParseLineNamesTheCause(t *testing.T) {
	for line, cause := range map[string]string{
		`{"payload":""}`:                                                 "topic",
		`{"topic":"a/#","payload":""}`:                                   "wildcards",
		`[{"topic":"a","payload":""}]`:                                   "one object on each line",
		`{"topic":"a","payload":{"v":1}}`:                                "write it as a string",
		`{"topic":"a","payload":"","qos":"1"}`:                           "qos cannot be a JSON string",
		`{"topic":"a"}`:                                                  "payload is missing",
		`{"topic":"a","payload":"","qos":3}`:                             "qos",
		`{"topic":"a","payload":"","id":"ff"}`:                           "hexadecimal",
		"{\"topic\":\"a\",\"payload\":\"\xff\"}":                         "UTF-8",
		`{"topic":"a","payload":"!","payloadEncoding":"base64"}`:         "base64",
		`{"topic":"a","payload":"","payloadEncoding":"hex"}`:             "text or base64",
		`{"topic":"a","payload":"","receivedAt":"9000-01-01T00:00:00Z"}`: "outside",
	} {
		if _, err := ParseLine([]byte(line)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: %v, want %q", line, err, cause)
		}
	}
}
