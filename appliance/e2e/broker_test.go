package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/spillway-edge/spillway/bench/rig"
)

type brokerStatus struct {
	Connected, Backpressure bool
	Protocol                string
	Widened                 []string
	Live                    *struct{ Subscribed bool }
}

func (g *gateway) brokerStatus() brokerStatus {
	g.t.Helper()
	return getJSON[struct{ Broker brokerStatus }](g, "/mqtt/status").Broker
}

func TestEveryTransportCarriesMessages(t *testing.T) {
	t.Parallel()
	each(t, []string{"mqtts", "tls flag", "mutual", "ws", "wss"}, func(t *testing.T, transport string) {
		b := rig.StartBroker(t, rig.BrokerOptions{TLS: true, WebSocket: strings.HasPrefix(transport, "ws")})
		g := newGatewayOn(t, b, sharedMongo)
		g.set(`mqtt-client: {%s}`, map[string]string{
			"mqtts":    fmt.Sprintf(`broker-url: "mqtts://%s", tls-ca-file: %q`, b.TLSAddr, b.Certs.CA),
			"tls flag": fmt.Sprintf(`broker-url: "tcp://%s", tls: true, tls-ca-file: %q, protocol-version: 3`, b.TLSAddr, b.Certs.CA),
			"mutual": fmt.Sprintf(`broker-url: "ssl://%s", tls-ca-file: %q, tls-cert-file: %q, tls-key-file: %q`,
				b.MutualTLSAddr, b.Certs.CA, b.Certs.ClientCert, b.Certs.ClientKey),
			"ws":  fmt.Sprintf(`broker-url: "ws://%s/mqtt"`, b.WebSocketAddr),
			"wss": fmt.Sprintf(`broker-url: "wss://%s", tls-ca-file: %q`, b.WebSocketTLSAddr, b.Certs.CA),
		}[transport])
		g.start()
		payloads := append(numbered(0, 300), strings.Repeat("large ", 50_000))
		g.publish("sensors/a", payloads...)
		g.wantStored(payloads...)
		g.restart() // the last acknowledgements arrived, so nothing comes again
		g.publish("sensors/a", "after")
		g.wantStored(append(payloads, "after")...)
	})
}

func TestConnectionFailuresAreToldApart(t *testing.T) {
	t.Parallel()
	const password = "not-the-password"
	b := rig.StartBroker(t, rig.BrokerOptions{TLS: true, Users: map[string]string{"plc": "right"}})
	silent := rig.StartProxy(t, b.Addr)
	silent.BlackHole()
	for name, c := range map[string]struct{ client, code string }{
		"password, 5":     {`protocol-version: 5`, "broker-credentials"},
		"password, 3.1.1": {`protocol-version: 3`, "broker-credentials"},
		"unknown CA":      {fmt.Sprintf(`broker-url: "mqtts://%s"`, b.TLSAddr), "broker-tls"},
		"no certificate":  {fmt.Sprintf(`broker-url: "mqtts://%s", tls-ca-file: %q`, b.MutualTLSAddr, b.Certs.CA), "broker-tls"},
		"plain port":      {fmt.Sprintf(`broker-url: "mqtts://%s"`, b.Addr), "broker-tls"},
		// Go refuses an empty label by itself, so no query leaves the machine.
		"no such host": {`broker-url: "tcp://no..host"`, "broker-dns"},
		"closed port":  {fmt.Sprintf(`broker-url: "tcp://%s"`, rig.Loopback(rig.Port(t))), "broker-refused"},
		"silence":      {fmt.Sprintf(`broker-url: "tcp://%s", connect-timeout-seconds: 1`, silent.Addr), "broker-timeout"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := newGatewayOn(t, b, sharedMongo)
			g.set(`mqtt-client: {username: plc, password: %s, %s}`, password, c.client)
			g.Start()
			g.awaitProblem(c.code)
			g.AwaitLog(c.code)
			if g.Answers("/readyz") || strings.Contains(g.Log()+g.Get("/mqtt/status").Body, password) {
				t.Error("the daemon claims to be ready, or shows the password")
			}
		})
	}
}

