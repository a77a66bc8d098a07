package e2e

import (
	"crypto/rand"
	"strings"
	"testing"

	"github.com/spillway-edge/spillway/bench/rig"
)

func TestARestartWithAFullBufferStoresQoS2Once(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	g.set(`mqtt-mongo-writer:
  mongo-sink: [{topic: "sensors/#", database: $DB, collection: events, qos: 2}]
  buffer: {capacity: 75}
  drain: {shutdown-timeout-ms: 0}`)
	g.start()
	g.Stop()
	g.mongoLink.Down()
	payloads := numbered(0, 200)
	var messages []rig.Message
	for _, payload := range payloads {
		messages = append(messages, rig.Message{Topic: "sensors/a", Payload: []byte(payload), QoS: 2})
	}
	g.broker.Publish(messages...)
	g.Start()
	g.AwaitMetric("mqtt_buffer_size", 75)
	g.Stop()
	g.mongoLink.Heal()
	g.start()
	g.wantStored(payloads...)
}

func TestAStopWithAFullLogLosesNoQoS2Message(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	g.set(`profile: durable
wal: {max-bytes: 1MB}
mqtt-mongo-writer:
  mongo-sink: [{topic: "sensors/#", database: $DB, collection: events, qos: 2}]
  drain: {shutdown-timeout-ms: 0}`)
	g.mongoLink.Down()
	g.start()
	g.publish("sensors/a", "first")
	g.AwaitMetric("mqtt_buffer_size", 1)
	large := noise(2 << 20)
	g.broker.Publish(rig.Message{Topic: "sensors/a", Payload: []byte(large), QoS: 2})
	g.awaitStatus("/readyz", 503)
	// This one fits, so the stop logs it.
	g.broker.Publish(rig.Message{Topic: "sensors/a", Payload: []byte("small")}, rig.Message{Topic: "elsewhere", QoS: 1})
	g.Stop()
	g.mongoLink.Heal()
	g.Start()
	g.wantStored("first", "small", large)
}

// noise returns text that hardly compresses.
func noise(size int) string {
	var text strings.Builder
	for text.Len() < size {
		text.WriteString(rand.Text())
	}
	return text.String()
}

// A killed Mosquitto forgets an exchange that the daemon still holds, and uses its id again.
func TestAnIDThatTheBrokerForgotSuppressesNoNewMessage(t *testing.T) {
	t.Parallel()
	eachProtocolOnASavingBroker(t, func(_ *testing.T, g *gateway) {
		publish := func(payload string) {
			g.broker.Publish(rig.Message{Topic: "sensors/a", Payload: []byte(payload), QoS: 2})
		}
		g.set(oneSink, "sensors/#", 2)
		link := g.linkBroker()
		g.saveSession()
		g.start()
		link.HoldRequests()
		publish("first")
		g.wantStored("first")
		g.Kill()
		g.broker.Kill()
		link.Cut()
		link.Heal()
		g.broker.Start()
		g.start()

		link.HoldReplies()
		publish("second")
		link.Cut()
		link.Heal()
		publish("third")
		g.Await("the last message", func() bool {
			all := g.documents("events", 2)
			return all[len(all)-1].Lookup("payload").StringValue() == "third"
		})
		if all := g.documents("events", 2); len(all) != 3 {
			g.t.Fatalf("%d of 3 messages are stored, and %v were taken for copies", len(all), g.Metric("spillway_broker_qos2_resent_total"))
		}
	})
}
