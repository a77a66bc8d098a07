// Package router decides which broker connection carries which filter, and where
// each message goes.
//
// The storage connection has the persistent session and only the sinks' filters.
// Its messages feed both the buffer and the live side. The live connection has a
// clean session, carries what no sink covers, and never stores. So no listener can
// change what is stored, and each topic reaches the live side over one connection.
package router

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"github.com/spillway-edge/spillway/ingest"
	"github.com/spillway-edge/spillway/ingest/broker"
	"github.com/spillway-edge/spillway/ingest/health"
	"github.com/spillway-edge/spillway/ingest/setting"
	"github.com/spillway-edge/spillway/ingest/topic"
)

// Subscription is an entry of mqtt-router.subscriptions: a filter that is carried
// whether or not anyone listens, so that its last values can be read.
type Subscription struct {
	Topic string `yaml:"topic" required:"true"`
	QoS   int    `yaml:"qos" min:"0" max:"2"`
}

// Validate implements setting.Validator.
func (s *Subscription) Validate() []setting.Fault {
	if err := topic.ValidateFilter(s.Topic); err != nil {
		return []setting.Fault{{Key: "topic", Reason: err.Error()}}
	}
	return nil
}

// Buffer holds messages for the sinks.
type Buffer interface {
	Put(context.Context, ingest.Batch) (taken int, err error)
	Waited() time.Duration
}

// Hub is the live side.
type Hub interface {
	Publish([]ingest.Message)
	Last(name string, buf []byte) (ingest.Message, bool)
	Demand() []topic.Subscription
	DemandChanged() <-chan struct{}
	Carry([]topic.Subscription)
	Gap([]topic.Subscription)
	SetConnected(bool)
}

// Config wires a Router. Without sinks, Broker.Storage, Buffer and Wants are nil.
type Config struct {
	Broker        broker.Config
	Subscriptions []Subscription
	Hub           Hub
	Buffer        Buffer
	// Wants reports whether any sink stores the message.
	Wants func(*ingest.Message) bool
}

// Router owns the connections to the broker.
type Router struct {
	hub      Hub
	url      string
	enabled  bool
	standing []topic.Subscription // mqtt-router.subscriptions
	received *metrics.Counter

	storage *storageSide // nil without sinks
	live    *liveSide
	// stored is the covering set of the sinks' filters, as a list and for lookups.
	stored    []topic.Subscription
	storedSet *topic.Set
	shared    bool
	// alwaysLive is what the live connection carries even without listeners.
	alwaysLive []topic.Subscription
	relief     relief
	overtaken  overtaken

	linked     chan struct{} // signalled when a connection comes or goes
	delivering chan struct{} // signalled by each batch for storage
	beat       atomic.Pointer[time.Time]
}

// Status is the state of the connections. The embedded one is the storage
// connection, or the live one if there are no sinks.
type Status struct {
	URL string `json:"url"`
	broker.Status
	// Live is the second connection, while it is needed.
	Live *broker.Status `json:"live,omitempty"`
	// Backpressure says that the buffer is full, or that the broker's backlog from
	// then is still being caught up.
	Backpressure bool `json:"backpressure"`
	// Widened are the subscriptions that no one asked for as such. Each replaces
	// filters that overlap in part.
	Widened          []string `json:"widened,omitempty"`
	MessagesReceived uint64   `json:"messagesReceived"`
}

