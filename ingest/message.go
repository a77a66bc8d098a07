// Package ingest holds the values that travel from the broker to MongoDB and to
// live listeners. It is a leaf: its subpackages do the work.
package ingest

import (
	"bytes"
	"strings"
	"time"
	"unsafe"
)

// Message is one MQTT publish as Spillway received it. It never changes after
// routing, so any goroutine may read it.
//
// The topics and payloads of a Batch share one allocation. Whoever keeps a
// message longer than its neighbours keeps a Clone.
type Message struct {
	Topic   string
	Payload []byte
	// MQTT5 is nil unless the publisher set a property.
	MQTT5 *Properties
	// FirstFor lists, for a retained value, the sink filters that match it and
	// were new to the broker session. It decides "store-retained: first".
	FirstFor []string
	// ReceivedAt is the wall clock on arrival, in Unix nanoseconds.
	ReceivedAt int64
	// ID is fixed on arrival, so that writing the message again adds no copy.
	ID ID
	// Oversize is the size in bytes of a message that was too large to read.
	// Such a stub has a topic and no payload.
	Oversize uint32
	QoS      byte
	// Retain marks a retained value that a subscription replayed.
	Retain bool
	// ClockUnset says that ReceivedAt is plainly wrong.
	ClockUnset bool
}

// Properties are the MQTT 5 properties of a publish. Zero values were not set.
type Properties struct {
	UserProperties         []UserProperty `json:"userProperties,omitempty"`
	ContentType            string         `json:"contentType,omitempty"`
	CorrelationData        []byte         `json:"correlationData,omitempty"`
	ResponseTopic          string         `json:"responseTopic,omitempty"`
	PayloadFormatIndicator *byte          `json:"payloadFormatIndicator,omitempty"`
	MessageExpiryInterval  *uint32        `json:"messageExpiryInterval,omitempty"`
}

// UserProperty is one name and value. Names may repeat, and order matters.
type UserProperty struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Time returns ReceivedAt in UTC.
func (m *Message) Time() time.Time { return time.Unix(0, m.ReceivedAt).UTC() }

// Text returns the payload as a string without copying it.
func (m *Message) Text() string { return unsafe.String(unsafe.SliceData(m.Payload), len(m.Payload)) }

// Size is the memory that the message occupies. Byte bounds count it.
func (m *Message) Size() int {
	size := int(unsafe.Sizeof(*m)) + len(m.Topic) + len(m.Payload)
	if p := m.MQTT5; p != nil {
		size += int(unsafe.Sizeof(*p)) + len(p.ContentType) + len(p.CorrelationData) + len(p.ResponseTopic)
		for _, u := range p.UserProperties {
			size += int(unsafe.Sizeof(u)) + len(u.Name) + len(u.Value)
		}
	}
	return size
}

// Clone returns a copy that does not keep its batch in memory.
func (m *Message) Clone() Message {
	clone := *m
	clone.Topic = strings.Clone(m.Topic)
	clone.Payload = bytes.Clone(m.Payload)
	return clone
}
