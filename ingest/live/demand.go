package live

import (
	"cmp"
	"slices"
	"time"

	"github.com/spillway-edge/spillway/ingest/topic"
)

const (
	// lingerFor is how long a filter stays in Demand after its last listener, so
	// that a browser's reconnect or reload finds it unbroken.
	lingerFor = 3 * time.Second
	// resumableFor is how long its feed goes on recording after that.
	resumableFor = 2 * time.Minute
)

// Demand returns what listeners want now, sorted by filter.
func (h *Hub) Demand() []topic.Subscription {
	h.mu.Lock()
	var subs []topic.Subscription
	for _, f := range h.feeds.byFilter {
		if f.idle == nil || f.lingers {
			subs = append(subs, topic.Subscription{Filter: f.filter, QoS: f.qos})
		}
	}
	h.mu.Unlock()
	slices.SortFunc(subs, func(a, b topic.Subscription) int { return cmp.Compare(a.Filter, b.Filter) })
	return subs
}

// DemandChanged signals, to one receiver, that Demand may have changed.
func (h *Hub) DemandChanged() <-chan struct{} { return h.demandChanged }

// Carry says all that the broker connections carry now. The hub forgets the cached
// topics outside it, since nothing would keep them fresh.
func (h *Hub) Carry(subs []topic.Subscription) {
	carriers := topic.NewSet(subs)
	h.mu.Lock()
	defer h.mu.Unlock()
	shrunk := slices.ContainsFunc(h.carried, func(old topic.Subscription) bool { return !carriers.Contains(old.Filter) })
	h.carried, h.carriers = slices.Clone(subs), carriers
	h.gap(func(f *feed) bool {
		was := f.carried
		f.carried = carriers.Contains(f.filter)
		return was && !f.carried
	})
	if !shrunk {
		return
	}
	for name, e := range h.cache.entries {
		if !carriers.Matches(name) {
			h.cache.remove(e)
		}
	}
}

// Gap says that messages under these filters may have been missed or repeated.
func (h *Hub) Gap(subs []topic.Subscription) {
	set := topic.NewSet(subs)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.gap(func(f *feed) bool { return set.Overlaps(f.filter) })
}

func (h *Hub) gap(affected func(*feed) bool) {
	h.seq++
	e := newGap(h.seq, Subscription)
	for _, f := range h.feeds.byFilter {
		if affected(f) {
			h.add(f, e)
		}
	}
	h.pacer.release(time.Now(), h.seq)
}

// join returns the feed of sub, with one more listener.
func (h *Hub) join(sub topic.Subscription) *feed {
	f := h.feeds.byFilter[sub.Filter]
	wanted := f != nil && (f.idle == nil || f.lingers)
	if f == nil {
		f = h.feeds.open(sub.Filter, h.seq)
		f.carried = h.carriers.Contains(f.filter)
	}
	h.feeds.revive(f)
	f.byQoS[sub.QoS]++
	f.limited = false // the newcomer has not seen that notice
	if f.settleQoS() || !wanted {
		signal(h.demandChanged)
	}
	return f
}

// leave undoes join.
func (h *Hub) leave(f *feed, qos byte) {
	if f.byQoS[qos]--; f.listeners() > 0 {
		if f.settleQoS() {
			signal(h.demandChanged)
		}
		return
	}
	idle := h.feeds.idle.PushBack(f)
	f.idle, f.lingers = idle, true
	f.expiry = time.AfterFunc(lingerFor, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		switch {
		case f.idle != idle: // revived or closed meanwhile
		case f.lingers:
			f.lingers = false
			f.expiry.Reset(resumableFor)
			signal(h.demandChanged)
		default:
			h.feeds.close(f)
		}
	})
	if h.feeds.idle.Len() > maxIdleFeeds {
		h.closeIdlest()
	}
}

func (h *Hub) closeIdlest() {
	h.feeds.close(h.feeds.idle.Front().Value.(*feed))
	signal(h.demandChanged)
}

// settleQoS sets qos to the highest of the listeners', and reports whether it changed.
func (f *feed) settleQoS() bool {
	was := f.qos
	for qos, n := range f.byQoS {
		if n > 0 {
			f.qos = byte(qos)
		}
	}
	return f.qos != was
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
