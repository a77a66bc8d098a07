package e2e

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"testing"

	"github.com/spillway-edge/spillway/bench/rig"
)

func TestWhatAResumedSessionOwesIsStored(t *testing.T) {
	t.Parallel()
	eachProfile(t, func(_ *testing.T, g *gateway) {
		g.start()
		g.Stop()
		owed := numbered(0, 300)
		g.publish("sensors/temp", owed...)
		g.start()
		g.wantStored(owed...)
	})
}

func TestRedeliveryAfterAMissedAcknowledgement(t *testing.T) {
	t.Parallel()
	const payload, last = `{"messageId":"a"}`, `{"messageId":"b"}`
	stored := map[string][]string{"auto": {payload, payload, last}, "payload-field": {payload, last}}
	each(t, []string{"auto", "payload-field"}, func(t *testing.T, strategy string) {
		eachProtocol(t, func(_ *testing.T, g *gateway) {
			g.set(`mqtt-mongo-writer: {id-strategy: %s}`, strategy)
			link := g.linkBroker()
			g.start()
			link.HoldRequests()
			g.publish("sensors/temp", payload)
			g.wantStored(payload)

			link.Cut()
			link.Heal()
			g.publish("sensors/temp", last)
			g.AwaitMetric("mqtt_router_messages_received", 3)
			g.wantStored(stored[strategy]...)
		})
	})
}

func TestSinkAndStreamShareOneSubscription(t *testing.T) {
	t.Parallel()
	eachProtocol(t, func(t *testing.T, g *gateway) {
		g.start()
		stream := g.Stream("/mqtt-sse?topic=sensors/temp")
		g.publish("sensors/temp", "21.5")
		g.wantStored("21.5")
		g.publish("sensors/temp", "end") // a second copy of the first would come before it

		g.wantStored("21.5", "end")
		wantEqual(t, "events", stream.Messages(2), []string{"21.5", "end"})
		wantEqual(t, "subscriptions at the broker", g.broker.Subscriptions(), []string{clientID + " 1 sensors/#"})
		g.AwaitMetric("mqtt_router_messages_received", 2)
	})
}

// jsonMessage is a message as REST and an SSE envelope give it.
type jsonMessage struct {
	Topic, Payload, PayloadEncoding string
	Retain                          bool
}

func TestRetainedValuesAcrossARestart(t *testing.T) {
	t.Parallel()
	const kept, passing = "/mqtt?topic=sensors/kept", "/mqtt?topic=sensors/passing"
	eachProfile(t, func(t *testing.T, g *gateway) {
		g.start()
		g.broker.Publish(rig.Message{Topic: "sensors/kept", Payload: []byte("kept"), QoS: 1, Retain: true})
		g.publish("sensors/passing", "passing")
		g.wantStored("kept", "passing")
		g.awaitStatus(passing, http.StatusOK)

		g.restart()
		g.awaitStatus(kept, http.StatusOK)
		if m := getJSON[jsonMessage](g, kept); m.Payload != "kept" || !m.Retain {
			t.Errorf("the retained value is %+v", m)
		}
		if r := g.Get(passing); r.Status != http.StatusNotFound {
			t.Errorf("a topic without a retained value: %d %s", r.Status, r.Body)
		}
		g.publish("sensors/other", "end")
		g.wantStored("kept", "passing", "end")

		// At once: before the message behind it shows.
		g.broker.Publish(rig.Message{Topic: "sensors/kept", QoS: 1, Retain: true}, rig.Message{Topic: "sensors/behind", Payload: []byte("x"), QoS: 1})
		g.awaitStatus("/mqtt?topic=sensors/behind", http.StatusOK)
		if r := g.Get(kept); r.Status != http.StatusNotFound {
			t.Errorf("after an empty retained message: %d %s", r.Status, r.Body)
		}
	})
}

func TestUngrantedFilterGetsTheExactRefusal(t *testing.T) {
	t.Parallel()
	eachProtocol(t, func(t *testing.T, g *gateway) {
		g.set(`mqtt-topic-authorizer: {acl: {admin: ["sensors/+"]}}`)
		g.start()
		for _, filter := range []string{"sensors/#", "sensors/a/b", "secret/+"} {
			for _, path := range []string{"/mqtt", "/mqtt-sse"} {
				want := `{"msg":"Not authorized for topic: ` + filter + `"}`
				if r := g.Get(path + "?topic=" + filter); r.Status != http.StatusForbidden || r.Body != want {
					t.Errorf("%s, %s: %d %q, want 403 %q", path, filter, r.Status, r.Body, want)
				}
			}
		}
		g.publish("sensors/a", "granted")
		g.awaitStatus("/mqtt?topic=sensors/a", http.StatusOK)
		wantEqual(t, "subscriptions at the broker", g.broker.Subscriptions(), []string{clientID + " 1 sensors/#"})
	})
}

func TestEveryByteValueSurvives(t *testing.T) {
	t.Parallel()
	payload := make([]byte, 256)
	for i := range payload {
		payload[i] = byte(i)
	}
	// The first half alone is UTF-8, and so travels as text with every control character in it.
	ascii := payload[:128]
	encoded := jsonMessage{Topic: "sensors/binary", Payload: base64.StdEncoding.EncodeToString(payload), PayloadEncoding: "base64"}
	text := jsonMessage{Topic: "sensors/text", Payload: string(ascii), PayloadEncoding: "text"}

	eachProfile(t, func(t *testing.T, g *gateway) {
		g.set(`mqtt-mongo-writer: {drain: {shutdown-timeout-ms: 100}}`)
		g.mongoLink.Down()
		g.start()
		bare, wrapped := g.Stream("/mqtt-sse?topic=sensors/binary"), g.Stream("/mqtt-sse?topic=sensors/#&envelope=true")
		g.broker.Publish(rig.Message{Topic: encoded.Topic, Payload: payload, QoS: 1}, rig.Message{Topic: text.Topic, Payload: ascii, QoS: 1})

		wantEqual(t, "bare events", bare.Messages(1), []string{encoded.Payload})
		var envelopes []jsonMessage
		for _, data := range wrapped.Messages(2) {
			var m jsonMessage
			rig.Check(t, json.Unmarshal([]byte(data), &m))
			envelopes = append(envelopes, m)
		}
		wantEqual(t, "envelopes", envelopes, []jsonMessage{encoded, text})
		wantEqual(t, "last values", getJSON[[]jsonMessage](g, "/mqtt?topic=sensors/%2B"), []jsonMessage{encoded, text})

		g.AwaitMetric("mqtt_buffer_size", 2)
		g.restart() // so that they pass through the log too
		g.mongoLink.Heal()
		documents := g.documents("events", 2)
		_, storedBinary, _ := documents[0].Lookup("payload").BinaryOK()
		storedText, _ := documents[1].Lookup("payload").StringValueOK()
		if !bytes.Equal(storedBinary, payload) || storedText != string(ascii) {
			t.Errorf("stored %v", documents)
		}
	})
}
