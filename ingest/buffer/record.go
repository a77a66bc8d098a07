package buffer

import (
	"encoding/binary"
	"errors"
	"math"
	"time"
	"unsafe"

	"github.com/spillway-edge/spillway/ingest"
)

// The flags of a record. Its two lowest bits are the QoS.
const (
	flagRetain = 1 << (iota + 2)
	flagClockUnset
	// flagNext stands for the previous record's time and id, each plus one, which
	// is how the messages of one read are stamped.
	flagNext
	flagProperties
	flagFirstFor
	flagOversize

	maskQoS = 3
)

// The flags of a record's properties.
const (
	flagPayloadFormat = 1 << iota
	flagExpiry
)

// minRecordBytes are the flags, and the lengths of the topic and the payload.
const minRecordBytes = 3

var errBadRecord = errors.New("malformed record")

// appendGroup appends messages that arrived so long after the start of this run.
// An entry's data is any number of groups.
func appendGroup(dst []byte, messages []ingest.Message, arrived time.Duration) []byte {
	dst = binary.AppendUvarint(dst, uint64(arrived.Milliseconds()))
	dst = binary.AppendUvarint(dst, uint64(len(messages)))
	for i := range messages {
		m := &messages[i]
		next := i > 0 && m.ReceivedAt == messages[i-1].ReceivedAt+1 && m.ID == successor(messages[i-1].ID)
		dst = append(dst, m.QoS&maskQoS|flagIf(m.Retain, flagRetain)|flagIf(m.ClockUnset, flagClockUnset)|
			flagIf(next, flagNext)|flagIf(m.MQTT5 != nil, flagProperties)|
			flagIf(len(m.FirstFor) > 0, flagFirstFor)|flagIf(m.Oversize > 0, flagOversize))
		if !next {
			dst = binary.BigEndian.AppendUint64(append(dst, m.ID[:]...), uint64(m.ReceivedAt))
		}
		dst = appendField(appendField(dst, m.Topic), m.Payload)
		if m.MQTT5 != nil {
			dst = appendProperties(dst, m.MQTT5)
		}
		if len(m.FirstFor) > 0 {
			dst = binary.AppendUvarint(dst, uint64(len(m.FirstFor)))
			for _, filter := range m.FirstFor {
				dst = appendField(dst, filter)
			}
		}
		if m.Oversize > 0 {
			dst = binary.AppendUvarint(dst, uint64(m.Oversize))
		}
	}
	return dst
}

func appendProperties(dst []byte, p *ingest.Properties) []byte {
	dst = append(dst, flagIf(p.PayloadFormatIndicator != nil, flagPayloadFormat)|flagIf(p.MessageExpiryInterval != nil, flagExpiry))
	if p.PayloadFormatIndicator != nil {
		dst = append(dst, *p.PayloadFormatIndicator)
	}
	if p.MessageExpiryInterval != nil {
		dst = binary.AppendUvarint(dst, uint64(*p.MessageExpiryInterval))
	}
	dst = appendField(appendField(appendField(dst, p.ContentType), p.CorrelationData), p.ResponseTopic)
	dst = binary.AppendUvarint(dst, uint64(len(p.UserProperties)))
	for _, u := range p.UserProperties {
		dst = appendField(appendField(dst, u.Name), u.Value)
	}
	return dst
}

func appendField[T string | []byte](dst []byte, field T) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(field))), field...)
}

func flagIf(set bool, flag byte) byte {
	if set {
		return flag
	}
	return 0
}

func successor(id ingest.ID) ingest.ID {
	binary.BigEndian.PutUint32(id[8:], binary.BigEndian.Uint32(id[8:])+1)
	return id
}

// readGroups calls each for the groups of an entry that has count records. The
// messages point into data, which must never change. If it fails, what each was
// given is not to be trusted.
func readGroups(data []byte, count int, each func(messages []ingest.Message, arrived time.Duration)) error {
	if count > len(data)/minRecordBytes {
		return errBadRecord
	}
	r := fields{rest: data}
	messages := make([]ingest.Message, count)
	for len(r.rest) > 0 {
		arrived := time.Duration(r.number(math.MaxInt64/uint64(time.Millisecond))) * time.Millisecond
		n := r.number(uint64(len(messages)))
		var previous *ingest.Message
		for i := range n {
			r.message(&messages[i], previous)
			previous = &messages[i]
		}
		each(messages[:n:n], arrived)
		messages = messages[n:]
	}
	if r.bad || len(messages) > 0 {
		return errBadRecord
	}
	return nil
}

