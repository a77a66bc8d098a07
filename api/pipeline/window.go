package pipeline

import (
	"container/list"
	"strings"
	"time"
	"unsafe"

	"github.com/spillway-edge/spillway/ingest"
)

// windowOverhead is the memory of an empty window, with its share of the map.
const windowOverhead = int(unsafe.Sizeof(window{})+unsafe.Sizeof(list.Element{})) + 64

// rule says what a window stage computes.
type rule struct {
	function function
	field    path
	hasField bool
	together bool // group-by: none
}

// window is the samples of one topic, or of all if the rule keeps them together.
type window struct {
	aggregate
	topic      string
	place      *list.Element
	ends       time.Time // tumbling only
	receivedAt int64     // of the newest sample, as is qos
	qos        byte
}

func (w *window) bytes() int { return windowOverhead + len(w.topic) + w.aggregate.bytes() }

// windows is the state that both kinds of window stage keep.
type windows struct {
	rule
	env
	byTopic map[string]*window
	order   list.List // of *window; the next to end or be evicted is first
	bytes   int
}

// read takes the sample from m, or counts m as skipped.
func (ws *windows) read(m *ingest.Message) (s sample, readable bool) {
	if ws.function == count && !ws.hasField {
		return sample{}, true
	}
	if s.value, readable = ws.field.find(m.Text()); readable && ws.function.numeric() {
		s.number, readable = readNumber(s.value)
	}
	if !readable {
		ws.counters.skipped.Inc()
	}
	return s, readable
}

// add puts the sample of m into its window, which it opens if need be and keeps to
// size samples unless size is 0. It returns nil if m has no sample.
func (ws *windows) add(m *ingest.Message, size int) *window {
	s, readable := ws.read(m)
	if !readable {
		return nil
	}
	w := ws.windowFor(m.Topic)
	before := w.bytes()
	if size > 0 && w.samples == size {
		w.removeOldest(ws.function)
	}
	w.add(ws.function, s, size > 0)
	w.receivedAt, w.qos = m.ReceivedAt, m.QoS
	ws.grow(w.bytes() - before)
	return w
}

func (ws *windows) windowFor(topic string) *window {
	if ws.together {
		topic = ws.filter
	}
	w := ws.byTopic[topic]
	if w == nil {
		if ws.byTopic == nil {
			ws.byTopic = map[string]*window{}
		}
		w = &window{topic: strings.Clone(topic)}
		w.place = ws.order.PushBack(w)
		ws.byTopic[w.topic] = w
		ws.grow(w.bytes())
	}
	return w
}

func (ws *windows) grow(bytes int) {
	if bytes != 0 { // most samples change nothing, and all streams share the total
		ws.bytes += bytes
		ws.counters.heldBytes.Add(int64(bytes))
	}
}

func (ws *windows) overfull() bool {
	return ws.bytes > ws.maxBytes || ws.bytes > assuredBytes && ws.counters.heldBytes.Load() > maxTotalBytes
}

func (ws *windows) oldest() *window {
	if ws.order.Len() == 0 {
		return nil
	}
	return ws.order.Front().Value.(*window)
}

func (ws *windows) remove(w *window) {
	ws.order.Remove(w.place)
	delete(ws.byTopic, w.topic)
	ws.grow(-w.bytes())
}

func (ws *windows) evict(w *window) {
	ws.remove(w)
	ws.counters.evicted.Inc()
}

// emit makes m the result of w, or counts the result as skipped.
func (ws *windows) emit(w *window, m *ingest.Message) bool {
	payload, finite := w.result(ws.function)
	if !finite {
		ws.counters.skipped.Inc()
		return false
	}
	*m = ingest.Message{Topic: w.topic, Payload: payload, ReceivedAt: w.receivedAt, QoS: w.qos}
	return true
}

// tumbling opens a window at a topic's first sample and emits it length later.
// All windows are equally long, so they end in the order in which they opened.
type tumbling struct {
	windows
	length time.Duration
}

func (t *tumbling) apply(m *ingest.Message, now time.Time) bool {
	w := t.add(m, 0)
	switch {
	case w == nil:
	case t.overfull():
		// Evicting the oldest would let no window reach its end during a flood of
		// topics, and emitting early would pass off a part as the whole.
		t.evict(w)
	case w.samples == 1:
		w.ends = now.Add(t.length)
	}
	return false
}

// close ends w and makes m its result, if it has one.
func (t *tumbling) close(w *window, m *ingest.Message) bool {
	t.remove(w)
	return t.emit(w, m)
}

// sliding emits, for each sample, the result over its topic's last size samples,
// once there are that many.
type sliding struct {
	windows
	size int
}

func (s *sliding) apply(m *ingest.Message, _ time.Time) bool {
	w := s.add(m, s.size)
	if w == nil {
		return false
	}
	if w.bytes() > s.maxBytes {
		s.evict(w)
		return false
	}
	s.order.MoveToBack(w.place)
	for s.overfull() {
		oldest := s.oldest()
		if s.evict(oldest); oldest == w {
			return false
		}
	}
	return w.samples == s.size && s.emit(w, m)
}
