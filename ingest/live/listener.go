package live

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"github.com/spillway-edge/spillway/ingest/topic"
)

// takeBytes is about the most that one Take returns, and so what a listener that
// is stuck keeps in memory on its own.
const takeBytes = 16 << 10

// ErrTooManyFilters is the refusal of a listener whose filters the hub has no room for.
var ErrTooManyFilters = errors.New("too many distinct topic filters are in use")

// Request describes a listener.
type Request struct {
	// Subscriptions must be valid. A message that matches several comes once.
	Subscriptions []topic.Subscription
	// Capacity is how many events of one filter may wait before the oldest are dropped.
	Capacity int
	// Dropped counts those.
	Dropped *metrics.Counter
	// Replay asks for the cached last values first. After a resume with a gap,
	// these are the ones that changed.
	Replay bool
	// Resume is where an earlier listener of the same filters stopped, or nil.
	Resume *Position
}

// Listener is one reader of events. One goroutine uses it.
type Listener struct {
	hub      *Hub
	ready    chan struct{}
	start    Position
	capacity int
	dropped  *metrics.Counter

	// Guarded by the hub's lock:
	cursors    []cursor
	replay     *walk // nil once it is over
	owesGap    *Event
	owesStatus bool
	enqueued   bool
	wokenAt    time.Time
}

type cursor struct {
	feed *feed
	next uint64
	// backlog is what waited at a resume. It does not count against the capacity.
	backlog uint64
	qos     byte
}

// Subscribe adds a listener, which must be closed.
func (h *Hub) Subscribe(r Request) (*Listener, error) {
	subs, cost := outermost(r.Subscriptions), 0
	l := &Listener{hub: h, ready: make(chan struct{}, 1), capacity: r.Capacity, dropped: r.Dropped}

	h.lockAsReader()
	defer h.unlockAsReader()
	for _, sub := range subs {
		if h.feeds.byFilter[sub.Filter] == nil {
			cost += filterCost(sub.Filter)
		}
	}
	for h.feeds.filterBytes+cost > maxFilterBytes {
		if h.feeds.idle.Len() == 0 {
			return nil, ErrTooManyFilters
		}
		h.closeIdlest()
	}
	for _, sub := range subs {
		f := h.join(sub)
		l.cursors = append(l.cursors, cursor{feed: f, next: f.end(), qos: sub.QoS})
	}
	l.start, l.owesStatus = Position{h.run, 0, h.seq}, !h.Connected()
	if r.Resume != nil {
		l.resume(*r.Resume)
	}
	if r.Replay && l.start.seq < l.start.horizon {
		l.replay = &walk{after: l.start.seq, until: l.start.horizon}
	} else {
		l.start.seq = l.start.horizon
	}
	h.listeners[l] = struct{}{}
	l.wake()
	return l, nil
}

// outermost leaves out each filter that another contains, and gives that one its QoS.
func outermost(subs []topic.Subscription) []topic.Subscription {
	var kept []topic.Subscription
	for _, sub := range subs {
		if i := slices.IndexFunc(kept, func(k topic.Subscription) bool { return topic.Contains(k.Filter, sub.Filter) }); i >= 0 {
			kept[i].QoS = max(kept[i].QoS, sub.QoS)
			continue
		}
		kept = slices.DeleteFunc(kept, func(k topic.Subscription) bool {
			inside := topic.Contains(sub.Filter, k.Filter)
			if inside {
				sub.QoS = max(sub.QoS, k.QoS)
			}
			return inside
		})
		kept = append(kept, sub)
	}
	return kept
}

// resume moves the cursors back to from, or as near to it as all feeds reach.
func (l *Listener) resume(from Position) {
	h := l.hub
	gap := from.run != h.run || from.horizon > h.seq
	if gap {
		from = l.start
	}
	l.owesStatus = l.owesStatus || gap || from.horizon <= h.statusSeq
	for _, c := range l.cursors {
		gap = gap || c.feed.lost > from.horizon || !c.feed.carried
		from.horizon = max(from.horizon, c.feed.lost)
	}
	for i := range l.cursors {
		c := &l.cursors[i]
		n, _ := slices.BinarySearchFunc(c.feed.events, from.horizon+1, func(e *Event, seq uint64) int { return cmp.Compare(e.seq, seq) })
		c.next, c.backlog = c.feed.first+uint64(n), uint64(len(c.feed.events)-n)
	}
	if l.start = from; gap {
		l.owesGap = &Event{Kind: Gap, Reason: Resume, seq: from.seq, horizon: from.horizon}
	}
}

