package ingest

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"time"
)

// ID is a MongoDB ObjectId: four bytes of Unix seconds, two of a second's
// fraction, and a six-byte counter that starts at a random value.
type ID [12]byte

// String returns the id as 24 hexadecimal digits.
func (id ID) String() string { return hex.EncodeToString(id[:]) }

// UnmarshalText reads what String wrote.
func (id *ID) UnmarshalText(text []byte) error {
	raw, err := hex.DecodeString(string(text))
	if err != nil || len(raw) != len(id) {
		return fmt.Errorf("id %q is not 24 hexadecimal digits", text)
	}
	*id = ID(raw)
	return nil
}

// IDSource makes ids that are unique and ascending whatever the wall clock does:
// the counter alone keeps them apart, and their time never steps back.
// The zero value is ready. It serves one goroutine.
type IDSource struct {
	stamp   uint64
	counter uint64
}

// Next returns the id of a message that arrived at now.
func (s *IDSource) Next(now time.Time) ID {
	if s.counter == 0 {
		s.counter = rand.Uint64N(1 << 47) // the lower half, so that it cannot wrap
	}
	s.counter++
	s.stamp = max(s.stamp, uint64(uint32(now.Unix()))<<16|uint64(now.Nanosecond())<<16/1e9)

	var id ID
	binary.BigEndian.PutUint64(id[:], s.stamp<<16|s.counter>>32)
	binary.BigEndian.PutUint32(id[8:], uint32(s.counter))
	return id
}
