package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/goccy/go-yaml"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/spillway-edge/spillway/bench/rig"
)

// token signs in the user "tester", an admin who may read every topic.
const token = "e2e-0123456789abcdef0123456789abcdef"

// baseConfig departs from the defaults only to reach the test's servers and to retry sooner.
const baseConfig = `
core: {name: gateway}
users: [{userid: tester, token: ` + token + `, roles: [admin]}]
mqtt-topic-authorizer: {acl: {admin: ["#"]}}
mqtt-client: {reconnect: {initial-delay-ms: 50, max-delay-ms: 200}}
mqtt-mongo-writer:
  mongo-sink: [{topic: "sensors/#", database: $DB, collection: events, qos: 1}]
  drain: {retry-delay-ms: 50}
`

// oneSink replaces that sink, given a filter and a QoS.
const oneSink = `mqtt-mongo-writer: {mongo-sink: [{topic: %q, database: $DB, collection: events, qos: %d}]}`

// clientID is the storage connection's id under baseConfig.
const clientID = "spillway-gateway"

// gateway is a daemon with a broker and a database of its own.
type gateway struct {
	*rig.Daemon
	t      *testing.T
	broker *rig.Broker
	db     *mongo.Database
	// mongoLink lies between the daemon and MongoDB: Down starts an outage and Heal ends it.
	mongoLink *rig.Proxy
	config    map[string]any
}

var databases atomic.Int64

// newGateway returns a gateway that is not started yet, on a Mosquitto with its defaults.
func newGateway(t *testing.T) *gateway {
	t.Helper()
	return newGatewayOn(t, rig.StartBroker(t, rig.BrokerOptions{}), sharedMongo)
}

// newGatewayOn is newGateway on given servers. A data race or a panic in any run of the daemon fails the test.
func newGatewayOn(t *testing.T, broker *rig.Broker, server *rig.Mongo) *gateway {
	t.Helper()
	g := &gateway{
		t: t, broker: broker, config: map[string]any{},
		db:        server.Client.Database(fmt.Sprint("test", databases.Add(1))),
		mongoLink: rig.StartProxy(t, server.Addr),
		Daemon:    rig.NewDaemon(t, binary),
	}
	g.Token = token
	g.set(baseConfig)
	g.set(`mqtt-client: {broker-url: %q}`, broker.URL())
	g.set(`mclient: {connection-string: "mongodb://%s/?directConnection=true"}`, g.mongoLink.Addr)
	t.Cleanup(func() {
		g.Kill()
		if log := g.Crash(); log != "" {
			t.Errorf("the daemon raced or crashed:\n%s", log)
		} else if t.Failed() {
			t.Logf("the daemon's log:\n%s", g.LogTail())
		}
	})
	return g
}

// eachProtocol runs test in parallel, on a new gateway for each version of MQTT.
func eachProtocol(t *testing.T, test func(*testing.T, *gateway)) {
	t.Helper()
	each(t, []string{"mqtt5", "mqtt3"}, func(t *testing.T, protocol string) {
		g := newGateway(t)
		g.set(`mqtt-client: {protocol-version: %s}`, strings.TrimPrefix(protocol, "mqtt"))
		test(t, g)
	})
}

// eachProfile is eachProtocol under each profile.
func eachProfile(t *testing.T, test func(*testing.T, *gateway)) {
	t.Helper()
	each(t, []string{"telemetry", "durable"}, func(t *testing.T, profile string) {
		eachProtocol(t, func(t *testing.T, g *gateway) {
			g.set(`profile: %s`, profile)
			test(t, g)
		})
	})
}

// each runs test in parallel for each name.
func each(t *testing.T, names []string, test func(t *testing.T, name string)) {
	t.Helper()
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, name)
		})
	}
}

// set merges YAML into the configuration file: mappings key by key, while lists,
// scalars and ~ replace. $DB stands for the test's database.
func (g *gateway) set(format string, args ...any) {
	g.t.Helper()
	var overlay map[string]any
	text := strings.ReplaceAll(fmt.Sprintf(format, args...), "$DB", g.db.Name())
	rig.Check(g.t, yaml.Unmarshal([]byte(text), &overlay))
	merge(g.config, overlay)
	merged, err := yaml.Marshal(g.config)
	rig.Check(g.t, err)
	g.Configure(string(merged))
}

