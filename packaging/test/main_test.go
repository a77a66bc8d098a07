//go:build packages

package test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/spillway-edge/spillway/bench/ledger"
	"github.com/spillway-edge/spillway/bench/rig"
)

const nextVersion = "9999.0.0"

var (
	repository string
	dist       string // what make package wrote
	nextDist   string // packages of nextVersion for this machine, to upgrade to
	mongod     *rig.Mongo
)

// These install the package for this machine, from dist or from nextDist.
var (
	installDeb = "dpkg -i /dist/*_" + runtime.GOARCH + ".deb"
	upgradeDeb = "dpkg -i /next/*.deb"
	// The machine is Debian, so rpm knows of no /bin/sh or useradd.
	installRPM = "rpm -i --nodeps /dist/*.$(uname -m).rpm"
	upgradeRPM = "rpm -U --nodeps /next/*.rpm"
)

func TestMain(m *testing.M) {
	status := 1
	rig.Main(func(s *rig.Scope) {
		var err error
		repository, err = filepath.Abs("../..")
		rig.Check(s, err)
		dist, nextDist = filepath.Join(repository, "dist"), s.TempDir()
		rig.Run(s, "make", "-C", repository, "package", "ARCHES="+runtime.GOARCH, "PACKAGE_VERSION="+nextVersion, "DIST="+nextDist)
		mongod = rig.StartMongo(s)
		status = m.Run()
	})
	os.Exit(status)
}

// plant is what lies around a gateway: a broker, a database behind a link that can
// fail, and a ledger of what was published.
type plant struct {
	t         *testing.T
	broker    *rig.Broker
	mongoLink *rig.Proxy
	events    *mongo.Collection
	ledger    *ledger.Ledger
}

var databases atomic.Int64

func newPlant(t *testing.T) *plant {
	t.Helper()
	sample, err := os.ReadFile("../mosquitto.conf")
	rig.Check(t, err)
	return &plant{
		t: t,
		broker: rig.StartBroker(t, rig.BrokerOptions{
			Users: map[string]string{"gateway": `pa$s w"rd`}, Persistence: true, Extra: string(sample),
		}),
		mongoLink: rig.StartProxy(t, mongod.Addr),
		events:    mongod.Client.Database(fmt.Sprint("plant", databases.Add(1))).Collection("events"),
		ledger:    ledger.New(ledger.Options{Seed: 1}),
	}
}

// brokerPassword is the line of spillway.env that config needs.
const brokerPassword = `MQTT_PASSWORD=pa$s w"rd`

// config is a configuration for this plant, without http-listener and state-dir.
func (p *plant) config(profile string) string {
	return fmt.Sprintf(`profile: %s
mqtt-client: {broker-url: %q, username: gateway, password: "${MQTT_PASSWORD}"}
mclient: {connection-string: "mongodb://%s/?directConnection=true"}
mqtt-mongo-writer:
  mongo-sink: [{topic: "sensors/#", database: %s, collection: events}]
  drain: {shutdown-timeout-ms: 500}
`, profile, p.broker.URL(), p.mongoLink.Addr, p.events.Database().Name())
}

// publish sends n readings, which must all be stored in the end.
func (p *plant) publish(n int) {
	p.t.Helper()
	messages := make([]rig.Message, n)
	for i := range messages {
		reading := p.ledger.Next()
		messages[i] = rig.Message{Topic: reading.Topic, Payload: reading.Payload, QoS: 1}
	}
	p.broker.Publish(messages...)
	p.ledger.Must(0, p.ledger.Len())
}

// wantStored waits until MongoDB holds each reading exactly once.
func (p *plant) wantStored() {
	p.t.Helper()
	rig.Poll(rig.Patience, func() bool {
		n, err := p.events.CountDocuments(p.t.Context(), bson.D{})
		return err == nil && int(n) >= p.ledger.Len()
	})
	report, err := p.ledger.Check(p.t.Context(), p.events)
	rig.Check(p.t, err)
	if !report.Exact() {
		p.t.Fatal(report)
	}
}

// site is a machine that runs the packaged service in a plant.
type site struct {
	*machine
	*plant
	yaml string // its configuration
	port int
}

const configFile = "/etc/spillway/spillway.yaml"

func newSite(t *testing.T, install, profile string, nspawnFlags ...string) *site {
	t.Helper()
	s := &site{machine: boot(t, nspawnFlags...), plant: newPlant(t), port: rig.Port(t)}
	s.yaml = s.config(profile) + fmt.Sprintf("http-listener: {port: %d}\n", s.port)
	s.setUp(install)
	return s
}

// setUp takes the steps of a first installation, up to a daemon that is subscribed.
func (s *site) setUp(install string) {
	s.machine.t.Helper()
	s.want(install, "systemctl enable --now spillway")
	s.write(configFile, s.yaml)
	s.write("/etc/spillway/spillway.env", brokerPassword+"\n")
	s.run("spillway check --connect")
	s.run("systemctl enable --now spillway")
	s.await("spillway status", "status   ok")
}

// buildBacklog cuts off MongoDB and has the daemon take n readings.
func (s *site) buildBacklog(n int) {
	s.machine.t.Helper()
	s.mongoLink.Down()
	s.publish(n)
	s.await("spillway status", fmt.Sprintf("backlog  %d waiting", n))
}
