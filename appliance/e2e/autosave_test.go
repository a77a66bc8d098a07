package e2e

import (
	"encoding/json"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spillway-edge/spillway/bench/rig"
)

// A killed Mosquitto resumes the session as it last saved it, with the filters of that time.
func TestAChangeOfFiltersOutlivesABrokerThatGoesBackToAnOlderSave(t *testing.T) {
	t.Parallel()
	each(t, []string{"broker alone", "whole machine"}, func(t *testing.T, killed string) {
		eachProtocolOnASavingBroker(t, func(_ *testing.T, g *gateway) {
			g.set(oneSink, "sensors/a", 1)
			g.saveSession()
			g.set(oneSink, "sensors/#", 1)
			g.start()
			g.awaitReplayed("sensors/#")
			if killed == "whole machine" {
				g.Kill()
			}
			g.broker.Kill()
			g.broker.Start()
			if killed == "whole machine" {
				g.Start()
			}

			g.Await("the new filter alone", func() bool {
				return slices.Equal(g.broker.Subscriptions(), []string{clientID + " 1 sensors/#"}) &&
					strings.Contains(g.broker.Log(), clientID+" sensors/a\n")
			})
			g.publish("sensors/a", "under both filters")
			g.publish("sensors/b", "under the new one")
			g.wantStored("under both filters", "under the new one")
		})
	})
}

func TestAReconnectAfterAChangeOfFiltersStoresNoRetainedValueAgain(t *testing.T) {
	t.Parallel()
	eachProtocol(t, func(_ *testing.T, g *gateway) {
		link := g.linkBroker()
		g.start()
		// At QoS 0, so that the cut cannot cause a redelivery.
		g.broker.Publish(rig.Message{Topic: "alarms/a", Payload: []byte("retained"), Retain: true})
		g.set(oneSink, "alarms/#", 1)
		g.restart()
		g.awaitReplayed("alarms/#")
		g.wantStored("retained")

		link.Cut()
		g.AwaitMetric("spillway_broker_connects_total", 2)
		g.AwaitReady()
		g.publish("alarms/b", "after")
		g.wantStored("retained", "after")
	})
}

// Mosquitto saves a session without its shared subscriptions, and resumes it all the same.
func TestASharedSubscriptionOutlivesABrokerRestart(t *testing.T) {
	t.Parallel()
	eachProtocolOnASavingBroker(t, func(_ *testing.T, g *gateway) {
		g.set(`mqtt-mongo-writer: {shared-subscriptions: true}`)
		g.start()
		g.broker.Stop()
		g.broker.Start()
		g.awaitSubscription("1 $share/spillway/sensors/#")
		g.publish("sensors/a", "after")
		g.wantStored("after")
	})
}

// eachProtocolOnASavingBroker is eachProtocol under durable, on a Mosquitto with persistence.
func eachProtocolOnASavingBroker(t *testing.T, test func(*testing.T, *gateway)) {
	t.Helper()
	each(t, []string{"5", "3"}, func(t *testing.T, protocol string) {
		g := newGatewayOn(t, rig.StartBroker(t, rig.BrokerOptions{Persistence: true}), sharedMongo)
		g.set(`{profile: durable, mqtt-client: {protocol-version: %s}}`, protocol)
		test(t, g)
	})
}

// awaitSubscription waits until this run of the broker has given the storage connection "qos filter".
func (g *gateway) awaitSubscription(subscription string) {
	g.t.Helper()
	g.Await("the subscription "+subscription, func() bool { return slices.Contains(g.broker.Subscriptions(), clientID+" "+subscription) })
}

func TestAChangeOfFiltersOutlivesARestartAndThenAnOlderSave(t *testing.T) {
	t.Parallel()
	eachProtocolOnASavingBroker(t, func(_ *testing.T, g *gateway) {
		g.set(oneSink, "sensors/a", 1)
		g.saveSession()
		g.set(oneSink, "sensors/#", 1)
		g.start()
		g.awaitReplayed("sensors/#")
		g.restart()
		g.broker.Kill()
		g.broker.Start()
		g.awaitSubscription("1 sensors/#")
		g.publish("sensors/b", "after")
		g.wantStored("after")
	})
}

func TestAChangeOfQoSOutlivesAnOlderSave(t *testing.T) {
	t.Parallel()
	eachProtocolOnASavingBroker(t, func(t *testing.T, g *gateway) {
		g.set(oneSink, "sensors/#", 0)
		g.saveSession()
		g.set(oneSink, "sensors/#", 2)
		g.start()
		g.broker.Kill()
		g.broker.Start()
		g.awaitSubscription("2 sensors/#")
		g.broker.Publish(rig.Message{Topic: "sensors/a", Payload: []byte("after"), QoS: 2})
		if qos := g.documents("events", 1)[0].Lookup("qos").AsInt64(); qos != 2 {
			t.Errorf("delivered at QoS %d", qos)
		}
	})
}

// A change of sinks gives every filter a new identifier, the unchanged ones too.
func TestAnInheritedSessionsIdentifiersOutliveAnOlderSave(t *testing.T) {
	t.Parallel()
	g := newGatewayOn(t, rig.StartBroker(t, rig.BrokerOptions{Persistence: true}), sharedMongo)
	host, port, _ := net.SplitHostPort(g.broker.Addr)
	rig.Run(t, "mosquitto_sub", "-h", host, "-p", port, "-i", clientID, "-c", "-E", "-q", "1", "-t", "sensors/a")
	g.saveSession()
	// As a stop after an hour's connection leaves it.
	var session map[string]any
	content, err := os.ReadFile(filepath.Join(g.StateDir, "session.json"))
	rig.Check(t, err)
	rig.Check(t, json.Unmarshal(content, &session))
	delete(session, "changed")
	content, err = json.Marshal(session)
	rig.Check(t, err)
	rig.WriteFile(t, g.StateDir, "session.json", string(content))

	g.set(`mqtt-mongo-writer:
  mongo-sink: [{topic: "sensors/#", database: $DB, collection: events, qos: 1}, {topic: "alarms/#", database: $DB, collection: events, qos: 1}]`)
	g.start()
	g.broker.Kill()
	g.broker.Start()
	g.awaitSubscription("1 alarms/#")
	g.AwaitReady()
	g.publish("sensors/b", "shows our identifier")
	g.publish("sensors/a", "under both filters")
	g.publish("sensors/b", "last")
	g.wantStored("shows our identifier", "under both filters", "last")
}

// saveSession has the broker save a session with the configured filters, and leaves the daemon stopped.
func (g *gateway) saveSession() {
	g.t.Helper()
	g.start()
	g.Stop()
	g.broker.Stop()
	g.broker.Start()
}

// awaitReplayed waits until session.json says that the filter's retained values have arrived.
func (g *gateway) awaitReplayed(filter string) {
	g.t.Helper()
	g.Await("the replay of "+filter, func() bool {
		var session struct{ Replayed []string }
		content, err := os.ReadFile(filepath.Join(g.StateDir, "session.json"))
		return err == nil && json.Unmarshal(content, &session) == nil && slices.Contains(session.Replayed, filter)
	})
}
