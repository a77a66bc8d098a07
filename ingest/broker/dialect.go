package broker

import (
	"bytes"
	"fmt"
	"io"

	v5 "github.com/eclipse/paho.golang/packets"
	v3 "github.com/eclipse/paho.mqtt.golang/packets"

	"github.com/spillway-edge/spillway/ingest/setting"
)

// dialect is what differs between MQTT 5 and 3.1.1. One session loop runs over both.
type dialect interface {
	version() int
	connect(o *Options) []byte
	connack(body []byte) (welcome, error)
	subscribe(id uint16, r request) []byte
	unsubscribe(id uint16, filter string) []byte
}

// welcome is what an accepting CONNACK says.
type welcome struct {
	sessionPresent bool
	keepAlive      *uint16 // set if the broker overrides ours
	receiveMaximum *uint16 // the broker's own, if it has one
	identifiers    bool    // subscriptions may have one
	alwaysReplays  bool    // no SUBSCRIBE can decline the retained values
}

type mqtt5 struct{}

func (mqtt5) version() int { return 5 }

func (mqtt5) connect(o *Options) []byte {
	// No Maximum Packet Size: Mosquitto would discard larger messages uncounted.
	c := v5.Connect{
		ProtocolName: "MQTT", ProtocolVersion: 5,
		ClientID: o.ClientID, CleanStart: o.CleanSession, KeepAlive: uint16(o.KeepAlive),
		Username: o.Username, UsernameFlag: o.Username != "",
		Password: []byte(o.Password), PasswordFlag: o.Password != "",
		Properties: &v5.Properties{ReceiveMaximum: new(uint16(o.ReceiveMaximum))},
	}
	if !o.CleanSession {
		c.Properties.SessionExpiryInterval = interval(o.SessionExpiry)
	}
	if w := o.Will; w != nil {
		c.WillFlag, c.WillTopic, c.WillMessage, c.WillQOS, c.WillRetain = true, w.Topic, []byte(w.Payload), byte(w.QoS), w.Retain
		c.WillProperties = &v5.Properties{WillDelayInterval: interval(w.Delay), MessageExpiry: interval(w.MessageExpiry)}
		if o.CleanSession {
			// The end of a session sends its will at once, so it must outlast the delay.
			c.Properties.SessionExpiryInterval = interval(w.Delay)
		}
	}
	return encode5(&c)
}

func interval(s setting.Seconds) *uint32 {
	if s == 0 {
		return nil
	}
	return new(uint32(s))
}

func (mqtt5) connack(body []byte) (welcome, error) {
	if len(body) == 2 && body[1] < 0x80 { // a 3.1.1 broker answers in its own dialect
		return welcome{}, refusedVersion
	}
	ack := v5.Connack{Properties: &v5.Properties{}}
	err := ack.Unpack(bytes.NewBuffer(body))
	if ack.ReasonCode != 0 {
		return welcome{}, refusal(ack.ReasonCode)
	}
	if err != nil {
		return welcome{}, fmt.Errorf("%w: CONNACK: %w", errMalformed, err)
	}
	available := ack.Properties.SubIDAvailable
	return welcome{sessionPresent: ack.SessionPresent, keepAlive: ack.Properties.ServerKeepAlive, receiveMaximum: ack.Properties.ReceiveMaximum, identifiers: available == nil || *available == 1}, nil
}

func (mqtt5) subscribe(id uint16, r request) []byte {
	p := v5.Subscribe{PacketID: id, Subscriptions: []v5.SubOptions{{Topic: r.Filter, QoS: r.QoS}}}
	if r.again {
		p.Subscriptions[0].RetainHandling = v5.RetainSendOnSubscribeIfNew
	}
	if r.identifier != 0 {
		p.Properties = &v5.Properties{SubscriptionIdentifier: &r.identifier}
	}
	return encode5(&p)
}

func (mqtt5) unsubscribe(id uint16, filter string) []byte {
	return encode5(&v5.Unsubscribe{PacketID: id, Topics: []string{filter}})
}

func encode5(p io.WriterTo) []byte {
	var b bytes.Buffer
	_, _ = p.WriteTo(&b) // fails only for values that validation refuses
	return b.Bytes()
}

type mqtt311 struct{}

// assumedWindow stands in for the Receive Maximum that 3.1.1 lacks. It is Mosquitto's
// default, which 2.0.11 overshoots while it runs and enforces once it has restarted.
const assumedWindow = 20

func (mqtt311) version() int { return 3 }

func (mqtt311) connect(o *Options) []byte {
	c := v3.ConnectPacket{
		FixedHeader:  v3.FixedHeader{MessageType: v3.Connect},
		ProtocolName: "MQTT", ProtocolVersion: 4,
		ClientIdentifier: o.ClientID, CleanSession: o.CleanSession, Keepalive: uint16(o.KeepAlive),
		Username: o.Username, UsernameFlag: o.Username != "",
		Password: []byte(o.Password), PasswordFlag: o.Password != "",
	}
	if w := o.Will; w != nil {
		c.WillFlag, c.WillTopic, c.WillMessage, c.WillQos, c.WillRetain = true, w.Topic, []byte(w.Payload), byte(w.QoS), w.Retain
	}
	return encode311(&c)
}

func (mqtt311) connack(body []byte) (welcome, error) {
	var ack v3.ConnackPacket
	if err := ack.Unpack(bytes.NewBuffer(body)); err != nil {
		return welcome{}, fmt.Errorf("%w: CONNACK: %w", errMalformed, err)
	}
	switch code := ack.ReturnCode; {
	case code == v3.Accepted:
		return welcome{sessionPresent: ack.SessionPresent, receiveMaximum: new(uint16(assumedWindow)), alwaysReplays: true}, nil
	case code <= v3.ErrRefusedNotAuthorised:
		return welcome{}, [...]refusal{1: refusedVersion, refusedClientID, refusedUnavailable, refusedCredentials, refusedUnauthorized}[code]
	default:
		return welcome{}, refusal(code)
	}
}

func (mqtt311) subscribe(id uint16, r request) []byte {
	return encode311(&v3.SubscribePacket{
		FixedHeader: v3.FixedHeader{MessageType: v3.Subscribe, Qos: 1},
		MessageID:   id, Topics: []string{r.Filter}, Qoss: []byte{r.QoS},
	})
}

func (mqtt311) unsubscribe(id uint16, filter string) []byte {
	return encode311(&v3.UnsubscribePacket{
		FixedHeader: v3.FixedHeader{MessageType: v3.Unsubscribe, Qos: 1},
		MessageID:   id, Topics: []string{filter},
	})
}

func encode311(p v3.ControlPacket) []byte {
	var b bytes.Buffer
	_ = p.Write(&b) // fails only for values that validation refuses
	return b.Bytes()
}
