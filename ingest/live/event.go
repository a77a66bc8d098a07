package live

import (
	"bytes"
	"strconv"
	"strings"
	"sync/atomic"
	"unsafe"

	"github.com/spillway-edge/spillway/ingest"
)

// Kind says what an Event tells.
type Kind byte

// The kinds of Event.
const (
	// Message is a message as it arrived.
	Message Kind = iota
	// Replay is the last value of a topic, from the cache.
	Replay
	// Gap says that messages may have been missed.
	Gap
	// Connected says that the broker is back.
	Connected
	// Disconnected says that the broker is away.
	Disconnected
)

// Reason is the cause of a Gap.
type Reason string

// The causes of a Gap.
const (
	// SlowClient means that the listener fell too far behind.
	SlowClient Reason = "slow-client"
	// RateLimit means that the rate limit dropped messages.
	RateLimit Reason = "rate-limit"
	// Resume means that the events after the listener's position are no longer held.
	Resume Reason = "resume"
	// Subscription means that the broker did not deliver the filter for a while.
	Subscription Reason = "subscription"
)

// Event is what a listener receives. Listeners share events and must not change them.
type Event struct {
	// Message is set for the kinds Message and Replay. Its ID and FirstFor are
	// storage's, and a Replay has neither.
	Message ingest.Message
	// Reason is set for a Gap.
	Reason Reason
	Kind   Kind

	shared   bool   // more than one listener will read it
	refs     int32  // feeds that hold it
	offset   int64  // how many bytes all feeds had taken before it
	seq      uint64 // 0 unless it moves the listener's position
	horizon  uint64 // of a Replay: where the live events start
	encoding [2]atomic.Pointer[[]byte]
}

func newGap(seq uint64, reason Reason) *Event { return &Event{Kind: Gap, Reason: reason, seq: seq} }

// newMessage copies m, unless the cache has just kept an unchanging copy.
func newMessage(m *ingest.Message, kept []byte, seq uint64) *Event {
	if kept == nil {
		kept = pack(make([]byte, 0, len(m.Topic)+len(m.Payload)), m)
	}
	e := &Event{Message: *m, seq: seq}
	e.Message.Topic, e.Message.Payload = unpack(kept, len(m.Topic))
	return e
}

// pack appends the topic and the payload, so that one allocation holds both.
func pack(dst []byte, m *ingest.Message) []byte { return append(append(dst, m.Topic...), m.Payload...) }

// unpack splits what pack made. The topic is valid while data does not change.
func unpack(data []byte, topicLen int) (string, []byte) {
	return unsafe.String(unsafe.SliceData(data), topicLen), data[topicLen:len(data):len(data)]
}

// maxEncoding is the longest encoding that AppendEncoded keeps.
func (e *Event) maxEncoding() int {
	if len(e.Message.Payload) > LargePayload {
		return 0
	}
	return 2 * e.Message.Size()
}

// cost is the memory that the event occupies, with one encoding of the usual size.
func (e *Event) cost() int64 { return int64(e.Message.Size() + e.maxEncoding()/2 + 80) }

// AppendEncoded appends what encode appends. When several listeners read the
// event it is encoded once for each form, which is 0 or 1.
func (e *Event) AppendEncoded(dst []byte, form int, encode func(dst []byte) []byte) []byte {
	if known := e.encoding[form].Load(); known != nil {
		return append(dst, *known...)
	}
	start := len(dst)
	dst = encode(dst)
	if e.shared && len(dst)-start <= e.maxEncoding() {
		e.encoding[form].Store(new(bytes.Clone(dst[start:])))
	}
	return dst
}

// Position is how far a listener has read. Another listener can resume from it.
type Position struct {
	run uint64
	// The listener is owed the last values from after seq up to horizon, and then
	// the events after horizon. Once the replay is over the two are equal.
	seq, horizon uint64
}

// After returns the position of a listener that has read e, and whether it differs.
func (p Position) After(e *Event) (Position, bool) {
	if e.seq == 0 && e.horizon == 0 {
		return p, false
	}
	return Position{p.run, e.seq, max(e.seq, e.horizon)}, true
}

// Append appends the position as letters, digits and hyphens.
func (p Position) Append(dst []byte) []byte {
	dst = strconv.AppendUint(dst, p.run, 36)
	dst = strconv.AppendUint(append(dst, '-'), p.horizon, 10)
	if p.seq != p.horizon {
		dst = strconv.AppendUint(append(dst, '-'), p.seq, 10)
	}
	return dst
}

// ParsePosition reads what Append wrote. Any other text is a position of no run,
// from which a listener resumes with a gap.
func ParsePosition(text string) Position {
	runText, rest, _ := strings.Cut(text, "-")
	horizonText, seqText, replaying := strings.Cut(rest, "-")
	if !replaying {
		seqText = horizonText
	}
	run, runErr := strconv.ParseUint(runText, 36, 64)
	horizon, horizonErr := strconv.ParseUint(horizonText, 10, 64)
	seq, seqErr := strconv.ParseUint(seqText, 10, 64)
	if runErr != nil || horizonErr != nil || seqErr != nil || seq > horizon {
		return Position{}
	}
	return Position{run, seq, horizon}
}