// New returns a router that connects when Run is called.
func New(cfg Config, mon *health.Monitor) *Router {
	r := &Router{
		hub: cfg.Hub, url: cfg.Broker.URL, enabled: cfg.Broker.Enabled,
		received: mon.Metrics.NewCounter("mqtt_router_messages_received"),
		linked:   make(chan struct{}, 1), delivering: make(chan struct{}, 1),
	}
	r.beat.Store(new(time.Now()))
	for _, s := range cfg.Subscriptions {
		r.standing = append(r.standing, topic.Subscription{Filter: s.Topic, QoS: byte(s.QoS)})
	}

	live := cfg.Broker
	live.Storage, live.CleanSession = nil, true
	if storage := cfg.Broker.Storage; storage != nil {
		live.ClientID, live.Will = live.ClientID+"-live", nil
		r.stored, r.shared = topic.Cover(storage.Sinks), storage.Shared
		r.storage = &storageSide{Router: r, sinks: storage.Sinks, buffer: cfg.Buffer, wants: cfg.Wants}
		r.storage.client = broker.New(cfg.Broker, r.storage, mon)
	}
	r.storedSet = topic.NewSet(r.stored)
	r.alwaysLive = r.notStored(r.standing)
	if r.shared {
		r.alwaysLive = append(r.alwaysLive, r.stored...)
	}
	r.live = &liveSide{Router: r}
	r.live.client = broker.New(live, r.live, mon)

	flag := func(name string, value func() bool) {
		mon.Metrics.NewGauge(name, func() float64 {
			if value() {
				return 1
			}
			return 0
		})
	}
	flag("spillway_broker_connected", r.primary().Connected)
	flag("spillway_broker_live_connected", r.live.client.Connected)
	flag("spillway_backpressure", r.relief.on.Load)
	mon.Metrics.NewGauge("mqtt_router_topic_filters", func() float64 { return float64(r.TopicFilters()) })
	return r
}

func (r *Router) primary() *broker.Client {
	if r.storage != nil {
		return r.storage.client
	}
	return r.live.client
}

// Run keeps the connections until ctx ends, and returns once they are closed.
func (r *Router) Run(ctx context.Context) {
	var connections sync.WaitGroup
	defer connections.Wait()
	// The hub must know what is carried before a resumed session delivers.
	r.plan()
	if r.enabled {
		connections.Go(func() { r.primary().Run(ctx) })
	}
	r.supervise(ctx)
}

// Beat is when the router's own loop last ran.
func (r *Router) Beat() time.Time { return *r.beat.Load() }

// MessagesReceived counts what the broker delivered, each message once.
func (r *Router) MessagesReceived() uint64 { return r.received.Get() }

// TopicFilters counts the filters that the connections carry.
func (r *Router) TopicFilters() int { return len(r.stored) + len(r.live.cover()) }

// Configured returns the filters that are carried whether or not anyone listens.
func (r *Router) Configured() []string {
	filters := []string{}
	for _, sub := range slices.Concat(r.sinks(), r.standing) {
		filters = append(filters, sub.Filter)
	}
	slices.Sort(filters)
	return slices.Compact(filters)
}

func (r *Router) sinks() []topic.Subscription {
	if r.storage == nil {
		return nil
	}
	return r.storage.sinks
}

// Ready reports whether the daemon is connected, subscribed and taking messages.
func (r *Router) Ready() bool {
	if r.storage == nil {
		// A listener's new filter may be on its way, which is no reason to be unready.
		return r.live.client.Carries(r.alwaysLive)
	}
	return r.storage.client.Subscribed() && !r.relief.stalled.Load() && (len(r.alwaysLive) == 0 || r.live.client.Carries(r.alwaysLive))
}

// Status returns the state of the connections.
func (r *Router) Status() Status {
	status := Status{URL: r.url, Status: r.primary().Status(), Backpressure: r.relief.on.Load(), MessagesReceived: r.received.Get()}
	if r.storage != nil && len(r.live.cover()) > 0 {
		status.Live = new(r.live.client.Status())
	}
	asked := map[string]bool{}
	for _, sub := range slices.Concat(r.sinks(), r.standing, r.hub.Demand()) {
		asked[sub.Filter] = true
	}
	for _, sub := range slices.Concat(r.stored, r.live.cover()) {
		if !asked[sub.Filter] {
			asked[sub.Filter] = true
			status.Widened = append(status.Widened, sub.Filter)
		}
	}
	return status
}
