package broker

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"

	"github.com/eclipse/paho.golang/packets"

	"github.com/spillway-edge/spillway/ingest"
	"github.com/spillway-edge/spillway/ingest/topic"
)

// marks tells our copy of a message from those of filters that another program
// left in the session. MQTT can neither list nor remove such filters, and an
// MQTT 5 broker sends a copy for each.
//
// So in an inherited session each of our filters has a subscription identifier.
// Once that has been seen, the broker's queue from before we subscribed is over,
// and a message under that filter without it has a twin with it.
type marks struct {
	filters topic.Tree[*mark]
	found   []*mark
	// generation goes into the identifiers. See remembered.Generation.
	generation uint32
}

type mark struct {
	property []byte // the identifier as a PUBLISH carries it
	seen     bool
}

// identifier returns a filter's, which a restart does not change, or 0 without marks.
func (m *marks) identifier(filter string) int {
	if m == nil {
		return 0
	}
	return int(crc32.Update(m.generation, crc32.IEEETable, []byte(filter))>>4 | 1)
}

func newMarks(cover []topic.Subscription, generation uint32) *marks {
	m := marks{generation: generation}
	for _, sub := range cover {
		m.filters.Add(sub.Filter, &mark{property: binary.AppendUvarint([]byte{packets.PropSubscriptionIdentifier}, uint64(m.identifier(sub.Filter)))})
	}
	return &m
}

// surplus reports whether the message is a copy for someone else's filter.
func (m *marks) surplus(message *ingest.Message, properties []byte) bool {
	if m.found = m.filters.Match(m.found[:0], message.Topic); len(m.found) == 0 || message.Retain {
		return false
	}
	// A search, since one copy may carry several identifiers and paho keeps only the last.
	ours := m.found[0]
	if !bytes.Contains(properties, ours.property) {
		return ours.seen
	}
	ours.seen = ours.seen || message.QoS > 0 // QoS 0 overtakes the queue
	return false
}