// fields reads the fields of records. After a fault it yields zero values.
type fields struct {
	rest []byte
	bad  bool
}

func (r *fields) fail() { r.rest, r.bad = nil, true }

func (r *fields) number(limit uint64) uint64 {
	value, n := binary.Uvarint(r.rest)
	if n <= 0 || value > limit {
		r.fail()
		return 0
	}
	r.rest = r.rest[n:]
	return value
}

// length reads the size of something that takes at least a byte an element.
func (r *fields) length() int { return int(r.number(uint64(max(len(r.rest)-1, 0)))) }

func (r *fields) take(n int) []byte {
	if n > len(r.rest) {
		r.fail()
		return make([]byte, n)
	}
	field := r.rest[:n:n]
	r.rest = r.rest[n:]
	return field
}

func (r *fields) bytes() []byte {
	if n := r.length(); n > 0 {
		return r.take(n)
	}
	return nil
}

func (r *fields) text() string {
	field := r.bytes()
	return unsafe.String(unsafe.SliceData(field), len(field))
}

func (r *fields) message(m, previous *ingest.Message) {
	flags := r.take(1)[0]
	m.QoS, m.Retain, m.ClockUnset = flags&maskQoS, flags&flagRetain != 0, flags&flagClockUnset != 0
	switch {
	case m.QoS > 2, flags&flagNext != 0 && previous == nil:
		r.fail()
	case flags&flagNext != 0:
		m.ID, m.ReceivedAt = successor(previous.ID), previous.ReceivedAt+1
	default:
		m.ID = ingest.ID(r.take(len(m.ID)))
		m.ReceivedAt = int64(binary.BigEndian.Uint64(r.take(8)))
	}
	m.Topic, m.Payload = r.text(), r.bytes()
	if flags&flagProperties != 0 {
		m.MQTT5 = r.properties()
	}
	if flags&flagFirstFor != 0 {
		for n := r.length(); n > 0 && !r.bad; n-- {
			m.FirstFor = append(m.FirstFor, r.text())
		}
	}
	if flags&flagOversize != 0 {
		m.Oversize = uint32(r.number(math.MaxUint32))
	}
}

func (r *fields) properties() *ingest.Properties {
	p := &ingest.Properties{}
	flags := r.take(1)[0]
	if flags&flagPayloadFormat != 0 {
		p.PayloadFormatIndicator = new(r.take(1)[0])
	}
	if flags&flagExpiry != 0 {
		p.MessageExpiryInterval = new(uint32(r.number(math.MaxUint32)))
	}
	p.ContentType, p.CorrelationData, p.ResponseTopic = r.text(), r.bytes(), r.text()
	for n := r.length(); n > 0 && !r.bad; n-- {
		p.UserProperties = append(p.UserProperties, ingest.UserProperty{Name: r.text(), Value: r.text()})
	}
	return p
}

// appendUnreleased appends exchanges as runs of ids, since brokers count them up.
func appendUnreleased(dst []byte, held []ingest.Exchange) []byte {
	for len(held) > 0 {
		n := 1
		for n < len(held) && held[n].ID == held[n-1].ID+1 {
			n++
		}
		dst = binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint16(dst, held[0].ID), held[n-1].ID)
		for _, e := range held[:n] {
			dst = binary.BigEndian.AppendUint16(dst, e.Digest)
		}
		held = held[n:]
	}
	return dst
}

// readUnreleased reads what appendUnreleased wrote. The ids always ascend.
func readUnreleased(state []byte) (held []ingest.Exchange) {
	for id := 0; len(state) >= 4; {
		first, last := int(binary.BigEndian.Uint16(state)), int(binary.BigEndian.Uint16(state[2:]))
		for id, state = max(id, first), state[4:]; id <= last && len(state) >= 2; id, state = id+1, state[2:] {
			held = append(held, ingest.Exchange{ID: uint16(id), Digest: binary.BigEndian.Uint16(state)})
		}
	}
	return held
}
