package live

import (
	"slices"
	"testing"

	"github.com/VictoriaMetrics/metrics"
	"go.uber.org/zap"

	"github.com/spillway-edge/spillway/ingest"
	"github.com/spillway-edge/spillway/ingest/health"
	"github.com/spillway-edge/spillway/ingest/topic"
)

// newHub returns a hub that is connected and carries everything.
func newHub(changes ...func(*Options)) *Hub {
	var o Options
	o.SetDefaults()
	for _, change := range changes {
		change(&o)
	}
	h := New(o, health.NewMonitor(zap.NewNop()))
	h.SetConnected(true)
	h.Carry(subs("#", "$SYS/#"))
	return h
}

func subs(filters ...string) []topic.Subscription {
	var all []topic.Subscription
	for _, filter := range filters {
		all = append(all, topic.Subscription{Filter: filter})
	}
	return all
}

func publish(h *Hub, name string, payloads ...string) {
	var batch []ingest.Message
	for _, payload := range payloads {
		batch = append(batch, ingest.Message{Topic: name, Payload: []byte(payload)})
	}
	h.Publish(batch)
}

// reader is a listener that keeps its position, as a stream does.
type reader struct {
	*Listener
	at Position
}

func subscribe(h *Hub, r Request) *reader {
	if r.Capacity == 0 {
		r.Capacity = 8192
	}
	r.Dropped = new(metrics.Counter)
	l, err := h.Subscribe(r)
	if err != nil {
		panic(err)
	}
	return &reader{l, l.Start()}
}

func listen(h *Hub, filters ...string) *reader {
	return subscribe(h, Request{Subscriptions: subs(filters...), Replay: true})
}

// resume goes through the text of the position, as a browser does.
func resume(h *Hub, at Position, filters ...string) *reader {
	return subscribe(h, Request{Subscriptions: subs(filters...), Replay: true, Resume: new(ParsePosition(string(at.Append(nil))))})
}

func (r *reader) take() []*Event {
	events := r.Take(nil)
	for _, e := range events {
		r.at, _ = r.at.After(e)
	}
	return events
}

// drain returns all that the listener is owed.
func (r *reader) drain() []*Event {
	var all []*Event
	for {
		replaying := r.replay != nil
		events := r.take()
		if len(events) == 0 && !replaying {
			return all
		}
		all = append(all, events...)
	}
}

func describe(e *Event) string {
	switch e.Kind {
	case Message:
		return e.Message.Topic + "=" + e.Message.Text()
	case Replay:
		return "last " + e.Message.Topic + "=" + e.Message.Text()
	case Gap:
		return "gap " + string(e.Reason)
	case Connected:
		return "connected"
	default:
		return "disconnected"
	}
}

func (r *reader) want(t *testing.T, want ...string) {
	t.Helper()
	var got []string
	for _, e := range r.drain() {
		got = append(got, describe(e))
	}
	if !slices.Equal(got, want) {
		t.Fatalf("events:\n got %.200q\nwant %.200q", got, want)
	}
}

func signalled(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
