package live

import (
	"slices"

	"github.com/VictoriaMetrics/metrics"

	"github.com/spillway-edge/spillway/ingest"
)

// entryOverhead is what an entry and its place in the map occupy.
const entryOverhead = 96 + 40

// An entry is in two rings.
const (
	byArrival = iota // for replay
	byUse            // for eviction
)

// entry is the last value of a topic, packed small and overwritten in place.
type entry struct {
	data       []byte // see pack; the map's key points into it
	links      [2]struct{ prev, next *entry }
	properties *ingest.Properties
	seq        uint64 // 0 once removed
	receivedAt int64
	cost       int32
	topicLen   int32
	qos        byte
	retain     bool
	clockUnset bool
}

// shelf is entries of one size class, the least recently used first.
type shelf struct {
	root  entry
	bytes int64
}

// cache holds large values on a shelf of their own, with its own bound, so that
// one camera image cannot push out every reading.
type cache struct {
	entries      map[string]*entry
	arrivals     entry
	small, large shelf
	maxTopics    int // 0 if the cache is off
	maxBytes     int64
	evicted      *metrics.Counter
}

func (c *cache) init(o Options, evicted *metrics.Counter) {
	c.entries, c.maxBytes, c.evicted = map[string]*entry{}, int64(o.CacheMaxBytes), evicted
	if o.Cache {
		c.maxTopics = o.CacheSize
	}
	c.arrivals.link(byArrival, &c.arrivals, &c.arrivals)
	c.small.root.link(byUse, &c.small.root, &c.small.root)
	c.large.root.link(byUse, &c.large.root, &c.large.root)
}

// put records m. For a large payload it returns the copy that it made, which
// never changes; else nil.
func (c *cache) put(m *ingest.Message, seq uint64) (kept []byte) {
	if c.maxTopics == 0 {
		return nil
	}
	size, large := len(m.Topic)+len(m.Payload), len(m.Payload) > LargePayload
	e := c.entries[m.Topic]
	switch {
	case len(m.Payload) == 0 || int64(m.Size()+entryOverhead) > c.maxBytes:
		if e != nil {
			c.remove(e)
		}
		if len(m.Payload) > 0 {
			c.evicted.Inc()
		}
		return nil
	case e != nil && !large && e.fits(size):
		c.detach(e)
		e.data = append(e.data[:e.topicLen], m.Payload...)
	default:
		if e != nil {
			c.remove(e)
		} else if e = c.makeRoom(size); e == nil {
			e = new(entry)
		}
		if large || !e.fits(size) {
			e.data = slices.Grow([]byte(nil), size)
		}
		e.data, e.topicLen = pack(e.data[:0], m), int32(len(m.Topic))
		c.entries[e.topic()] = e
	}
	e.seq, e.receivedAt, e.properties = seq, m.ReceivedAt, m.MQTT5
	e.qos, e.retain, e.clockUnset = m.QoS, m.Retain, m.ClockUnset
	e.cost = int32(entryOverhead + cap(e.data) + m.Size() - size - emptyMessageSize)

	shelf := c.shelf(e)
	shelf.bytes += int64(e.cost)
	e.append(byArrival, &c.arrivals)
	e.append(byUse, &shelf.root)
	for shelf.bytes > c.maxBytes && shelf.oldest() != e {
		c.evict(shelf.oldest())
	}
	if large {
		return e.data
	}
	return nil
}

var emptyMessageSize = new(ingest.Message).Size()

// makeRoom evicts an entry if the cache is full, and returns it for reuse: a
// stream of ever new topics then makes no garbage.
func (c *cache) makeRoom(size int) *entry {
	victim := c.small.oldest()
	if len(c.entries) >= c.maxTopics {
		if large := c.large.oldest(); victim == nil || large != nil && large.seq < victim.seq {
			victim = large
		}
	} else if size > LargePayload || c.small.bytes+int64(entryOverhead+size) <= c.maxBytes {
		return nil
	}
	if victim != nil {
		c.evict(victim)
	}
	return victim
}

func (c *cache) evict(e *entry) {
	c.remove(e)
	c.evicted.Inc()
}

func (c *cache) remove(e *entry) {
	delete(c.entries, e.topic())
	c.detach(e)
	e.seq, e.properties = 0, nil
	if e.large() {
		e.data = nil // a reader's cursor may still point to e
	}
}

func (c *cache) detach(e *entry) {
	c.shelf(e).bytes -= int64(e.cost)
	e.unlink(byArrival)
	e.unlink(byUse)
}

func (c *cache) touch(e *entry) {
	e.unlink(byUse)
	e.append(byUse, &c.shelf(e).root)
}

func (c *cache) shelf(e *entry) *shelf {
	if e.large() {
		return &c.large
	}
	return &c.small
}

func (s *shelf) oldest() *entry {
	if e := s.root.links[byUse].next; e != &s.root {
		return e
	}
	return nil
}

func (e *entry) large() bool { return len(e.data)-int(e.topicLen) > LargePayload }

// fits reports whether e's memory may be overwritten with size bytes without much waste.
func (e *entry) fits(size int) bool {
	return !e.large() && size <= cap(e.data) && cap(e.data) <= 2*size+64
}

// topic is valid until the entry is reused.
func (e *entry) topic() string {
	name, _ := unpack(e.data, int(e.topicLen))
	return name
}

// message returns the value, copied into buf unless it is large.
func (e *entry) message(buf []byte) ingest.Message {
	data := e.data
	if !e.large() {
		data = append(buf[:0], data...)
	}
	m := ingest.Message{MQTT5: e.properties, ReceivedAt: e.receivedAt, QoS: e.qos, Retain: e.retain, ClockUnset: e.clockUnset}
	m.Topic, m.Payload = unpack(data, int(e.topicLen))
	return m
}

func (e *entry) link(ring int, prev, next *entry) {
	e.links[ring].prev, e.links[ring].next = prev, next
	prev.links[ring].next, next.links[ring].prev = e, e
}

func (e *entry) append(ring int, root *entry) { e.link(ring, root.links[ring].prev, root) }

func (e *entry) unlink(ring int) {
	at := &e.links[ring]
	at.prev.links[ring].next, at.next.links[ring].prev = at.next, at.prev
	at.prev, at.next = nil, nil
}
