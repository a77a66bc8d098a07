package e2e

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spillway-edge/spillway/bench/rig"
)

// Forty is twice Mosquitto's window, so a daemon that held acknowledgements for
// MongoDB would fall silent halfway.
func TestLiveDeliveryGoesOnWhileMongoDBIsStopped(t *testing.T) {
	t.Parallel()
	server := rig.StartMongo(t)
	var gateways []*gateway
	for _, profile := range []string{"telemetry", "durable"} {
		for _, version := range []int{5, 3} {
			g := newGatewayOn(t, rig.StartBroker(t, rig.BrokerOptions{Window: 20}), server)
			g.set(`{profile: %s, mqtt-client: {protocol-version: %d}}`, profile, version)
			if version == 5 {
				g.set(`mqtt-client: {receive-maximum: 20}`) // or it would override the broker's window
			}
			g.start()
			gateways = append(gateways, g)
		}
	}

	server.Stop()
	forty := numbered(0, 40)
	for _, g := range gateways {
		stream := g.Stream("/mqtt-sse?topic=sensors/#")
		g.publish("sensors/temp", forty...)
		wantEqual(t, "events", stream.Messages(40), forty)
		g.AwaitMetric("mqtt_buffer_size", 40)
	}
	server.Start()
	for _, g := range gateways {
		g.wantStored(forty...)
	}
}

func TestFullBufferDropsNothingAndStaysConnected(t *testing.T) {
	t.Parallel()
	// Mosquitto looks at keep-alives only every five seconds.
	const keepAlive, stall = 2, 9 * time.Second
	eachProtocol(t, func(t *testing.T, g *gateway) {
		g.set(`{mqtt-client: {keep-alive-seconds: %d}, mqtt-mongo-writer: {buffer: {capacity: 50}}}`, keepAlive)
		g.mongoLink.Down()
		g.start()
		all := numbered(0, 500)
		g.publish("sensors/temp", all...)
		g.AwaitMetric("mqtt_buffer_size", 50)
		g.awaitStatus("/readyz", http.StatusServiceUnavailable)

		time.Sleep(stall)
		if size := g.Metric("mqtt_buffer_size"); size != 50 {
			t.Errorf("the buffer holds %v, over its capacity", size)
		}
		log := g.broker.Log()
		if strings.Count(log, " as "+clientID+" ") != 1 || strings.Contains(log, "Client "+clientID+" ") {
			t.Errorf("the connection did not last:\n%s", log)
		}

		g.mongoLink.Heal()
		g.wantStored(all...)
		g.AwaitMetric("mqtt_buffer_dropped", 0)
		g.AwaitReady()
	})
}

func TestDroppingStrategiesDropTheRightMessages(t *testing.T) {
	t.Parallel()
	kept := map[string][]string{"ring-buffer": numbered(70, 100), "drop-incoming": numbered(0, 30)}
	each(t, []string{"ring-buffer", "drop-incoming"}, func(t *testing.T, strategy string) {
		eachProtocol(t, func(_ *testing.T, g *gateway) {
			g.set(`mqtt-mongo-writer: {buffer: {strategy: %s, capacity: 30}}`, strategy)
			g.mongoLink.Down()
			g.start()
			g.publish("sensors/temp", numbered(0, 100)...)
			g.AwaitMetric("mqtt_buffer_dropped", 70)

			g.mongoLink.Heal()
			g.wantStored(kept[strategy]...)
			g.AwaitMetric("mqtt_buffer_dropped", 70)
		})
	})
}

func TestSpillKeepsWhatMemoryCannotHold(t *testing.T) {
	t.Parallel()
	eachProtocol(t, func(_ *testing.T, g *gateway) {
		g.set(`mqtt-mongo-writer: {buffer: {strategy: spill, capacity: 30}}`)
		g.mongoLink.Down()
		g.start()
		all := numbered(0, 500)
		g.publish("sensors/temp", all...)
		g.AwaitMetric("mqtt_buffer_accepted", len(all))

		g.mongoLink.Heal()
		g.wantStored(all...)
		g.AwaitMetric("mqtt_buffer_dropped", 0)
	})
}

func TestKillDuringAnOutage(t *testing.T) {
	t.Parallel()
	buffered, later := numbered(0, 100), numbered(100, 110)
	survivors := map[string][]string{"telemetry": later, "durable": slices.Concat(buffered, later)}
	each(t, []string{"telemetry", "durable"}, func(t *testing.T, profile string) {
		each(t, []string{"5", "3"}, func(t *testing.T, version string) {
			g := newGatewayOn(t, rig.StartBroker(t, rig.BrokerOptions{Verbose: true}), sharedMongo)
			g.set(`{profile: %s, mqtt-client: {protocol-version: %s}}`, profile, version)
			g.mongoLink.Down()
			g.start()
			g.publish("sensors/temp", buffered...)
			// From here on the broker has forgotten them, and only the daemon can keep them.
			g.broker.Await("every acknowledgement", func() bool {
				return strings.Count(g.broker.Log(), "Received PUBACK from "+clientID+" ") == len(buffered)
			})

			g.Kill()
			g.mongoLink.Heal()
			g.start()
			g.publish("sensors/temp", later...)
			g.wantStored(survivors[profile]...)
			if profile == "telemetry" {
				g.awaitProblem(uncleanStop)
				g.AwaitLog(uncleanStop)
			}
		})
	})
}

const uncleanStop = "unclean-stop"

func TestOrderlyRestartDuringAnOutage(t *testing.T) {
	t.Parallel()
	eachProfile(t, func(t *testing.T, g *gateway) {
		g.set(`mqtt-mongo-writer: {drain: {shutdown-timeout-ms: 100}}`)
		g.mongoLink.Down()
		g.start()
		g.publish("sensors/temp", numbered(0, 100)...)
		g.AwaitMetric("mqtt_buffer_size", 100)
		g.publish("sensors/temp", numbered(100, 600)...) // the stop falls among these

		g.restart()
		g.publish("sensors/temp", numbered(600, 610)...)
		g.mongoLink.Heal()
		g.wantStored(numbered(0, 610)...)
		if g.hasProblem(uncleanStop) {
			t.Error("an orderly stop is reported as unclean")
		}
	})
}
