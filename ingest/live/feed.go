package live

import (
	"container/list"
	"strings"
	"time"

	"github.com/spillway-edge/spillway/ingest/topic"
)

const (
	// historyBytes bounds the events that every listener has read, kept for resumes.
	historyBytes = 6 << 20
	// maxEventBytes bounds all events, and so all slow listeners together.
	maxEventBytes = 48 << 20
	// trimEvery is how far those bounds may be passed, so that trimming is rare.
	trimEvery = 1 << 20
	// maxFilterBytes bounds the feeds themselves and their tree.
	maxFilterBytes = 32 << 20
	// maxIdleFeeds bounds the feeds that only wait for a resume.
	maxIdleFeeds = 1024
)

// feed is the recent events of one filter. Events are numbered from the feed's
// start, and a listener's cursor is such a number.
type feed struct {
	filter  string
	events  []*Event
	first   uint64 // the number of events[0]
	bytes   int64
	lost    uint64 // the feed has every event after this sequence number
	byQoS   [3]int // listeners
	waiting map[*Listener]struct{}
	limited bool // its last event is a RateLimit gap
	carried bool

	// While it has no listener:
	idle    *list.Element
	expiry  *time.Timer
	lingers bool // still in Demand

	qos byte // as in Demand

	// Scratch of trim:
	unread uint64 // the lowest cursor
	spare  int64  // the bytes before it
}

func (f *feed) listeners() int { return f.byQoS[0] + f.byQoS[1] + f.byQoS[2] }
func (f *feed) end() uint64    { return f.first + uint64(len(f.events)) }

// filterCost is the memory of a feed without events, the tree's maps included.
func filterCost(filter string) int { return 512 + len(filter) + 384*strings.Count(filter, "/") }

type feeds struct {
	byFilter    map[string]*feed
	tree        topic.Tree[*feed]
	idle        list.List // of *feed, the oldest first
	filterBytes int
	eventBytes  int64 // an event counts once, however many feeds hold it
	added       int64 // to eventBytes so far
	trimmedAt   int64 // added, at the last trim
	largest     int64 // event so far
}

// slotBytes is the cost of an event's place in a feed.
const slotBytes = 16

func (s *feeds) init() { s.byFilter = map[string]*feed{} }

func (s *feeds) add(f *feed, e *Event) {
	cost, added := e.cost(), int64(slotBytes)
	if e.refs++; e.refs == 1 {
		added, e.offset = added+cost, s.added
	}
	f.events = append(f.events, e)
	f.bytes += cost
	s.eventBytes += added
	s.added += added
	s.largest = max(s.largest, cost)
}

func (s *feeds) dropOldest(f *feed) (cost int64) {
	e := f.events[0]
	f.events[0] = nil
	if f.events = f.events[1:]; len(f.events) == 0 {
		f.events = nil
	}
	cost = e.cost()
	f.first, f.lost, f.bytes = f.first+1, e.seq, f.bytes-cost
	s.eventBytes -= slotBytes
	if e.refs--; e.refs == 0 {
		s.eventBytes -= cost
	}
	return cost
}

func (s *feeds) open(filter string, seq uint64) *feed {
	f := &feed{filter: strings.Clone(filter), lost: seq, waiting: map[*Listener]struct{}{}}
	s.byFilter[f.filter] = f
	s.tree.Add(f.filter, f)
	s.filterBytes += filterCost(filter)
	return f
}

func (s *feeds) close(f *feed) {
	s.revive(f)
	for len(f.events) > 0 {
		s.dropOldest(f)
	}
	delete(s.byFilter, f.filter)
	s.tree.Remove(f.filter, f)
	s.filterBytes -= filterCost(f.filter)
}

// revive takes f off the idle list, if it is there.
func (s *feeds) revive(f *feed) {
	if f.idle != nil {
		s.idle.Remove(f.idle)
		f.expiry.Stop()
		f.idle, f.expiry, f.lingers = nil, nil, false
	}
}

// trim brings the events within their bounds. Each round halves the share that a
// feed may keep, so a busy filter gives way before a quiet one loses anything.
func (h *Hub) trim() {
	s := &h.feeds
	s.trimmedAt = s.added
	for _, f := range s.byFilter {
		f.unread = f.end()
	}
	for l := range h.listeners {
		l.skipOverflow()
		for _, c := range l.cursors {
			c.feed.unread = min(c.feed.unread, c.next)
		}
	}
	var spare int64
	for _, f := range s.byFilter {
		f.spare = f.bytes
		for _, e := range f.events[f.unread-f.first:] {
			f.spare -= e.cost()
		}
		spare += f.spare
	}
	for share := int64(historyBytes); spare > historyBytes; share /= 2 {
		for _, f := range s.byFilter {
			for f.spare > share && spare > historyBytes {
				cost := s.dropOldest(f)
				f.spare, spare = f.spare-cost, spare-cost
			}
		}
	}

	// The newest two thirds are spared, however large a message among them: those are
	// what healthy listeners are about to read.
	limit := max(maxEventBytes, 3*s.largest)
	recent := s.added - limit/3*2
	for share := limit; s.eventBytes > limit; share /= 2 {
		for _, f := range s.byFilter {
			for f.bytes > share && s.eventBytes > limit && f.events[0].offset < recent {
				s.dropOldest(f)
			}
		}
	}
}
