// Package document is the stored form of a message: its BSON, its _id, and its
// dead letter. docs/mongodb.md describes the format, and testdata fixes it.
//
// Encoding is deterministic. A message gets the same _id however often it is
// encoded, which is what makes retries and replays harmless.
package document

import (
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/spillway-edge/spillway/ingest"
	"github.com/spillway-edge/spillway/ingest/sink/jsonbson"
)

// MaxBytes is the size of the largest document that MongoDB stores.
const MaxBytes = 16 << 20

// The fields that other packages query or index.
const (
	Topic           = "topic"
	Payload         = "payload"
	ReceivedAt      = "receivedAt"
	ReceivedAtNanos = "receivedAtNanos"
	Timestamp       = "timestamp"
	Meta            = "meta"
	ClockUnset      = "clockUnset"
)

// Layout says what a sink's documents look like.
type Layout struct {
	IDStrategy      string
	IDField         Path
	IDIncludesTopic bool
	// JSON converts payloads to BSON.
	JSON bool
	// TopicFields names the fields of meta that topic levels are copied to.
	TopicFields []string
	// GatewayField, if set, is the field of meta that holds Gateway.
	GatewayField, Gateway string
	// Timestamp adds that field. It is the time at TimeField, if the payload has one.
	Timestamp bool
	TimeField Path
}

// Fallbacks says where a document is not what its Layout asks for.
type Fallbacks struct {
	Raw    bool // the payload could not be converted
	NoID   bool // the payload has no usable id
	NoTime bool // the payload has no usable time
}

// Encoder holds the memory that encoding reuses. The zero value is ready. It
// serves one goroutine.
type Encoder struct {
	// Now, if set, stands in for a wrong receivedAt in the timestamp.
	Now time.Time

	converter jsonbson.Converter
	scratch   []byte
}

// Append appends the document of m. Its first field is the _id, and it may be larger than MaxBytes.
func (e *Encoder) Append(dst []byte, l *Layout, m *ingest.Message) ([]byte, Fallbacks) {
	start := len(dst)
	dst, fallbacks := e.append(dst, l, m, l.JSON)
	if len(dst)-start > MaxBytes && l.JSON && !fallbacks.Raw {
		return e.append(dst[:start], l, m, false)
	}
	return dst, fallbacks
}

func (e *Encoder) append(dst []byte, l *Layout, m *ingest.Message, convert bool) ([]byte, Fallbacks) {
	var fallbacks Fallbacks
	text := utf8.Valid(m.Payload)
	searchable := text && (l.IDStrategy == PayloadField || l.TimeField != "") && isJSON(m.Payload)

	start, dst := bsoncore.AppendDocumentStart(dst)
	dst, fallbacks.NoID = e.appendID(dst, l, m, searchable)
	dst = bsoncore.AppendStringElement(dst, Topic, m.Topic)
	converted := false
	if convert && text {
		dst, converted = e.converter.AppendElement(dst, Payload, m.Payload, MaxBytes)
	}
	if !converted {
		dst, fallbacks.Raw = appendRawPayload(dst, m, text), l.JSON
	}
	dst = appendReceipt(dst, m)

	if l.Timestamp {
		var millis int64
		found := false
		if searchable && l.TimeField != "" {
			millis, found = l.TimeField.time(m.Text())
		}
		switch {
		case found:
		case m.ClockUnset && !e.Now.IsZero():
			millis = e.Now.UnixMilli()
		default:
			millis, _ = SplitTime(m.ReceivedAt)
		}
		dst, fallbacks.NoTime = bsoncore.AppendDateTimeElement(dst, Timestamp, millis), !found && l.TimeField != ""
	}
	if len(l.TopicFields) > 0 || l.GatewayField != "" {
		dst = appendMeta(dst, l, m.Topic)
	}
	return end(dst, start), fallbacks
}

func appendRawPayload(dst []byte, m *ingest.Message, text bool) []byte {
	if text {
		return bsoncore.AppendStringElement(dst, Payload, m.Text())
	}
	return bsoncore.AppendBinaryElement(dst, Payload, 0, m.Payload)
}

// appendReceipt appends the fields that say when and how m arrived.
func appendReceipt(dst []byte, m *ingest.Message) []byte {
	millis, nanos := SplitTime(m.ReceivedAt)
	dst = bsoncore.AppendDateTimeElement(dst, ReceivedAt, millis)
	dst = bsoncore.AppendInt32Element(dst, ReceivedAtNanos, nanos)
	dst = bsoncore.AppendInt32Element(dst, "qos", int32(m.QoS))
	dst = bsoncore.AppendBooleanElement(dst, "retain", m.Retain)
	if m.MQTT5 != nil {
		dst = appendProperties(dst, m.MQTT5, millis)
	}
	if m.ClockUnset {
		dst = bsoncore.AppendBooleanElement(dst, ClockUnset, true)
	}
	return dst
}

func appendProperties(dst []byte, p *ingest.Properties, receivedMillis int64) []byte {
	start, dst := bsoncore.AppendDocumentElementStart(dst, "mqtt5")
	if len(p.UserProperties) > 0 {
		var list, pair int32
		list, dst = bsoncore.AppendArrayElementStart(dst, "userProperties")
		for i, u := range p.UserProperties {
			pair, dst = bsoncore.AppendDocumentElementStart(dst, strconv.Itoa(i))
			dst = bsoncore.AppendStringElement(dst, "name", u.Name)
			dst = end(bsoncore.AppendStringElement(dst, "value", u.Value), pair)
		}
		dst = end(dst, list)
	}
	if p.ContentType != "" {
		dst = bsoncore.AppendStringElement(dst, "contentType", p.ContentType)
	}
	if len(p.CorrelationData) > 0 {
		dst = bsoncore.AppendBinaryElement(dst, "correlationData", 0, p.CorrelationData)
	}
	if p.ResponseTopic != "" {
		dst = bsoncore.AppendStringElement(dst, "responseTopic", p.ResponseTopic)
	}
	if p.PayloadFormatIndicator != nil {
		dst = bsoncore.AppendInt32Element(dst, "payloadFormatIndicator", int32(*p.PayloadFormatIndicator))
	}
	if p.MessageExpiryInterval != nil {
		seconds := int64(*p.MessageExpiryInterval)
		dst = bsoncore.AppendInt64Element(dst, "messageExpiryInterval", seconds)
		dst = bsoncore.AppendDateTimeElement(dst, "expiresAt", receivedMillis+1000*seconds)
	}
	return end(dst, start)
}

func appendMeta(dst []byte, l *Layout, topic string) []byte {
	start, dst := bsoncore.AppendDocumentElementStart(dst, Meta)
	for i, more := 0, true; more && i < len(l.TopicFields); i++ {
		var level string
		level, topic, more = strings.Cut(topic, "/")
		if name := l.TopicFields[i]; name != SkipLevel {
			dst = bsoncore.AppendStringElement(dst, name, level)
		}
	}
	if l.GatewayField != "" {
		dst = bsoncore.AppendStringElement(dst, l.GatewayField, l.Gateway)
	}
	return end(dst, start)
}

// SplitTime splits Unix nanoseconds into receivedAt and receivedAtNanos.
func SplitTime(unixNanos int64) (millis int64, nanos int32) {
	t := time.Unix(0, unixNanos)
	return t.UnixMilli(), int32(t.Nanosecond() % 1e6)
}

// end closes the document or array that begins at start.
func end(dst []byte, start int32) []byte {
	return bsoncore.UpdateLength(append(dst, 0), start, int32(len(dst))+1-start)
}
