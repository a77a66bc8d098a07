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