// Start returns the position before the first event.
func (l *Listener) Start() Position { return l.start }

// Ready signals that Take should be called.
func (l *Listener) Ready() <-chan struct{} { return l.ready }

func (l *Listener) wake() { signal(l.ready) }

// Take appends the next events to dst, perhaps none. It never blocks. A message
// with a large payload is the last of its call.
func (l *Listener) Take(dst []*Event) []*Event {
	h := l.hub
	h.lockAsReader()
	defer h.unlockAsReader()
	if l.owesStatus {
		status := &Event{Kind: Disconnected}
		if h.Connected() {
			status.Kind = Connected
		}
		dst, l.owesStatus = append(dst, status), false
	}
	l.skipOverflow()
	if l.owesGap != nil {
		dst, l.owesGap = append(dst, l.owesGap), nil
	}
	if l.replay != nil {
		l.wake()
		return l.takeReplay(dst)
	}
	for size := 0; size < takeBytes; {
		e := l.next()
		if e == nil {
			for i := range l.cursors {
				l.cursors[i].backlog = 0
				l.cursors[i].feed.waiting[l] = struct{}{}
			}
			return dst
		}
		dst, size = append(dst, e), size+e.Message.Size()
	}
	l.wake()
	return dst
}

// next returns the oldest unread event of all feeds, and passes it in each.
func (l *Listener) next() *Event {
	var oldest *Event
	for i := range l.cursors {
		if e := l.cursors[i].peek(); e != nil && (oldest == nil || e.seq < oldest.seq) {
			oldest = e
		}
	}
	for i := range l.cursors {
		if c := &l.cursors[i]; oldest != nil && c.peek() == oldest {
			c.next++
		}
	}
	return oldest
}

func (c *cursor) peek() *Event {
	if c.next == c.feed.end() {
		return nil
	}
	return c.feed.events[c.next-c.feed.first]
}

// takeReplay appends the next last values. One that has changed since the listener
// started is left out, because its feed has the newer one.
func (l *Listener) takeReplay(dst []*Event) []*Event {
	cache, w, size := &l.hub.cache, l.replay, 0
	visit := func(e *entry) bool {
		if slices.ContainsFunc(l.cursors, func(c cursor) bool { return topic.Match(c.feed.filter, e.topic()) }) {
			replay := &Event{Kind: Replay, Message: e.message(nil), seq: e.seq, horizon: w.until}
			dst, size = append(dst, replay), size+replay.Message.Size()
		}
		return size < takeBytes
	}
	if slices.ContainsFunc(l.cursors, func(c cursor) bool { return topic.HasWildcard(c.feed.filter) }) {
		if w.step(cache, visit) {
			l.replay = nil
		}
		return dst
	}
	// Plain topics need no walk through the whole cache.
	var entries []*entry
	for _, c := range l.cursors {
		if e := cache.entries[c.feed.filter]; e != nil && e.seq > w.after && e.seq <= w.until {
			entries = append(entries, e)
		}
	}
	slices.SortFunc(entries, func(a, b *entry) int { return cmp.Compare(a.seq, b.seq) })
	for _, e := range entries {
		if w.after = e.seq; !visit(e) {
			return dst
		}
	}
	l.replay = nil
	return dst
}

// skipOverflow drops what is over the listener's capacity or gone from its feeds.
func (l *Listener) skipOverflow() {
	for i := range l.cursors {
		c := &l.cursors[i]
		keep := min(uint64(len(c.feed.events)), uint64(l.capacity)+c.backlog)
		if oldest := c.feed.end() - keep; c.next < oldest {
			l.dropped.AddInt64(int64(oldest - c.next))
			c.next = oldest
			if l.owesGap == nil {
				l.owesGap = &Event{Kind: Gap, Reason: SlowClient}
			}
		}
	}
}

// Close removes the listener.
func (l *Listener) Close() {
	h := l.hub
	h.lockAsReader()
	defer h.unlockAsReader()
	l.skipOverflow()
	for _, c := range l.cursors {
		delete(c.feed.waiting, l)
		h.leave(c.feed, c.qos)
	}
	l.cursors = nil
	delete(h.listeners, l)
}
