package broker

import (
	"hash/crc32"
	"math"
	"math/bits"
	"slices"

	"github.com/spillway-edge/spillway/ingest"
)

// idSet holds the ids of QoS 2 messages that were taken and not yet released.
type idSet [1 << 16 / 64]uint64

func (s *idSet) has(id uint16) bool { return s[id/64]&(1<<(id%64)) != 0 }
func (s *idSet) add(id uint16)      { s[id/64] |= 1 << (id % 64) }
func (s *idSet) remove(id uint16)   { s[id/64] &^= 1 << (id % 64) }

// listUnreleased makes s.unreleased the exchanges of ids.
func (s *session) listUnreleased(ids *idSet) {
	s.unreleased = s.unreleased[:0]
	for i, word := range ids {
		for ; word != 0; word &= word - 1 {
			id := uint16(i*64 + bits.TrailingZeros64(word))
			s.unreleased = append(s.unreleased, ingest.Exchange{ID: id, Digest: s.digests[id]})
		}
	}
}

// digest leaves out the properties, whose expiry counts down between two
// transmissions. It is stored in the log, so it must not change.
func (p *packet) digest() uint16 {
	return uint16(crc32.Update(crc32.ChecksumIEEE(p.body[:p.topicLen]), crc32.IEEETable, p.body[p.topicLen+p.properties:]))
}

// receipts keeps the exchanges between our PUBREC and our PUBCOMP within the
// broker's own Receive Maximum. A restarted Mosquitto remembers the state of only
// that many. It publishes the rest again, even those that it has released, and a
// released id cannot be told from a new message. An id whose PUBREC waits here is
// still held, so its second copy is known for one.
type receipts struct {
	limit   *uint16 // nil for none
	open    idSet
	opened  int
	waiting []uint16
}

// receive appends the PUBREC for id, now or in a later call.
func (r *receipts) receive(out []byte, id uint16) []byte {
	r.waiting = append(r.waiting, id)
	return r.appendDue(out)
}

// complete appends the PUBCOMP for id, and the PUBREC that it makes room for.
func (r *receipts) complete(out []byte, id uint16) []byte {
	if r.open.has(id) {
		r.open.remove(id)
		r.opened--
	}
	return r.appendDue(appendReply(out, pubcomp, id))
}

func (r *receipts) appendDue(out []byte) []byte {
	// More can wait than there are ids only if the broker breaks the protocol.
	for len(r.waiting) > 0 && (r.limit == nil || r.opened < max(1, int(*r.limit)) || len(r.waiting) > math.MaxUint16) {
		id := r.waiting[0]
		r.waiting = slices.Delete(r.waiting, 0, 1)
		if !r.open.has(id) {
			r.open.add(id)
			r.opened++
		}
		out = appendReply(out, pubrec, id)
	}
	return out
}
