package e2e

import (
	"net"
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