func TestAHalfOpenLinkIsFoundAndReplaced(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	link := g.linkBroker()
	g.set(`mqtt-client: {keep-alive-seconds: 2, connect-timeout-seconds: 1}`)
	g.start()
	link.BlackHole()
	g.awaitProblem("broker-timeout")
	g.awaitStatus("/readyz", http.StatusServiceUnavailable)
	link.Cut()
	g.publish("sensors/a", "meanwhile")
	link.Heal()
	g.wantStored("meanwhile")
}

func TestAForgottenSessionIsNamedAndRebuilt(t *testing.T) {
	t.Parallel()
	eachProtocol(t, func(t *testing.T, g *gateway) {
		g.start()
		if g.hasProblem("broker-session-lost") {
			t.Fatal("a first start has no session to lose")
		}
		g.broker.Kill()
		g.broker.Start()
		g.awaitProblem("broker-session-lost")
		g.AwaitReady()
		g.publish("sensors/a", "again")
		g.wantStored("again")
	})
}

func TestASessionGivenUpWithItsSinksIsNamedAndNotBlamedOnTheBroker(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	g.start()
	g.set(`mqtt-mongo-writer: {enabled: false}`)
	g.restart()
	g.awaitProblem("broker-session-abandoned")

	g.set(`mqtt-mongo-writer: {enabled: true}`)
	g.restart()
	g.publish("sensors/a", "again")
	g.wantStored("again")
	if g.hasProblem("broker-session-lost") {
		t.Error("the broker gets the blame")
	}
}

func TestASessionMadeForAnUnansweredConnectIsSubscribed(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	link := g.linkBroker()
	g.start()
	link.HoldReplies()
	g.broker.Kill()
	g.broker.Start()
	link.Cut()
	g.Await("the broker to make a new session", func() bool { return strings.Contains(g.broker.Log(), " as "+clientID+" ") })
	link.Down()
	link.Heal()
	g.AwaitReady()
	g.publish("sensors/a", "again")
	g.wantStored("again")
}

func TestTwoDaemonsWithOneClientIDAreNamed(t *testing.T) {
	t.Parallel()
	eachProtocol(t, func(t *testing.T, g *gateway) {
		twin := newGatewayOn(t, g.broker, sharedMongo)
		g.Start()
		twin.Start()
		g.awaitProblem("broker-client-id-conflict")
		twin.awaitProblem("broker-client-id-conflict")
	})
}

func TestALoweredQoSIsNamed(t *testing.T) {
	t.Parallel()
	port := rig.Port(t)
	limited := rig.BrokerOptions{Extra: fmt.Sprintf("listener %d 127.0.0.1\nmax_qos 0", port)}
	g := newGatewayOn(t, rig.StartBroker(t, limited), sharedMongo)
	g.set(`mqtt-client: {broker-url: "tcp://%s"}`, rig.Loopback(port))
	g.start()
	g.awaitProblem("broker-qos-lowered")
}

func TestTheWillIsSentOnlyAfterACrash(t *testing.T) {
	t.Parallel()
	eachProtocol(t, func(t *testing.T, g *gateway) {
		watcher := g.broker.Client()
		rig.Check(t, watcher.Subscribe("gateways/#", 1))
		g.set(`mqtt-client: {will: {topic: gateways/one, payload: orderly, qos: 1}}`)
		g.start()
		g.set(`mqtt-client: {will: {payload: crashed}}`)
		g.restart()
		g.Kill()
		rig.Eventually(t, "the will", func() bool { return len(watcher.Received()) > 0 })
		if got := string(watcher.Received()[0].Payload); got != "crashed" {
			t.Errorf("the first will was %q", got)
		}
	})
}

