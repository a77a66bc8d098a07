package broker

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"reflect"
	"runtime"
	"testing"
	"testing/iotest"

	v5 "github.com/eclipse/paho.golang/packets"
	v3 "github.com/eclipse/paho.mqtt.golang/packets"
	"pgregory.net/rapid"

	"github.com/spillway-edge/spillway/ingest"
)

// What paho encodes comes out of the reader and the inbox unchanged, however the
// stream is cut and grouped.
func TestPublishesSurviveFraming(t *testing.T) {
	const limit = 2 * ownBodyBytes
	rapid.Check(t, func(t *rapid.T) {
		five := rapid.Bool().Draw(t, "mqtt5")
		var stream []byte
		var want []ingest.Message
		for i := range rapid.IntRange(1, 8).Draw(t, "count") {
			size := rapid.OneOf(rapid.IntRange(0, 200), rapid.IntRange(ownBodyBytes-8, ownBodyBytes), rapid.IntRange(limit-1, limit+1)).Draw(t, "size")
			m := ingest.Message{
				Topic: rapid.StringMatching(`[a/é]{1,5}`).Draw(t, "topic"), Payload: bytes.Repeat([]byte{byte(i)}, size),
				QoS: rapid.ByteRange(0, 2).Draw(t, "qos"), Retain: rapid.Bool().Draw(t, "retain"),
			}
			props := &v5.Properties{}
			if five && size < limit-1 && rapid.Bool().Draw(t, "properties") {
				props = &v5.Properties{ContentType: "a/b", User: []v5.User{{Key: "k", Value: "1"}, {Key: "k", Value: "2"}}, MessageExpiry: new(uint32(0))}
				m.MQTT5 = &ingest.Properties{
					ContentType: "a/b", UserProperties: []ingest.UserProperty{{Name: "k", Value: "1"}, {Name: "k", Value: "2"}}, MessageExpiryInterval: new(uint32(0)),
				}
			}
			if five {
				stream = append(stream, encode5(&v5.Publish{Topic: m.Topic, Payload: m.Payload, QoS: m.QoS, Retain: m.Retain, PacketID: 7, Properties: props})...)
			} else {
				header := v3.FixedHeader{MessageType: v3.Publish, Qos: m.QoS, Retain: m.Retain}
				stream = append(stream, encode311(&v3.PublishPacket{FixedHeader: header, TopicName: m.Topic, Payload: m.Payload, MessageID: 7})...)
			}
			if size > limit {
				m.Payload, m.Oversize = nil, uint32(size)
			}
			want = append(want, m)
		}

		reader := packetReader{in: bufio.NewReader(iotest.HalfReader(bytes.NewReader(stream))), hasProperties: five, maxMessage: limit}
		in := newInbox()
		var got []ingest.Message
		for i := range want {
			p, err := reader.next()
			if err != nil {
				t.Fatal(err)
			}
			if in.put(p); i == len(want)-1 || rapid.Bool().Draw(t, "take") {
				for _, p := range in.take() {
					m, _ := p.message()
					got = append(got, m)
				}
			}
		}
		for i, m := range got {
			if !bytes.Equal(m.Payload, want[i].Payload) {
				t.Fatalf("the payload of message %d changed", i)
			}
			if m.Payload, want[i].Payload = nil, nil; !reflect.DeepEqual(m, want[i]) {
				t.Fatalf("got %+v, want %+v", m, want[i])
			}
		}
		if _, err := reader.next(); len(got) != len(want) || !errors.Is(err, io.EOF) {
			t.Fatalf("%d of %d messages, then %v", len(got), len(want), err)
		}
	})
}

func TestAClaimedLengthIsNotAllocated(t *testing.T) {
	for _, kind := range []byte{publish, suback} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		reader := packetReader{in: bufio.NewReader(bytes.NewReader([]byte{kind << 4, 255, 255, 255, 127, 0, 1, 'a'})), maxMessage: 1 << 20}
		_, err := reader.next()
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; err == nil || used > 1<<20 {
			t.Errorf("type %d: allocated %d bytes, error %v", kind, used, err)
		}
	}
}

func FuzzPacketReader(f *testing.F) {
	f.Add(encode5(&v5.Publish{Topic: "a", QoS: 1, Payload: []byte("x"), Properties: &v5.Properties{ContentType: "t"}}), true)
	f.Add([]byte{0x30, 4, 0, 1, 'a', 'x', 0xD0, 0, 0x20, 2, 0, 5}, false)
	f.Fuzz(func(t *testing.T, stream []byte, five bool) {
		reader := packetReader{in: bufio.NewReader(bytes.NewReader(stream)), hasProperties: five, maxMessage: 64}
		for {
			p, err := reader.next()
			if err != nil {
				return
			}
			if p.kind != publish {
				_, _ = mqtt5{}.connack(p.body)
				_, _ = mqtt311{}.connack(p.body)
			} else if m, _ := p.message(); len(m.Payload) > 64 || m.QoS > 2 {
				t.Fatalf("read %+v", m)
			}
		}
	})
}
