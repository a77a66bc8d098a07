// Package broker keeps one MQTT session with a broker, in version 5 or 3.1.1.
//
// Its invariants:
//   - A message is acknowledged only after the handler has made it safe, in
//     arrival order, on the connection that it came on.
//   - While the handler blocks, reading stops, pings go on, and no timeout runs.
//   - A QoS 2 id is part of the batch that takes or releases it, so the buffer
//     makes both durable together.
//
// It uses paho's packet codecs and not its clients: those acknowledge one message
// at a time on a ticker, queue without a bound in bytes, and lose the
// acknowledgements made just before they disconnect.
package broker

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/VictoriaMetrics/metrics"
	"go.uber.org/zap"

	"github.com/spillway-edge/spillway/ingest"
	"github.com/spillway-edge/spillway/ingest/health"
	"github.com/spillway-edge/spillway/ingest/topic"
)

const (
	// conflictDrops short connections in a row, each accepted at the first try, are
	// what two clients with one id look like where the broker gives no reason.
	conflictDrops = 3
	shortLife     = time.Minute
	conflictShown = 30 * time.Second
)

// Handler receives what a Client gets. Its methods are called from one goroutine.
type Handler interface {
	// Deliver returns nil once it has called acknowledge for the whole batch. It may
	// acknowledge a prefix first, by its length. It fails only when ctx ends.
	Deliver(ctx context.Context, batch ingest.Batch, acknowledge func(n int)) error
	// Linked says that the connection came up or went down.
	Linked(up bool)
}

// Config describes one connection.
type Config struct {
	Options
	// PlausibleFrom is the earliest time that the wall clock can rightly show.
	PlausibleFrom time.Time
	// Storage is nil for a live connection, whose filters come from Want.
	Storage *Storage
}

// Storage describes the connection that feeds the sinks.
type Storage struct {
	Sinks []topic.Subscription
	// Shared subscribes as a member of the group "spillway".
	Shared bool
	// Dir is where the session's filters are remembered.
	Dir string
	// Unreleased are the QoS 2 exchanges that the last run held.
	Unreleased []ingest.Exchange
	// Durable says that held ids survive a crash, so that a PUBREC can safely wait.
	Durable bool
}

// Client is one connection to the broker, kept up for as long as Run runs.
type Client struct {
	options  Options
	storage  *Storage
	handler  Handler
	mon      *health.Monitor
	subject  string
	counters counters

	subscriptions subscriptions
	stamper       stamper
	held          idSet
	digests       *[1 << 16]uint16 // by id, of the last QoS 2 message that had it
	staleIDs      bool             // held is from a session that the broker no longer has
	usesIDs       bool             // some message has come at QoS 1 or 2, so a flood could strand one
	rescued       time.Time        // when a flood last caused a reconnect
	version       atomic.Int32     // of the current connection; 0 while there is none
}

type counters struct{ connects, sessionsLost, resent, surplus, oversize, malformed, abandoned *metrics.Counter }

// Status is the state of one connection.
type Status struct {
	Connected bool `json:"connected"`
	// Subscribed says that the broker has accepted every filter.
	Subscribed bool   `json:"subscribed"`
	ClientID   string `json:"clientId"`
	// Protocol is "5" or "3.1.1" while connected.
	Protocol      string               `json:"protocol,omitempty"`
	Subscriptions []topic.Subscription `json:"subscriptions"`
}

// New returns a client that connects when Run is called.
func New(cfg Config, handler Handler, mon *health.Monitor) *Client {
	c := &Client{
		options: cfg.Options, storage: cfg.Storage, handler: handler, mon: mon, subject: "broker-live",
		digests: new([1 << 16]uint16),
		stamper: stamper{plausibleFrom: cfg.PlausibleFrom},
		counters: counters{
			connects:     mon.Metrics.GetOrCreateCounter("spillway_broker_connects_total"),
			sessionsLost: mon.Metrics.GetOrCreateCounter("spillway_broker_sessions_lost_total"),
			resent:       mon.Metrics.GetOrCreateCounter("spillway_broker_qos2_resent_total"),
			surplus:      mon.Metrics.GetOrCreateCounter("spillway_broker_surplus_copies_total"),
			oversize:     mon.Metrics.GetOrCreateCounter("spillway_broker_oversize_total"),
			malformed:    mon.Metrics.GetOrCreateCounter("spillway_broker_malformed_total"),
			abandoned:    mon.Metrics.GetOrCreateCounter("spillway_broker_abandoned_total"),
		},
	}
	c.subscriptions = subscriptions{mon: mon, changed: make(chan struct{}, 1), granted: map[string]grant{}}
	if s := cfg.Storage; s != nil {
		c.subject = "broker"
		c.subscriptions.memory = loadMemory(s.Dir, cfg.ClientID, s.Sinks, mon)
		for _, e := range s.Unreleased {
			c.held.add(e.ID)
			c.digests[e.ID] = e.Digest
		}
		cover := topic.Cover(s.Sinks)
		if s.Shared {
			for i := range cover {
				cover[i].Filter = sharePrefix + cover[i].Filter
			}
		}
		c.Want(cover)
	}
	c.subscriptions.subject = c.subject + "-subscriptions"
	return c
}