func merge(into, from map[string]any) {
	for key, value := range from {
		old, wasMap := into[key].(map[string]any)
		if overlay, isMap := value.(map[string]any); isMap && wasMap {
			merge(old, overlay)
		} else {
			into[key] = value
		}
	}
}

// start runs the daemon and waits until it is subscribed.
func (g *gateway) start() {
	g.t.Helper()
	g.Start()
	g.AwaitReady()
}

// restart is an orderly stop and a start.
func (g *gateway) restart() {
	g.t.Helper()
	g.Stop()
	g.start()
}

// linkBroker puts a proxy between the daemon and the broker, from the next start on.
func (g *gateway) linkBroker() *rig.Proxy {
	g.t.Helper()
	link := rig.StartProxy(g.t, g.broker.Addr)
	g.set(`mqtt-client: {broker-url: "tcp://%s"}`, link.Addr)
	return link
}

// publish sends each payload to topic at QoS 1.
func (g *gateway) publish(topic string, payloads ...string) {
	g.t.Helper()
	messages := make([]rig.Message, len(payloads))
	for i, payload := range payloads {
		messages[i] = rig.Message{Topic: topic, Payload: []byte(payload), QoS: 1}
	}
	g.broker.Publish(messages...)
}

// numbered returns the payloads {"n":from} up to but not including {"n":to}.
func numbered(from, to int) []string {
	var payloads []string
	for n := from; n < to; n++ {
		payloads = append(payloads, fmt.Sprintf(`{"n":%d}`, n))
	}
	return payloads
}

// documents waits for at least n documents in a collection, and returns all in the order of insertion.
func (g *gateway) documents(collection string, n int) []bson.Raw {
	g.t.Helper()
	var all []bson.Raw
	if !rig.Poll(rig.Patience, func() bool {
		cursor, err := g.db.Collection(collection).Find(g.t.Context(), bson.D{})
		rig.Check(g.t, err)
		all = nil
		rig.Check(g.t, cursor.All(g.t.Context(), &all))
		return len(all) >= n || !g.Running()
	}) || len(all) < n {
		g.t.Fatalf("%s has %d documents, want %d", collection, len(all), n)
	}
	return all
}

// wantStored requires that the collection "events" comes to hold exactly these
// text payloads, in this order. It waits for the buffer to empty, so that a surplus shows.
func (g *gateway) wantStored(payloads ...string) {
	g.t.Helper()
	g.documents("events", len(payloads))
	g.AwaitMetric("mqtt_buffer_size", 0)
	var got []string
	for _, document := range g.documents("events", len(payloads)) {
		payload, _ := document.Lookup("payload").StringValueOK()
		got = append(got, payload)
	}
	wantEqual(g.t, "stored", got, payloads)
}

// getJSON requires 200 and decodes the answer.
func getJSON[T any](g *gateway, path string) (value T) {
	g.t.Helper()
	r := g.Get(path)
	if r.Status != http.StatusOK {
		g.t.Fatalf("GET %s: %d %s", path, r.Status, r.Body)
	}
	rig.Check(g.t, json.Unmarshal([]byte(r.Body), &value))
	return value
}

// awaitStatus waits until GET path gives an HTTP status.
func (g *gateway) awaitStatus(path string, status int) {
	g.t.Helper()
	g.Await(fmt.Sprintf("%d from %s", status, path), func() bool { return g.Get(path).Status == status })
}

type problem struct{ Code, Message, Remedy string }

// problems returns what /mqtt/status lists now.
func (g *gateway) problems() []problem {
	g.t.Helper()
	return getJSON[struct{ Problems []problem }](g, "/mqtt/status").Problems
}

// hasProblem reports whether status lists a problem with this code.
func (g *gateway) hasProblem(code string) bool {
	g.t.Helper()
	return slices.ContainsFunc(g.problems(), func(p problem) bool { return p.Code == code })
}

// awaitProblem waits until status lists a problem with this code.
func (g *gateway) awaitProblem(code string) {
	g.t.Helper()
	g.Await("the problem "+code, func() bool { return g.hasProblem(code) })
}

func wantEqual[T comparable](t *testing.T, what string, got, want []T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("%s:\n got %d: %.2000s\nwant %d: %.2000s", what, len(got), fmt.Sprint(got), len(want), fmt.Sprint(want))
	}
}
