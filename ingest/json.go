package ingest

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/spillway-edge/spillway/ingest/topic"
)

// AppendJSON appends the message as the HTTP API shows it.
func (m *Message) AppendJSON(dst []byte) []byte {
	return append(m.AppendJSONFields(append(dst, '{')), '}')
}

// AppendJSONFields is AppendJSON without the braces, for objects that add fields.
func (m *Message) AppendJSONFields(dst []byte) []byte {
	dst = gjson.AppendJSONString(append(dst, `"topic":`...), m.Topic)
	if utf8.Valid(m.Payload) {
		dst = gjson.AppendJSONString(append(dst, `,"payload":`...), m.Text())
		dst = append(dst, `,"payloadEncoding":"text"`...)
	} else {
		dst = base64.StdEncoding.AppendEncode(append(dst, `,"payload":"`...), m.Payload)
		dst = append(dst, `","payloadEncoding":"base64"`...)
	}
	dst = m.Time().AppendFormat(append(dst, `,"receivedAt":"`...), time.RFC3339Nano)
	dst = append(append(dst, `","qos":`...), '0'+m.QoS)
	dst = strconv.AppendBool(append(dst, `,"retain":`...), m.Retain)
	if m.MQTT5 != nil {
		properties, _ := json.Marshal(m.MQTT5) // strings and numbers cannot fail
		dst = append(append(dst, `,"mqtt5":`...), properties...)
	}
	return dst
}

// AppendLineFields appends, without braces, the fields of a JSON Lines record:
// the API's fields and all else that storing the message needs. Exports of the
// log and the local dead-letter file share this format, and ParseLine reads it.
func (m *Message) AppendLineFields(dst []byte) []byte {
	dst = append(append(append(dst, `"id":"`...), m.ID.String()...), `",`...)
	dst = m.AppendJSONFields(dst)
	if m.ClockUnset {
		dst = append(dst, `,"clockUnset":true`...)
	}
	if m.Oversize > 0 {
		dst = strconv.AppendUint(append(dst, `,"oversize":`...), uint64(m.Oversize), 10)
	}
	if len(m.FirstFor) > 0 {
		filters, _ := json.Marshal(m.FirstFor) // strings cannot fail
		dst = append(append(dst, `,"firstFor":`...), filters...)
	}
	return dst
}

// ParseLine reads one JSON Lines record and ignores fields that it does not know.
// Only topic and payload are required: ID and ReceivedAt stay zero when absent.
func ParseLine(line []byte) (Message, error) {
	var r struct {
		ID              ID          `json:"id"`
		Topic           string      `json:"topic"`
		Payload         *string     `json:"payload"`
		PayloadEncoding string      `json:"payloadEncoding"`
		ReceivedAt      *time.Time  `json:"receivedAt"`
		QoS             byte        `json:"qos"`
		Retain          bool        `json:"retain"`
		MQTT5           *Properties `json:"mqtt5"`
		ClockUnset      bool        `json:"clockUnset"`
		Oversize        uint32      `json:"oversize"`
		FirstFor        []string    `json:"firstFor"`
	}
	if !utf8.Valid(line) { // encoding/json would silently replace the bad bytes
		return Message{}, errors.New("the line is not UTF-8")
	}
	if err := json.Unmarshal(line, &r); err != nil {
		return Message{}, withoutGoTypes(err)
	}
	if err := topic.ValidateName(r.Topic); err != nil {
		return Message{}, fmt.Errorf("topic: %w", err)
	}
	if r.Payload == nil {
		return Message{}, errors.New("payload is missing")
	}
	if r.QoS > 2 {
		return Message{}, fmt.Errorf("qos is %d; use 0, 1 or 2", r.QoS)
	}
	m := Message{
		ID: r.ID, Topic: r.Topic, QoS: r.QoS, Retain: r.Retain, MQTT5: r.MQTT5,
		ClockUnset: r.ClockUnset, Oversize: r.Oversize, FirstFor: r.FirstFor,
	}
	if r.ReceivedAt != nil {
		if m.ReceivedAt = r.ReceivedAt.UnixNano(); !m.Time().Equal(*r.ReceivedAt) {
			return Message{}, fmt.Errorf("receivedAt %s is outside the years 1678 to 2262", r.ReceivedAt.Format(time.RFC3339))
		}
	}
	switch r.PayloadEncoding {
	case "", "text":
		m.Payload = []byte(*r.Payload)
	case "base64":
		var err error
		if m.Payload, err = base64.StdEncoding.DecodeString(*r.Payload); err != nil {
			return Message{}, fmt.Errorf("payload: %w", err)
		}
	default:
		return Message{}, fmt.Errorf("payloadEncoding is %q; use text or base64", r.PayloadEncoding)
	}
	return m, nil
}

// withoutGoTypes rewords the errors in which encoding/json names a type of ours.
func withoutGoTypes(err error) error {
	wrong, ok := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case !ok:
		return err
	case wrong.Field == "":
		return fmt.Errorf("it is a JSON %s; write one object on each line", wrong.Value)
	case wrong.Field == "payload":
		return fmt.Errorf("payload is a JSON %s; write it as a string", wrong.Value)
	default:
		return fmt.Errorf("%s cannot be a JSON %s", wrong.Field, wrong.Value)
	}
}