// Want sets the filters to subscribe to, which must be disjoint.
func (c *Client) Want(cover []topic.Subscription) { c.subscriptions.want(cover) }

// Connected reports whether the broker has accepted the connection.
func (c *Client) Connected() bool { return c.version.Load() != 0 }

// Subscribed reports whether the broker has accepted every wanted filter.
func (c *Client) Subscribed() bool { return c.Connected() && c.subscriptions.complete() }

// Carries reports whether the connection now delivers all that subs match.
func (c *Client) Carries(subs []topic.Subscription) bool {
	active := topic.NewSet(c.subscriptions.active())
	return c.Connected() && !slices.ContainsFunc(subs, func(sub topic.Subscription) bool { return !active.Contains(sub.Filter) })
}

// Status returns the state of the connection.
func (c *Client) Status() Status {
	status := Status{ClientID: c.options.ClientID, Subscriptions: []topic.Subscription{}}
	if version := c.version.Load(); version != 0 {
		status.Connected, status.Subscribed = true, c.subscriptions.complete()
		status.Protocol = map[int32]string{3: "3.1.1", 5: "5"}[version]
		status.Subscriptions = c.subscriptions.active()
	}
	return status
}

// Run connects and reconnects until ctx ends. It then sends the acknowledgements
// that are owed, and DISCONNECT. It may be called again once it has returned.
func (c *Client) Run(ctx context.Context) {
	defer c.mon.Clear(c.subject)
	defer c.mon.Clear(c.subscriptions.subject)
	var (
		reconnect    = c.options.Reconnect
		firstDelay   = min(reconnect.InitialDelay, reconnect.MaxDelay).Duration()
		delay        = firstDelay
		drops        int
		known, knows bool // that the broker was reached, and that it speaks MQTT 5
	)
	for {
		l, err := dial(ctx, &c.options, knows)
		if err != nil {
			drops = 0
			if _, ok := errors.AsType[unanswered](err); ok {
				c.subscriptions.doubt()
			}
		} else {
			if !known {
				c.mon.Log.Info("connected to the broker", zap.String("url", c.options.URL), zap.String("clientId", c.options.ClientID),
					zap.Int("protocol", l.dialect.version()), zap.Bool("sessionResumed", l.welcome.sessionPresent))
			}
			known, knows, delay = true, l.dialect.version() == 5, firstDelay
			since := time.Now()
			if err = c.converse(ctx, l); errors.Is(err, errStranded) {
				c.mon.Log.Info("reconnecting once, to get what the broker held back", zap.Error(err))
				continue
			}
			if ctx.Err() != nil && c.storage != nil {
				c.subscriptions.memory.stopped(time.Since(since))
			}
			if drops++; time.Since(since) > shortLife {
				drops = 0
			}
		}
		if ctx.Err() != nil {
			return
		}
		if drops >= conflictDrops || errors.Is(err, sessionTakenOver) {
			c.mon.RaiseFor(c.subject+"-conflict", conflictShown, idConflict(c.options.ClientID))
		}
		c.mon.Raise(c.subject, diagnose(&c.options, err))
		if known && !reconnect.Enabled {
			c.mon.Raise(c.subject, gaveUp)
			<-ctx.Done()
			return
		}

		// Jitter keeps a fleet from returning to a restarted broker all at once.
		select {
		case <-ctx.Done():
			return
		case <-time.After(delay/2 + rand.N(delay/2+1)):
			delay = min(2*delay, reconnect.MaxDelay.Duration())
		}
	}
}

func (c *Client) converse(ctx context.Context, l *link) error {
	c.counters.connects.Inc()
	if c.subscriptions.connected(l.welcome) && !c.options.CleanSession {
		c.counters.sessionsLost.Inc()
		c.mon.RaiseFor("broker-session", time.Hour, sessionLost)
	}
	c.version.Store(int32(l.dialect.version()))
	c.mon.Clear(c.subject)
	c.handler.Linked(true)
	defer c.handler.Linked(false)
	defer c.version.Store(0)
	return (&session{Client: c, link: l, inbox: newInbox()}).run(ctx)
}

// Probe connects once and returns what is wrong, or nil. It uses another client
// id, a clean session and no will, so a running daemon does not notice.
func Probe(ctx context.Context, o Options) *health.Problem {
	o.ClientID, o.CleanSession, o.Will = o.ClientID+"-check", true, nil
	l, err := dial(ctx, &o, false)
	if err != nil {
		return new(diagnose(&o, err))
	}
	_ = l.write(disconnectPacket) // the answer is already known
	l.close()
	return nil
}
