package live

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spillway-edge/spillway/ingest"
	"github.com/spillway-edge/spillway/ingest/topic"
)

func TestSlowOrPanickingConsumerHarmsNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHub()
		ctx, cancel := context.WithCancel(t.Context())
		var got []string
		for name, fn := range map[string]func(ingest.Message){
			"stuck":    func(ingest.Message) { <-ctx.Done() },
			"careless": func(m ingest.Message) { clear(m.Payload); panic("oops") },
			"good":     func(m ingest.Message) { got = append(got, m.Text()) },
		} {
			c, err := h.Listen(name, topic.Subscription{Filter: "a"}, fn)
			if err != nil {
				t.Fatal(err)
			}
			time.AfterFunc(time.Second, func() { c.Run(ctx) })
		}
		publish(h, "a", "before Run")
		time.Sleep(2 * time.Second)
		publish(h, "a", "after")
		synctest.Wait()
		if !slices.Equal(got, []string{"before Run", "after"}) || h.listenerPanics.Get() != 2 {
			t.Errorf("got %q and %d panics", got, h.listenerPanics.Get())
		}
		if problems := h.mon.Problems(); len(problems) != 1 || problems[0].Code != "listener-panic" {
			t.Errorf("problems: %+v", problems)
		}
		cancel()
		synctest.Wait()
		if n := h.Stats().TotalListeners; n != 0 {
			t.Errorf("%d listeners are left", n)
		}
	})
}

func TestListenRefusesABadSubscription(t *testing.T) {
	for _, sub := range []topic.Subscription{{Filter: "a/#/b"}, {Filter: "a", QoS: 3}} {
		if _, err := newHub().Listen("x", sub, func(ingest.Message) {}); err == nil {
			t.Errorf("%+v is accepted", sub)
		}
	}
}
