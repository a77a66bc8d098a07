package live

import (
	"context"
	"fmt"
	"time"

	"github.com/spillway-edge/spillway/ingest"
	"github.com/spillway-edge/spillway/ingest/health"
	"github.com/spillway-edge/spillway/ingest/topic"
)

const (
	// consumerCapacity is how many messages may wait for a Consumer.
	consumerCapacity = 65536
	// noticeFor is how long status names a consumer's panic or loss.
	noticeFor = 15 * time.Minute
)

// Consumer calls a function of the embedding program for each live message.
type Consumer struct {
	name     string
	listener *Listener
	fn       func(ingest.Message)
}

// Listen registers fn for the messages of sub from now on. They wait until Run is
// called. The name, which is for the log and status, must not come from input.
func (h *Hub) Listen(name string, sub topic.Subscription, fn func(ingest.Message)) (*Consumer, error) {
	if err := topic.ValidateFilter(sub.Filter); err != nil {
		return nil, fmt.Errorf("filter %q: %w", sub.Filter, err)
	}
	if sub.QoS > 2 {
		return nil, fmt.Errorf("qos is %d; use 0, 1 or 2", sub.QoS)
	}
	l, err := h.Subscribe(Request{Subscriptions: []topic.Subscription{sub}, Capacity: consumerCapacity, Dropped: h.listenerDropped})
	if err != nil {
		return nil, err
	}
	return &Consumer{name, l, fn}, nil
}

// Run calls the function, one message at a time, until ctx ends. Then it removes
// the consumer.
func (c *Consumer) Run(ctx context.Context) {
	defer c.listener.Close()
	var events []*Event
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.listener.Ready():
		}
		events = c.listener.Take(events[:0])
		for _, e := range events {
			switch {
			case ctx.Err() != nil:
				return
			case e.Kind == Message:
				c.call(e.Message.Clone()) // its own, so that changing it harms nobody
			case e.Reason == SlowClient:
				c.notice("listener-slow", "fell behind and lost its oldest messages", "Make its function faster, or narrow its filter.")
			}
		}
		clear(events)
	}
}

func (c *Consumer) call(m ingest.Message) {
	defer func() {
		if cause := recover(); cause != nil {
			c.listener.hub.listenerPanics.Inc()
			c.notice("listener-panic", fmt.Sprintf("panicked: %v", cause), "Fix its function. It goes on with the next message.")
		}
	}()
	c.fn(m)
}

func (c *Consumer) notice(code, what, remedy string) {
	problem := health.Problem{Code: code, Message: fmt.Sprintf("the listener %q %s", c.name, what), Remedy: remedy, Notice: true}
	c.listener.hub.mon.RaiseFor(code+" "+c.name, noticeFor, problem)
}
