package main

import (
	"context"
	"sync"
	"time"

	"github.com/spillway-edge/spillway/bench/rig"
)

// startLoad publishes readings at the drill's rate, through broker restarts, until stop is called.
func (s *site) startLoad() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	wg.Go(func() {
		for ctx.Err() == nil {
			if c, err := rig.Dial(s.broker.Addr, rig.ClientOptions{}); err == nil {
				s.publishOn(ctx, c)
			}
			time.Sleep(10 * time.Millisecond)
		}
	})
	s.t.Cleanup(cancel)
	return func() {
		cancel()
		wg.Wait()
	}
}

// publishOn returns when ctx or the connection ends. What the broker had not confirmed
// by then may be stored, and is never sent again, so that no duplicate is ours.
func (s *site) publishOn(ctx context.Context, c *rig.Client) {
	first := s.ledger.Len()
	defer func() {
		c.Close()
		s.ledger.Must(first, first+c.Confirmed())
	}()
	const perSecond = 200
	ticker := time.NewTicker(time.Second / perSecond)
	defer ticker.Stop()
	for ctx.Err() == nil {
		if s.publish(c, max(1, s.drill.rate/perSecond)) != nil {
			return
		}
		<-ticker.C
	}
	_ = c.Sync() // Confirmed tells how far it got
}

func (s *site) publish(c *rig.Client, n int) error {
	for range n {
		r := s.ledger.Next()
		if err := c.Publish(rig.Message{Topic: r.Topic, Payload: r.Payload, QoS: s.drill.qos}); err != nil {
			return err
		}
	}
	return c.Flush()
}
