// Package live stands between the router and all who watch messages as they
// arrive. It holds the last value of each topic, the rate limit, and the recent
// events that listeners read and resume from.
//
// Invariants:
//   - Publish never waits for a listener, and its cost does not depend on their
//     number. Listeners of one filter share one feed and keep only a cursor into
//     it. A queue for each was rejected: a thousand stuck clients would then cost
//     storage a thousand appends a message.
//   - Every message gets the next sequence number, and a listener receives them in
//     that order, each once.
//   - Whatever a listener missed, a Gap event says so before the next message.
//   - All that the hub keeps is copied and counted against a bound in bytes.
package live

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/VictoriaMetrics/metrics"
	"golang.org/x/time/rate"

	"github.com/spillway-edge/spillway/ingest"
	"github.com/spillway-edge/spillway/ingest/health"
	"github.com/spillway-edge/spillway/ingest/setting"
	"github.com/spillway-edge/spillway/ingest/topic"
)

// LargePayload is the size above which a payload is never copied for a reader:
// the cache, the feeds and all readers share one unchanging copy.
const LargePayload = 32 << 10

// Options are the keys of mqtt-router that concern live delivery.
type Options struct {
	MaxMessagesPerSecond int           `yaml:"max-inflight-messages-per-second"`
	Cache                bool          `yaml:"last-message-cache"`
	CacheSize            int           `yaml:"last-message-cache-size" min:"1"`
	CacheMaxBytes        setting.Bytes `yaml:"last-message-cache-max-bytes" min:"64KB"`
}

// SetDefaults implements setting.Defaulter.
func (o *Options) SetDefaults() {
	*o = Options{Cache: true, CacheSize: 100_000, CacheMaxBytes: 20 * setting.MB}
}

// Hub is safe for concurrent use.
type Hub struct {
	mon           *health.Monitor
	run           uint64        // tells this run's positions from another's
	limit         *rate.Limiter // nil without a limit
	demandChanged chan struct{}

	rateDropped     *metrics.Counter
	listenerDropped *metrics.Counter
	listenerPanics  *metrics.Counter

	connected atomic.Bool // written under mu

	// readers is taken before mu by those who come in crowds, so that Publish
	// queues behind one of them at most.
	readers   sync.Mutex
	mu        sync.Mutex
	seq       uint64
	cache     cache
	feeds     feeds
	listeners map[*Listener]struct{}
	pacer     pacer
	carried   []topic.Subscription
	carriers  *topic.Set // of carried
	statusSeq uint64     // when connected last changed
	matched   []*feed    // scratch
}

// New returns a hub that is not connected and carries nothing.
func New(o Options, mon *health.Monitor) *Hub {
	h := &Hub{
		mon:             mon,
		run:             rand.Uint64N(1<<48) + 1,
		demandChanged:   make(chan struct{}, 1),
		rateDropped:     mon.Metrics.NewCounter("mqtt_router_messages_dropped"),
		listenerDropped: mon.Metrics.NewCounter("spillway_listener_dropped"),
		listenerPanics:  mon.Metrics.NewCounter("spillway_listener_panics"),
		listeners:       map[*Listener]struct{}{},
		carriers:        topic.NewSet(nil),
	}
	h.cache.init(o, mon.Metrics.NewCounter("spillway_cache_evicted"))
	h.feeds.init()
	h.pacer.init(&h.mu)
	if n := o.MaxMessagesPerSecond; n > 0 {
		h.limit = rate.NewLimiter(rate.Limit(n), n)
	}
	gauge := func(name string, value func() int64) {
		mon.Metrics.NewGauge(name, func() float64 {
			h.mu.Lock()
			defer h.mu.Unlock()
			return float64(value())
		})
	}
	gauge("mqtt_router_listeners", func() int64 { return int64(len(h.listeners)) })
	gauge("mqtt_router_cached_messages", func() int64 { return int64(len(h.cache.entries)) })
	gauge("spillway_cache_bytes", func() int64 { return h.cache.small.bytes + h.cache.large.bytes })
	gauge("spillway_live_held_bytes", func() int64 { return h.feeds.eventBytes })
	return h
}

// Publish updates the cache and offers the messages to listeners. It keeps no
// reference to their topics and payloads.
func (h *Hub) Publish(messages []ingest.Message) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.feeds.byFilter) == 0 {
		for i := range messages {
			h.seq++
			h.cache.put(&messages[i], h.seq)
		}
		return
	}
	now := time.Now()
	for i := range messages {
		h.publish(&messages[i], now)
	}
	h.pacer.release(now, h.seq)
}

func (h *Hub) publish(m *ingest.Message, now time.Time) {
	h.seq++
	kept := h.cache.put(m, h.seq)
	if h.matched = h.feeds.tree.Match(h.matched[:0], m.Topic); len(h.matched) == 0 {
		return
	}
	audience := 0
	for _, f := range h.matched {
		audience += f.listeners()
	}
	if audience > 0 && h.limit != nil && !h.limit.AllowN(now, 1) {
		h.rateDropped.Inc()
		gap := newGap(h.seq, RateLimit)
		for _, f := range h.matched {
			if !f.limited { // one notice for a run of drops
				h.add(f, gap)
				f.limited = true
			}
		}
		return
	}
	e := newMessage(m, kept, h.seq)
	e.shared = audience > 1
	for _, f := range h.matched {
		h.add(f, e)
		f.limited = false
	}
}

// add appends e to f, and makes room if need be.
func (h *Hub) add(f *feed, e *Event) {
	h.feeds.add(f, e)
	for l := range f.waiting {
		h.pacer.enqueue(l, h.seq)
	}
	clear(f.waiting)
	if h.feeds.added-h.feeds.trimmedAt >= trimEvery {
		h.trim()
	}
}

// SetConnected says whether the broker is there. Listeners get a Status event.
func (h *Hub) SetConnected(connected bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.connected.Swap(connected) == connected {
		return
	}
	h.seq++
	h.statusSeq = h.seq
	for l := range h.listeners {
		l.owesStatus = true
		l.wake()
	}
}

// Connected returns what SetConnected last said.
func (h *Hub) Connected() bool { return h.connected.Load() }

func (h *Hub) lockAsReader() {
	h.readers.Lock()
	h.mu.Lock()
}

func (h *Hub) unlockAsReader() {
	h.mu.Unlock()
	h.readers.Unlock()
}

// Stats are the hub's figures at one moment.
type Stats struct {
	// TopicFilters is the number of distinct filters that have a listener.
	TopicFilters   int `json:"topicFilters"`
	TotalListeners int `json:"totalListeners"`
	CachedMessages int `json:"cachedMessages"`
	// MessagesDropped is what the rate limit kept from listeners.
	MessagesDropped uint64 `json:"messagesDropped"`
}

// Stats also brings the listeners' counters of dropped events up to date.
func (h *Hub) Stats() Stats {
	h.lockAsReader()
	defer h.unlockAsReader()
	for l := range h.listeners {
		l.skipOverflow()
	}
	return Stats{
		TopicFilters:    len(h.feeds.byFilter) - h.feeds.idle.Len(),
		TotalListeners:  len(h.listeners),
		CachedMessages:  len(h.cache.entries),
		MessagesDropped: h.rateDropped.Get(),
	}
}
