package live

import (
	"slices"
	"strings"

	"github.com/spillway-edge/spillway/ingest"
	"github.com/spillway-edge/spillway/ingest/topic"
)

// scanStep is how many entries a reader looks at before it lets Publish have the lock.
const scanStep = 1024

// Last returns the last message of a topic. Unless its payload is large, the
// message is a copy in buf, if that has room, and valid until buf is reused.
func (h *Hub) Last(name string, buf []byte) (ingest.Message, bool) {
	h.lockAsReader()
	defer h.unlockAsReader()
	e := h.cache.entries[name]
	if e == nil {
		return ingest.Message{}, false
	}
	h.cache.touch(e)
	return e.message(buf), true
}

// Topics returns the cached topics that match filter, sorted.
func (h *Hub) Topics(filter string) []string {
	var names []string
	visit := func(e *entry) bool {
		if topic.Match(filter, e.topic()) {
			names = append(names, strings.Clone(e.topic()))
		}
		return true
	}
	h.lockAsReader()
	w := walk{until: h.seq}
	for !w.step(&h.cache, visit) {
		h.unlockAsReader()
		h.lockAsReader()
	}
	// The topics that were updated meanwhile have moved to the end. Keeping the lock
	// for those lets the walk catch up.
	w.until = h.seq
	for done := false; !done; {
		done = w.step(&h.cache, visit)
	}
	h.unlockAsReader()
	slices.Sort(names)
	return slices.Compact(names)
}

// walk visits cached values in the order of their arrival, a step at a time, so
// that a reader holds neither the lock for long nor a copy of the cache.
type walk struct {
	after, until uint64 // the sequence numbers still to visit
	at           *entry // where it stopped, unless that has since moved
}

// step goes on until visit returns false or scanStep entries are seen, and
// reports whether the walk is over.
func (w *walk) step(c *cache, visit func(*entry) bool) (done bool) {
	e := w.at
	if e == nil || e.seq != w.after {
		e = c.lastBefore(w.after)
	}
	for range scanStep {
		if e = e.links[byArrival].next; e == &c.arrivals || e.seq > w.until {
			return true
		}
		if w.at, w.after = e, e.seq; !visit(e) {
			break
		}
	}
	return false
}

// lastBefore returns the newest entry that arrived no later than seq, or the
// ring's root. It searches from both ends, since seq is mostly near one.
func (c *cache) lastBefore(seq uint64) *entry {
	root := &c.arrivals
	for old, young := root, root.links[byArrival].prev; ; young = young.links[byArrival].prev {
		if young.seq <= seq {
			return young
		}
		next := old.links[byArrival].next
		if next.seq > seq {
			return old
		}
		old = next
	}
}
