package e2e

import (
	"net"
	"slices"
	"testing"

	"github.com/spillway-edge/spillway/bench/rig"
)

// As when switching from RESTHeart: the old program spoke MQTT 3.1.1, and left
// subscriptions in its session that Spillway does not know.
func TestKeepingAnotherProgramsClientIDKeepsItsQueue(t *testing.T) {
	t.Parallel()
	eachProtocol(t, func(t *testing.T, g *gateway) {
		host, port, _ := net.SplitHostPort(g.broker.Addr)
		rig.Run(t, "mosquitto_sub", "-h", host, "-p", port, "-V", "311", "-i", "restheart-default", "-c", "-E", "-q", "1",
			"-t", "sensors/#", "-t", "sensors/a", "-t", "other/#")
		g.publish("sensors/a", "queued")
		g.publish("other/a", "no sink wants this")

		g.set(`mqtt-client: {client-id: restheart-default}`)
		g.start()
		g.publish("sensors/b", "shows our identifier")
		g.publish("sensors/a", "same", "same")
		g.publish("sensors/b", "last")
		g.wantStored("queued", "shows our identifier", "same", "same", "last")
	})
}

// The broker's queue then has messages with today's filter ahead of some with another.
func TestAFilterChangedAndChangedBackLosesNothingOfAnInheritedSession(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	host, port, _ := net.SplitHostPort(g.broker.Addr)
	rig.Run(t, "mosquitto_sub", "-h", host, "-p", port, "-i", clientID, "-c", "-E", "-q", "1", "-t", "other/#")
	g.set(`mqtt-mongo-writer: {buffer: {capacity: 1}, drain: {shutdown-timeout-ms: 0}}`)
	g.mongoLink.Down()
	g.start()
	g.Stop()
	g.publish("sensors/a", numbered(0, 5)...)

	g.set(oneSink, "sensors/+", 1)
	g.Start()
	g.Await("the other filter alone", func() bool {
		return slices.Contains(g.broker.Subscriptions(), clientID+" 1 sensors/+") && !slices.Contains(g.broker.Subscriptions(), clientID+" 1 sensors/#")
	})
	g.Stop()
	g.publish("sensors/a", numbered(5, 10)...)

	g.set(oneSink, "sensors/#", 1)
	g.mongoLink.Heal()
	g.start()
	g.wantStored(numbered(0, 10)...)
}
