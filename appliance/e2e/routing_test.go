package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/spillway-edge/spillway/bench/rig"
)

// awaitFilters waits until the broker holds exactly these "client-id qos filter".
func (g *gateway) awaitFilters(want ...string) {
	g.t.Helper()
	slices.Sort(want)
	g.Await(fmt.Sprint("the subscriptions ", want), func() bool { return slices.Equal(slices.Sorted(slices.Values(g.broker.Subscriptions())), want) })
}

func TestAWiderStreamChangesNothingThatIsStored(t *testing.T) {
	t.Parallel()
	eachProtocol(t, func(t *testing.T, g *gateway) {
		g.start()
		stream := g.Stream("/mqtt-sse?topic=%23")
		g.awaitFilters(clientID+" 1 sensors/#", clientID+"-live 1 #")
		g.publish("sensors/a", "both")
		stream.Messages(1)
		g.publish("other", "live only")
		wantEqual(t, "events", stream.Messages(2), []string{"both", "live only"})
		g.wantStored("both")
		g.AwaitMetric("mqtt_router_messages_received", 2)

		stream.Close()
		g.AwaitMetric("spillway_broker_live_connected", 0)
		g.awaitStatus("/mqtt?topic=other", http.StatusNotFound)
		g.awaitStatus("/mqtt?topic=sensors/a", http.StatusOK)
	})
}

func TestPartialOverlapsAreWidened(t *testing.T) {
	t.Parallel()
	eachProtocol(t, func(t *testing.T, g *gateway) {
		g.set(`mqtt-mongo-writer: {mongo-sink: [{topic: a/+/c, database: $DB, collection: events, qos: 0}, {topic: "a/b/#", database: $DB, collection: events}]}`)
		g.start()
		g.awaitFilters(clientID + " 1 a/+/#")
		wantEqual(t, "widened", g.brokerStatus().Widened, []string{"a/+/#"})
		g.publish("a/x/y", "neither")
		g.publish("a/b/c", "both")
		g.wantStored("both")
	})
}

func TestChangingFiltersNeitherRepeatsNorDropsEvents(t *testing.T) {
	t.Parallel()
	eachProtocol(t, func(t *testing.T, g *gateway) {
		g.broker.Publish(rig.Message{Topic: "other/a", Payload: []byte("retained"), QoS: 1, Retain: true})
		g.start()
		stream := g.Stream("/mqtt-sse?topic=other/a")
		stream.Messages(1)

		want := []string{"retained"}
		publisher, done := g.broker.Client(), make(chan struct{})
		var publishing sync.WaitGroup
		publishing.Go(func() {
			for n := range 3000 {
				select {
				case <-done:
					return
				default:
					want = append(want, fmt.Sprint(n))
					if publisher.Publish(rig.Message{Topic: "other/a", Payload: fmt.Append(nil, n), QoS: 1}) != nil || publisher.Sync() != nil {
						return
					}
				}
			}
		})
		for _, filter := range []string{"other/+", "other/#", "#"} {
			g.Stream("/mqtt-sse?topic=" + strings.ReplaceAll(filter, "#", "%23"))
			g.awaitFilters(clientID+" 1 sensors/#", clientID+"-live 1 "+filter)
		}
		close(done)
		publishing.Wait()
		g.publish("other/a", "end")
		wantEqual(t, "events", stream.Messages(len(want)+1), append(want, "end"))
	})
}

func TestWithoutSinksTheLiveConnectionIsTheOnlyOne(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	g.set(`{mqtt-mongo-writer: {mongo-sink: []}, mqtt-router: {subscriptions: [{topic: "plant/#", qos: 1}]}}`)
	g.start()
	g.awaitFilters(clientID + " 1 plant/#")
	g.publish("plant/a", "x")
	g.awaitStatus("/mqtt?topic=plant/a", http.StatusOK)

	stream := g.Stream("/mqtt-sse?topic=plant/a")
	g.broker.Kill()
	g.broker.Start()
	stream.Await("gap", 1)
	g.AwaitReady()
	g.publish("plant/a", "y")
	wantEqual(t, "events", stream.Messages(2), []string{"x", "y"})
}

func TestLiveValuesStayFreshUnderBackpressure(t *testing.T) {
	t.Parallel()
	eachProtocol(t, func(t *testing.T, g *gateway) {
		g.set(`mqtt-mongo-writer: {buffer: {capacity: 10}}`)
		g.start()
		stream := g.Stream("/mqtt-sse?topic=sensors/a")
		g.mongoLink.Down()
		backlog := numbered(0, 200)
		g.publish("sensors/a", backlog...)
		g.publish("sensors/quiet", "only in the backlog")
		g.Await("the live connection", func() bool { s := g.brokerStatus(); return s.Backpressure && s.Live != nil && s.Live.Subscribed })
		g.awaitStatus("/readyz", http.StatusServiceUnavailable)
		stream.Await("gap", 1)

		fresh := func(payload string) {
			t.Helper()
			g.publish("sensors/a", payload)
			g.Await("the event "+payload, func() bool { return slices.Contains(stream.Messages(0), payload) })
		}
		fresh("during")
		g.mongoLink.Heal()
		g.wantStored(append(backlog, "only in the backlog", "during")...)
		g.AwaitMetric("spillway_broker_live_connected", 0)
		stream.Await("gap", 2)
		if body := g.Get("/mqtt?topic=sensors/a").Body; !strings.Contains(body, "during") {
			t.Errorf("the backlog replaced the last value: %s", body)
		}
		g.awaitStatus("/mqtt?topic=sensors/quiet", http.StatusOK)
		fresh("after")
		events := stream.Messages(0)
		wantEqual(t, "the last events", events[len(events)-2:], []string{"during", "after"})
		g.AwaitMetric("mqtt_router_messages_received", 203)
	})
}

// Mosquitto discards what queues up for a stalled socket, QoS 1 included.
func TestAFloodDuringBackpressureStrandsNothing(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	g.set(`{mqtt-client: {keep-alive-seconds: 2}, mqtt-mongo-writer: {buffer: {capacity: 10}, mongo-sink: [
		{topic: "sensors/#", database: $DB, collection: events}, {topic: "+/noise", database: $DB, collection: noise}]}}`)
	g.start()
	g.mongoLink.Down()
	payloads := numbered(0, 60)
	g.publish("sensors/a", payloads[:30]...)
	g.AwaitMetric("mqtt_buffer_size", 10)
	// The widened filter lets these through, and no sink keeps them.
	g.broker.Publish(slices.Repeat([]rig.Message{{Topic: "flood/x", Payload: make([]byte, 8<<10)}}, 4000)...)
	g.publish("sensors/a", payloads[30:]...)
	g.broker.AwaitLog("messages are being dropped")
	g.mongoLink.Heal()
	g.AwaitLog("reconnecting once")
	g.wantStored(payloads...)
}