func TestAnOversizeMessageCostsOnlyItself(t *testing.T) {
	t.Parallel()
	eachProtocol(t, func(t *testing.T, g *gateway) {
		g.set(`mqtt-client: {max-message-bytes: 1KB}`)
		g.start()
		fits := strings.Repeat("x", 1024)
		g.publish("sensors/a", "before", strings.Repeat("x", 3<<20), fits)
		g.wantStored("before", fits)
		if letter := g.documents("mqtt-dead-letter", 1)[0].String(); !strings.Contains(letter, "sensors/a") || !strings.Contains(letter, fmt.Sprint(3<<20)) {
			t.Errorf("the dead letter lacks the topic or the size: %s", letter)
		}
		g.AwaitMetric("spillway_broker_oversize_total", 1)
		g.restart() // it was acknowledged, so it does not come again
		g.publish("sensors/a", "after")
		g.wantStored("before", fits, "after")
		g.AwaitMetric("spillway_broker_oversize_total", 0)
	})
}

func TestMQTT5PropertiesAreKept(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	g.start()
	g.broker.Publish(rig.Message{Topic: "sensors/a", Payload: []byte("x"), QoS: 1, Properties: &packets.Properties{
		User:        []packets.User{{Key: "k", Value: "2"}, {Key: "k", Value: "1"}},
		ContentType: "text/plain", CorrelationData: []byte{0, 255}, ResponseTopic: "replies", PayloadFormat: new(byte(1)),
	}})
	stored := g.documents("events", 1)[0]
	if _, data := stored.Lookup("mqtt5", "correlationData").Binary(); !bytes.Equal(data, []byte{0, 255}) || stored.Lookup("mqtt5", "userProperties", "1", "value").StringValue() != "1" {
		t.Errorf("stored %s", stored)
	}
	const want = `"mqtt5":{"userProperties":[{"name":"k","value":"2"},{"name":"k","value":"1"}],"contentType":"text/plain",` +
		`"correlationData":"AP8=","responseTopic":"replies","payloadFormatIndicator":1}`
	if body := g.Get("/mqtt?topic=sensors/a").Body; !strings.Contains(body, want) || g.brokerStatus().Protocol != "5" {
		t.Errorf("served %s", body)
	}
}

func TestEachQoSIsStoredOnce(t *testing.T) {
	t.Parallel()
	eachProfile(t, func(t *testing.T, g *gateway) {
		g.set(`mqtt-mongo-writer: {mongo-sink: [{topic: "sensors/#", database: $DB, collection: events, qos: 2}]}`)
		g.start()
		for qos := range byte(3) {
			var messages []rig.Message
			for _, payload := range numbered(100*int(qos), 100*int(qos+1)) {
				messages = append(messages, rig.Message{Topic: "sensors/a", Payload: []byte(payload), QoS: qos})
			}
			g.broker.Publish(messages...)
			if got := g.documents("events", 100*int(qos+1))[100*int(qos)].Lookup("qos").AsInt64(); got != int64(qos) {
				t.Errorf("stored QoS %d, want %d", got, qos)
			}
		}
		g.wantStored(numbered(0, 300)...)
	})
}

func TestARemovedFilterIsUnsubscribed(t *testing.T) {
	t.Parallel()
	eachProtocol(t, func(_ *testing.T, g *gateway) {
		g.start()
		g.set(`mqtt-mongo-writer: {mongo-sink: [{topic: "sensors/kept", database: $DB, collection: events}]}`)
		g.restart()
		g.Await("the old filter to go", func() bool { return slices.Equal(g.broker.Subscriptions(), []string{clientID + " 1 sensors/kept"}) })
		g.publish("sensors/other", "no")
		g.publish("sensors/kept", "yes")
		g.wantStored("yes")
		g.AwaitMetric("mqtt_router_messages_received", 1)
	})
}

func TestAnUnsetClockIsShownAndMarked(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	// A build from the future stands in for a clock in the past.
	program, err := os.ReadFile(binary)
	rig.Check(t, err)
	g.Args[0] = rig.WriteFile(t, t.TempDir(), "spillway", string(bytes.ReplaceAll(program, []byte("1700000000"), []byte("4100000000"))))
	rig.Check(t, os.Chmod(g.Args[0], 0o700))
	g.start()
	g.awaitProblem("clock-unset")
	g.publish("sensors/a", "x")
	if stored := g.documents("events", 1)[0]; !stored.Lookup("clockUnset").Boolean() {
		t.Errorf("stored %s", stored)
	}
}
