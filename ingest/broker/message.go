package broker

import (
	"bytes"
	"encoding/binary"
	"strings"
	"time"
	"unicode/utf8"
	"unsafe"

	"github.com/eclipse/paho.golang/packets"

	"github.com/spillway-edge/spillway/ingest"
)

// stamper gives each message its id and time of arrival.
type stamper struct {
	ids ingest.IDSource
	// plausibleFrom is the earliest time that the wall clock can rightly show.
	plausibleFrom time.Time
	last          int64
}

func (s *stamper) stamp(m *ingest.Message, now time.Time) {
	// The messages of a group are a nanosecond apart, so that their times keep their
	// order and tell equal ones apart. A real step back of the clock is followed.
	at := now.UnixNano()
	if at <= s.last && s.last-at < int64(time.Millisecond) {
		at = s.last + 1
	}
	s.last = at
	m.ID, m.ReceivedAt, m.ClockUnset = s.ids.Next(now), at, now.Before(s.plausibleFrom)
}

// message turns a PUBLISH into a Message that shares its body. A broker should
// never pass on a topic or properties that are malformed. If one does, hanging up
// would only have it sent again for ever, so the rest is kept and intact is false.
func (p *packet) message() (m ingest.Message, intact bool) {
	name, rest := p.body[:p.topicLen], p.body[p.topicLen:]
	m = ingest.Message{
		Topic:   unsafe.String(unsafe.SliceData(name), len(name)),
		Payload: rest[p.properties:],
		QoS:     p.qos(), Retain: p.retain(), Oversize: p.oversize,
	}
	intact = true
	if p.properties > 0 {
		m.MQTT5, intact = properties(rest[:p.properties])
	}
	if !utf8.Valid(name) {
		m.Topic, intact = strings.ToValidUTF8(m.Topic, string(utf8.RuneError)), false
	}
	return m, intact
}

// properties returns nil if none of those that Spillway keeps is set.
func properties(raw []byte) (_ *ingest.Properties, intact bool) {
	var in packets.Properties
	prefixed := append(binary.AppendUvarint(make([]byte, 0, len(raw)+4), uint64(len(raw))), raw...)
	if in.Unpack(bytes.NewBuffer(prefixed), publish) != nil {
		return nil, false
	}
	if len(in.User)+len(in.ContentType)+len(in.CorrelationData)+len(in.ResponseTopic) == 0 && in.PayloadFormat == nil && in.MessageExpiry == nil {
		return nil, true
	}
	out := &ingest.Properties{
		ContentType: in.ContentType, CorrelationData: in.CorrelationData, ResponseTopic: in.ResponseTopic,
		PayloadFormatIndicator: in.PayloadFormat, MessageExpiryInterval: in.MessageExpiry,
	}
	for _, u := range in.User {
		out.UserProperties = append(out.UserProperties, ingest.UserProperty{Name: u.Key, Value: u.Value})
	}
	return out, true
}
