package router

import (
	"context"
	"time"

	"github.com/spillway-edge/spillway/ingest/topic"
)

const (
	tickEvery = 250 * time.Millisecond
	// dozeFor is the tick while no message moves. Waking is all that an idle daemon costs.
	dozeFor = 10 * time.Second
)

// supervise follows the listeners' demand and the buffer's backpressure, and opens
// the second connection while either needs it.
func (r *Router) supervise(ctx context.Context) {
	var closeLive func()
	defer func() {
		if closeLive != nil {
			closeLive()
		}
	}()
	tick := time.NewTicker(tickEvery)
	defer tick.Stop()
	var stirred chan struct{} // r.delivering while dozing, or else nil

	for {
		needed := len(r.live.cover()) > 0
		switch {
		case r.storage == nil || !r.enabled: // Run owns the only connection
		case needed && closeLive == nil:
			closeLive = r.openLive(ctx)
		case !needed && closeLive != nil:
			closeLive()
			closeLive = nil
		}
		r.relief.liveFeeds.Store(r.relief.on.Load() && r.live.client.Carries(r.stored))
		r.hub.SetConnected(r.primary().Connected() && (!needed || !r.live.lost.Load()))

		select {
		case <-ctx.Done():
			return
		case <-r.linked:
		case <-stirred:
			stirred = nil
			r.beat.Store(new(time.Now()))
			tick.Reset(tickEvery)
		case <-r.hub.DemandChanged():
			start := time.Now()
			r.plan()
			// With thousands of filters coming and going, planning gets a fifth of a core.
			if took := time.Since(start); took > time.Millisecond {
				time.Sleep(min(4*took, tickEvery))
			}
		case <-tick.C:
			elapsed := time.Since(*r.beat.Swap(new(time.Now())))
			if r.storage != nil && r.relief.tick(r.storage.buffer.Waited(), elapsed, r.storage.client.Connected()) && !r.shared {
				r.plan()
				r.hub.Gap(r.stored)
			}
			if r.storage == nil || r.relief.idle {
				stirred = r.delivering
				tick.Reset(dozeFor)
			} else if stirred != nil {
				stirred = nil
				tick.Reset(tickEvery)
			}
		}
	}
}

// plan gives the live connection what the storage connection does not deliver.
func (r *Router) plan() {
	subs := append(r.notStored(r.hub.Demand()), r.alwaysLive...)
	if r.relief.on.Load() {
		subs = append(subs, r.stored...)
	}
	r.live.want(topic.Cover(subs))
}

func (r *Router) notStored(subs []topic.Subscription) []topic.Subscription {
	var rest []topic.Subscription
	for _, sub := range subs {
		if !r.storedSet.Contains(sub.Filter) {
			rest = append(rest, sub)
		}
	}
	return rest
}

// openLive runs the live connection, and returns the function that closes it.
func (r *Router) openLive(ctx context.Context) func() {
	ctx, cancel := context.WithCancel(ctx)
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		r.live.client.Run(ctx)
	}()
	return func() {
		cancel()
		<-closed
		r.live.lost.Store(false)
	}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
