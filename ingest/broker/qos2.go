package broker

import "math/bits"

// idSet holds the ids of QoS 2 messages that were taken and not yet released.
type idSet [1 << 16 / 64]uint64

func (s *idSet) has(id uint16) bool { return s[id/64]&(1<<(id%64)) != 0 }
func (s *idSet) add(id uint16)      { s[id/64] |= 1 << (id % 64) }
func (s *idSet) remove(id uint16)   { s[id/64] &^= 1 << (id % 64) }

// appendTo appends the ids in ascending order.
func (s *idSet) appendTo(ids []uint16) []uint16 {
	for i, word := range s {
		for ; word != 0; word &= word - 1 {
			ids = append(ids, uint16(i*64+bits.TrailingZeros64(word)))
		}
	}
	return ids
}
