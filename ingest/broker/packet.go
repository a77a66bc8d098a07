package broker

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/eclipse/paho.golang/packets"
)

// Packet types are the same in both protocol versions.
const (
	connack    = packets.CONNACK
	publish    = packets.PUBLISH
	puback     = packets.PUBACK
	pubrec     = packets.PUBREC
	pubrel     = packets.PUBREL
	pubcomp    = packets.PUBCOMP
	suback     = packets.SUBACK
	unsuback   = packets.UNSUBACK
	pingresp   = packets.PINGRESP
	disconnect = packets.DISCONNECT
)

// maxControlBytes bounds every packet but PUBLISH.
const maxControlBytes = 1 << 20

var (
	pingPacket       = []byte{packets.PINGREQ << 4, 0}
	disconnectPacket = []byte{disconnect << 4, 0}

	errMalformed = errors.New("not valid MQTT")
)

// packet is one packet from the broker.
type packet struct {
	// body is the topic, properties and payload of a PUBLISH, back to back, and
	// everything after the fixed header of any other packet.
	body       []byte
	topicLen   int
	properties int    // their length
	oversize   uint32 // the size of a PUBLISH that was skipped; body is then its topic
	id         uint16 // of a PUBLISH
	kind       byte
	flags      byte
}

func (p *packet) retain() bool    { return p.flags&1 != 0 }
func (p *packet) qos() byte       { return p.flags >> 1 & 3 }
func (p *packet) duplicate() bool { return p.flags&8 != 0 }

// ownBodyBytes is the size from which a body gets an allocation of its own.
const ownBodyBytes = 16 << 10

// packetReader frames the stream. It takes PUBLISH apart itself, because paho's
// decoders allocate several times a message and whatever length a header claims.
type packetReader struct {
	in            *bufio.Reader
	hasProperties bool
	maxMessage    int

	scratch []byte
	left    int // bytes of the current packet that are unread
}

// next reads one packet. A body below ownBodyBytes is valid until the next call.
func (r *packetReader) next() (packet, error) {
	first, err := r.in.ReadByte()
	if err != nil {
		return packet{}, err
	}
	p := packet{kind: first >> 4, flags: first & 15}
	r.left = 4 // the longest that a length can be
	length, err := r.varint()
	if err != nil {
		return packet{}, err
	}
	r.left = length
	switch {
	case p.kind == publish:
		err = r.publish(&p)
	case length > maxControlBytes:
		err = fmt.Errorf("%w: a packet of type %d claims %d bytes", errMalformed, p.kind, length)
	default:
		p.body, err = r.read(r.buffer(), length)
	}
	return p, err
}

func (r *packetReader) publish(p *packet) error {
	if p.qos() > 2 {
		return fmt.Errorf("%w: a PUBLISH has QoS 3", errMalformed)
	}
	topicLen, err := r.uint16()
	if err != nil {
		return err
	}
	p.topicLen = int(topicLen)
	if p.body, err = r.read(r.buffer(), p.topicLen); err != nil {
		return err
	}
	if p.qos() > 0 {
		if p.id, err = r.uint16(); err != nil {
			return err
		}
	}
	if r.hasProperties {
		if p.properties, err = r.varint(); err != nil {
			return err
		}
		if p.properties > r.left {
			return fmt.Errorf("%w: properties overrun their packet", errMalformed)
		}
	}
	if r.left > r.maxMessage {
		p.oversize, p.properties = uint32(r.left), 0
		_, err = r.in.Discard(r.left)
		return err
	}
	p.body, err = r.read(p.body, r.left)
	return err
}

func (r *packetReader) buffer() []byte {
	if r.scratch == nil {
		r.scratch = make([]byte, 0, ownBodyBytes-1)
	}
	return r.scratch
}

// read appends n bytes of the packet to dst.
func (r *packetReader) read(dst []byte, n int) ([]byte, error) {
	if err := r.take(n); err != nil {
		return nil, err
	}
	start := len(dst)
	if start+n > cap(dst) {
		dst = append(make([]byte, 0, start+n), dst...)
	}
	dst = dst[:start+n]
	_, err := io.ReadFull(r.in, dst[start:])
	return dst, err
}

func (r *packetReader) uint16() (uint16, error) {
	if err := r.take(2); err != nil {
		return 0, err
	}
	b, err := r.in.Peek(2)
	if err != nil {
		return 0, err
	}
	n := binary.BigEndian.Uint16(b)
	_, err = r.in.Discard(2)
	return n, err
}

func (r *packetReader) varint() (int, error) {
	n := 0
	for shift := 0; shift < 28; shift += 7 {
		if err := r.take(1); err != nil {
			return 0, err
		}
		b, err := r.in.ReadByte()
		if err != nil {
			return 0, err
		}
		if n |= int(b&127) << shift; b < 128 {
			return n, nil
		}
	}
	return 0, fmt.Errorf("%w: a length has more than four bytes", errMalformed)
}

func (r *packetReader) take(n int) error {
	if n > r.left {
		return fmt.Errorf("%w: a field overruns its packet", errMalformed)
	}
	r.left -= n
	return nil
}
