package e2e

import (
	"slices"
	"testing"

	"github.com/spillway-edge/spillway/bench/rig"
)

// Mosquitto discards QoS 1 packets behind a full queue of QoS 0 ones, and keeps their places in the window.
func TestAFloodDuringAPauseOfTheLinkStrandsNothing(t *testing.T) {
	t.Parallel()
	each(t, []string{"the whole window", "a part of it"}, func(t *testing.T, stranded string) {
		eachProtocol(t, func(_ *testing.T, g *gateway) {
			// The widened filter lets the flood through, and no sink keeps it.
			g.set(`mqtt-mongo-writer: {mongo-sink: [
				{topic: "sensors/#", database: $DB, collection: events}, {topic: "+/noise", database: $DB, collection: noise}]}`)
			link := g.linkBroker()
			g.start()
			g.publish("sensors/a", "first")
			g.wantStored("first")

			link.BlackHole()
			g.broker.Publish(slices.Repeat([]rig.Message{{Topic: "flood/x", Payload: make([]byte, 8<<10)}}, 5000)...)
			held := numbered(0, map[string]int{"the whole window": 900, "a part of it": 5}[stranded])
			g.publish("sensors/a", held...)
			g.broker.AwaitLog("messages are being dropped")
			link.Heal()
			g.AwaitLog("reconnecting once")
			g.documents("events", 1+len(held))
			g.publish("sensors/a", "last")
			g.documents("events", 2+len(held))
		})
	})
}
