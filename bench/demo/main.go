// Command demo runs the daemon between a real Mosquitto, a real MongoDB and a
// simulated factory, all on loopback, until it is interrupted. It keeps nothing.
package main

import (
	"crypto/rand"
	"flag"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/spillway-edge/spillway/bench/rig"
)

const config = `profile: %s
core: {name: demo}
logging: {format: console}
users: [{userid: demo, password: %q, roles: [admin]}]
mqtt-topic-authorizer: {acl: {admin: ["sensors/#"]}}
mqtt-client: {broker-url: %q}
`

const storing = `mclient: {connection-string: %q}
mqtt-mongo-writer:
  mongo-sink:
    - {topic: "sensors/#", database: iot, collection: events, qos: 1,
       payload-format: json, topic-fields: _/line/machine/sensor}
`

const liveOnly = `mqtt-router: {subscriptions: [{topic: "sensors/#", qos: 1}]}
`

const welcome = `
Spillway is running, with the %[1]s profile.

  Dashboard  %[2]s/
  Sign in    demo / %[3]s
  Broker     %[4]s
  MongoDB    %[5]s

  curl -u demo:%[3]s '%[2]s/mqtt?topic=sensors/line1/oven/temperature'
  curl -u demo:%[3]s -N '%[2]s/mqtt-sse?topic=sensors/line1/%%23'
  curl -u demo:%[3]s '%[2]s/mqtt/status'
  %[6]s status --config %[7]s
%[8]s
Ctrl-C stops everything. The daemon's log follows.

`

func main() {
	binary := flag.String("binary", "bin/spillway", "the daemon")
	profile := flag.String("profile", "telemetry", "telemetry or durable")
	port := flag.Int("port", 0, "the HTTP port (default: any free one)")
	flag.Parse()

	rig.Main(func(s *rig.Scope) {
		broker := rig.StartBroker(s, rig.BrokerOptions{})
		password := strings.ToLower(rand.Text()[:12])
		yaml := fmt.Sprintf(config, *profile, password, broker.URL())
		database, outage := "none, because mongod is not installed: nothing is stored", ""
		if _, err := exec.LookPath("mongod"); err == nil {
			mongo := rig.StartMongo(s)
			yaml += fmt.Sprintf(storing, mongo.URI())
			database = mongo.URI() + ", collection iot.events"
			outage = fmt.Sprintf("\nTo watch an outage, freeze MongoDB with kill -STOP %d, and thaw it with kill -CONT %[1]d.\n", mongo.PID())
		} else {
			yaml += liveOnly
		}

		daemon := rig.NewDaemon(s, *binary)
		if *port != 0 {
			daemon.Port = *port
		}
		daemon.Configure(yaml)
		daemon.Start()
		daemon.AwaitReady()
		factory, publisher := newFactory(), broker.Client()
		fmt.Printf(welcome, *profile, daemon.URL(""), password, broker.URL(), database, *binary, daemon.ConfigFile, outage)

		for shown := 0; daemon.Running(); time.Sleep(tick) {
			for _, m := range factory.step(time.Now()) {
				rig.Check(s, publisher.Publish(m))
			}
			rig.Check(s, publisher.Flush())
			log := daemon.Log()
			fmt.Print(log[shown:])
			shown = len(log)
		}
		s.Fatalf("the daemon ended with status %d", daemon.Wait())
	})
}
