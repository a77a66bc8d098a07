package buffer

import (
	"flag"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/spillway-edge/spillway/ingest"
	"github.com/spillway-edge/spillway/wal"
)

// everything has each field of a message set, alone or with others.
func everything() []ingest.Message {
	id := ingest.ID{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 255}
	const at = 1_800_000_000_123_456_789
	binary := make([]byte, 256)
	for i := range binary {
		binary[i] = byte(i)
	}
	return []ingest.Message{
		{Topic: "plain", Payload: []byte(`{"n":1}`), ID: id, ReceivedAt: at, QoS: 1},
		{Topic: "next/é", Payload: binary, ID: successor(id), ReceivedAt: at + 1, QoS: 2},
		{Topic: "marker", Payload: []byte("\xf5SW\x01 \xf5SW\x00"), ID: ingest.ID{2}, ReceivedAt: at},
		{Topic: "empty", ID: ingest.ID{3}, ReceivedAt: -1, ClockUnset: true},
		{Topic: "retained", Payload: []byte("r"), ID: ingest.ID{4}, ReceivedAt: at, Retain: true, FirstFor: []string{"#", "+"}},
		{Topic: "stub", ID: ingest.ID{5}, ReceivedAt: at, Oversize: 1 << 28},
		{Topic: "properties", Payload: []byte("p"), ID: ingest.ID{6}, ReceivedAt: at, MQTT5: &ingest.Properties{
			UserProperties: []ingest.UserProperty{{Name: "a", Value: "1"}, {Name: "a"}, {}},
			ContentType:    "text/plain", CorrelationData: []byte{0, 255}, ResponseTopic: "reply",
			PayloadFormatIndicator: new(byte(0)), MessageExpiryInterval: new(uint32(1<<32 - 1)),
		}},
	}
}

func wantMessages(t fataler, got, want []ingest.Message) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("the messages are\n%+v, want\n%+v", got, want)
	}
}

func decode(data []byte, count int) (all []ingest.Message, err error) {
	err = readGroups(data, count, func(messages []ingest.Message, _ time.Duration) { all = append(all, messages...) })
	return all, err
}

// A field that is added to Message fails here until everything, and so the format, has it.
func TestEveryFieldRoundTrips(t *testing.T) {
	t.Parallel()
	messages := everything()
	for _, field := range reflect.VisibleFields(reflect.TypeFor[ingest.Message]()) {
		want(t, field.Name+" is covered", slices.ContainsFunc(messages, func(m ingest.Message) bool {
			return !reflect.ValueOf(m).FieldByIndex(field.Index).IsZero()
		}), true)
	}
	for field, value := range reflect.ValueOf(*messages[len(messages)-1].MQTT5).Fields() {
		want(t, field.Name+" is covered", value.IsZero(), false)
	}
	data := appendGroup(appendGroup(nil, messages, time.Hour), messages[1:], 0)
	got, err := decode(data, 2*len(messages)-1)
	check(t, err)
	wantMessages(t, got, append(messages, messages[1:]...))
	for size := range data {
		_, err := decode(data[:size], len(got))
		want(t, "the error of cut data", err, errBadRecord)
	}
}

func TestPacketIDsRoundTrip(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		ids := rapid.SliceOf(rapid.Uint16Min(1)).Draw(t, "ids")
		slices.Sort(ids)
		held := exchanges(slices.Compact(ids)...)
		wantAll(t, "exchanges", readUnreleased(appendUnreleased(nil, held)), held)
	})
}

func FuzzRecords(f *testing.F) {
	for _, m := range everything() {
		f.Add(appendGroup(nil, []ingest.Message{m}, 0), uint16(1))
	}
	f.Add(appendGroup(nil, everything(), time.Hour), uint16(len(everything())))
	f.Fuzz(func(t *testing.T, data []byte, count uint16) {
		want(t, "the ids ascend", slices.IsSortedFunc(readUnreleased(data), func(a, b ingest.Exchange) int { return int(a.ID) - int(b.ID) }), true)
		if messages, err := decode(data, int(count)); err == nil {
			again, err := decode(appendGroup(nil, messages, 0), len(messages))
			check(t, err)
			wantMessages(t, again, messages)
		}
	})
}

var writeFixture = flag.Bool("write-fixture", false, "write the fixture of a new format version")

// fixtureMessages is the backlog of every fixture, which has ids 7, 8, 9 and 500 held.
func fixtureMessages() []ingest.Message {
	messages := everything()[1:]
	for n := range 40 {
		messages = append(messages, ingest.Message{
			Topic: "compressed", Payload: []byte(strings.Repeat("reading ", n+1)), ID: ingest.ID{7, byte(n)}, ReceivedAt: int64(n + 1),
		})
	}
	return messages
}

// Every later release must open every fixture. Never change or remove one.
func TestFixtures(t *testing.T) {
	t.Parallel()
	if *writeFixture {
		s := open(t, durable(t))
		s.putBatch(withIDs(ingest.Batch{Messages: everything()}, 7))
		s.Settle(len(s.Lease(1, 1).Messages))
		s.restart()
		s.putBatch(withIDs(ingest.Batch{Messages: fixtureMessages()[len(everything())-1:]}, 7))
		s.putBatch(withIDs(ingest.Batch{}, 7, 8, 9, 500))
		check(t, s.Close())
		check(t, os.CopyFS(fixtureDir(wal.Version), os.DirFS(s.cfg.logDir()))) // fails if it exists
	}
	for version := 1; version <= wal.Version; version++ {
		cfg := durable(t)
		check(t, os.CopyFS(cfg.logDir(), os.DirFS(fixtureDir(version))))
		s := open(t, cfg)
		want(t, "size", s.Len(), len(fixtureMessages()))
		wantAll(t, "ids", s.Unreleased(), exchanges(7, 8, 9, 500))
		wantMessages(t, s.Lease(100, 1<<20).Messages, fixtureMessages())
		want(t, "problems", len(s.mon.Problems()), 0)
	}
}

func fixtureDir(version int) string { return filepath.Join("testdata", "v"+strconv.Itoa(version)) }
