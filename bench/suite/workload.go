package suite

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/spillway-edge/spillway/bench/rig"
)

const (
	defaultWindow = 20 // Mosquitto's max_inflight_messages
	// wideWindow lets peers, which speak only MQTT 3.1.1, have whole batches in flight.
	wideWindow = 20_000
	token      = "benchmark-token-0123456789abcdef"
)

// workload is the input of a case and the set-up that takes it. The zero value is
// readings of about 110 bytes on 100 topics, at QoS 1, into one sink.
type workload struct {
	messages, size, topics int
	qos0, qos2             bool
	// filters are the sinks'. Each has a collection of its own.
	filters []string

	window     int
	brokerConf string // more lines for Mosquitto
	scheme     string // of the broker-url: tcp, ssl or ws
	mongoRTT   time.Duration
	fsyncDelay time.Duration
	oneCore    bool

	// More YAML for the daemon: entries of these blocks, and whole top-level lines.
	client, sink, writer, top string

	// beside puts more load on the daemon, until the function that it returns is called.
	beside func(*trial, *rig.Daemon) (stop func())
	// lone adds the latency of a single message.
	lone bool
}

func (w workload) qos() byte {
	switch {
	case w.qos0:
		return 0
	case w.qos2:
		return 2
	}
	return 1
}

func (w workload) sinks() []string {
	if w.filters == nil {
		return []string{"sensors/#"}
	}
	return w.filters
}

func collection(sink int) string { return fmt.Sprint("events", sink) }

// site is where a subject finds its servers.
type site struct {
	broker                     *rig.Broker
	brokerURL, mongoAddr, name string
}

// site starts a broker that never discards, and makes the collections. Left to
// itself, Telegraf would make a time series and so do other work than the rest.
func (t *trial) site(w workload) site {
	b := rig.StartBroker(t, rig.BrokerOptions{
		Window: cmp.Or(w.window, wideWindow), MaxQueued: 100_000_000,
		TLS: w.scheme == "ssl", WebSocket: w.scheme == "ws",
		Extra: "queue_qos0_messages true\n" + w.brokerConf,
	})
	s := site{broker: b, mongoAddr: t.mongo.Addr, name: "subject"}
	s.brokerURL = map[string]string{"": b.URL(), "ssl": "ssl://" + b.TLSAddr, "ws": "ws://" + b.WebSocketAddr}[w.scheme]
	if w.mongoRTT > 0 {
		link := rig.StartProxy(t, t.mongo.Addr)
		link.Delay(w.mongoRTT / 2)
		s.mongoAddr = link.Addr
	}
	t.createCollections(len(w.sinks()))
	return s
}

// withoutMongo returns the site with a MongoDB that refuses connections.
func (t *trial) withoutMongo(s site) site {
	s.mongoAddr = rig.Loopback(rig.Port(t))
	return s
}

// daemon prepares the subject's daemon without starting it.
func (t *trial) daemon(w workload, s site) *rig.Daemon {
	d := rig.NewDaemon(t, t.Binary)
	d.Token = token
	t.configure(d, w, s)
	return d
}

func (t *trial) configure(d *rig.Daemon, w workload, s site) {
	var sinks []string
	for i, filter := range w.sinks() {
		sinks = append(sinks, mapping(fmt.Sprintf("topic: %q, database: %s, collection: %s, qos: %d",
			filter, t.db.Name(), collection(i), w.qos()), w.sink))
	}
	var trust string
	if w.scheme == "ssl" {
		trust = fmt.Sprintf("tls-ca-file: %q", s.broker.Certs.CA)
	}
	d.Configure(fmt.Sprintf(`profile: %s
core: {name: %s}
users: [{userid: bench, token: %s, roles: [reader]}]
mqtt-topic-authorizer: {acl: {reader: ["#"]}}
mclient: {connection-string: "mongodb://%s"}
mqtt-client: %s
mqtt-mongo-writer: %s
%s
%s`, t.subject.profile, s.name, token, s.mongoAddr,
		mapping(fmt.Sprintf("broker-url: %q", s.brokerURL), trust, w.client),
		mapping("mongo-sink: ["+strings.Join(sinks, ", ")+"]", t.subject.writer, w.writer),
		t.subject.top, w.top))
}

// mapping joins the entries that are not empty into a YAML mapping.
func mapping(first string, more ...string) string {
	for _, entry := range more {
		if entry != "" {
			first += ", " + entry
		}
	}
	return "{" + first + "}"
}
