package broker

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/spillway-edge/spillway/ingest"
	"github.com/spillway-edge/spillway/ingest/health"
	"github.com/spillway-edge/spillway/ingest/topic"
)

const (
	sharePrefix = "$share/spillway/"
	// maxRequests bounds one step, far below the number of packet ids.
	maxRequests = 1000
	// refusedFrom is the lowest SUBACK code that is a refusal, in both versions.
	refusedFrom = 0x80
)

// grant is the broker's answer to a subscription.
type grant struct {
	asked, code byte
	unsure      bool // the broker may have lost it since
}

// request is a SUBSCRIBE or UNSUBSCRIBE that awaits its answer.
type request struct {
	topic.Subscription
	remove bool
	// again is for a filter that the broker probably has, and so need not replay.
	again      bool
	identifier int // 0 for none
}

// subscriptions moves the broker's filters towards the wanted ones, a step at a
// time. A step ends when its requests are answered and the retained values that
// they replay have arrived. MQTT does not mark the end of a replay, so we ping
// until a reply comes back with no retained value ahead of it.
type subscriptions struct {
	mon     *health.Monitor
	subject string
	// memory is nil on a live connection.
	memory  *memory
	changed chan struct{}

	mu      sync.Mutex // guards what status reads
	wanted  []topic.Subscription
	granted map[string]grant // answers that this process got in this session
	dirty   bool

	// These belong to the session loop.
	step   *step
	lastID uint16
	marks  *marks // nil unless the session is inherited
}

type step struct {
	requests map[uint16]request
	barrier  uint32 // the ping that ends the step, once it is sent
	replayed bool   // a retained value came after that ping
	// carried and leaving are the filters from before the step, and those that it removes.
	carried, leaving *topic.Set
	previous         ingest.Message
}

func (u *subscriptions) want(cover []topic.Subscription) {
	u.mu.Lock()
	u.wanted, u.dirty = cover, true
	u.mu.Unlock()
	signal(u.changed)
}

// connected starts a connection, and reports whether the broker lost a session.
func (u *subscriptions) connected(w welcome) (forgotten bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.step, u.marks, u.dirty = nil, nil, true
	maps.DeleteFunc(u.granted, func(_ string, g grant) bool { return !w.sessionPresent || g.code >= refusedFrom })
	if u.memory == nil {
		return false
	}
	forgotten = u.memory.connected(w.sessionPresent)
	marked := u.memory.Inherited && w.identifiers // an older save has older identifiers
	for filter, g := range u.granted {
		// Mosquitto saves a session without its shared subscriptions.
		if marked || slices.Contains(u.memory.Changed, filter) || strings.HasPrefix(filter, sharePrefix) {
			g.unsure = true
			u.granted[filter] = g
		}
	}
	if w.alwaysReplays && len(u.memory.Changed) > 0 {
		u.memory.findFresh() // or every reconnect would store their retained values
	}
	if m := u.memory; m.Inherited {
		if !w.identifiers || !m.holdsOnly(u.wanted) {
			m.Generation++ // saved before the first SUBSCRIBE
		}
		if w.identifiers {
			u.marks = newMarks(u.wanted, m.Generation)
		}
	}
	return forgotten
}

// doubt makes the next connection subscribe as a start does. A broker that forgot
// the session says so only once, and resumes an empty one from then on.
func (u *subscriptions) doubt() {
	u.mu.Lock()
	defer u.mu.Unlock()
	clear(u.granted)
	if u.memory != nil {
		u.memory.findFresh()
	}
}

// retryRefused asks again, since the broker's ACL may have been mended.
func (u *subscriptions) retryRefused() {
	u.mu.Lock()
	defer u.mu.Unlock()
	maps.DeleteFunc(u.granted, func(_ string, g grant) bool {
		u.dirty = u.dirty || g.code >= refusedFrom
		return g.code >= refusedFrom
	})
}

// advance ends the current step if it is over, and starts the next if one is due.
func (u *subscriptions) advance(s *session) (err error) {
	if st := u.step; st != nil {
		switch {
		case len(st.requests) > 0 || s.pongs < st.barrier:
			return nil
		case st.barrier == 0 || st.replayed:
			st.replayed = false
			st.barrier, err = s.ping()
			return err
		}
		u.finish()
	}

	requests, carried := u.plan()
	if len(requests) == 0 {
		return nil
	}
	if u.memory != nil {
		u.memory.subscribing(requests)
	}
	u.step = &step{requests: map[uint16]request{}, carried: topic.NewSet(carried)}
	var leaving []topic.Subscription
	var out []byte
	for _, r := range requests {
		u.lastID = max(u.lastID+1, 1)
		u.step.requests[u.lastID] = r
		if r.remove {
			leaving = append(leaving, r.Subscription)
			out = append(out, s.link.dialect.unsubscribe(u.lastID, r.Filter)...)
		} else {
			out = append(out, s.link.dialect.subscribe(u.lastID, r)...)
		}
	}
	u.step.leaving = topic.NewSet(leaving)
	return s.link.write(out)
}

// plan returns the next requests and the filters that deliver now. New filters
// come before the removal of old ones, so that no message falls between them.
func (u *subscriptions) plan() (requests []request, carried []topic.Subscription) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if !u.dirty {
		return nil, nil
	}
	unwanted := map[string]bool{}
	for filter, g := range u.granted {
		if unwanted[filter] = true; g.code < refusedFrom {
			carried = append(carried, topic.Subscription{Filter: filter})
		}
	}
	if u.memory != nil {
		for _, filter := range slices.Concat(u.memory.Subscribed, u.memory.revivable) {
			unwanted[filter] = true
		}
	}
	for _, sub := range u.wanted {
		delete(unwanted, sub.Filter)
		if g, ok := u.granted[sub.Filter]; !ok || g.asked != sub.QoS || g.unsure {
			requests = append(requests, request{Subscription: sub, again: g.unsure, identifier: u.marks.identifier(sub.Filter)})
		}
	}
	for _, filter := range slices.Sorted(maps.Keys(unwanted)) {
		requests = append(requests, request{Subscription: topic.Subscription{Filter: filter}, remove: true})
	}
	u.dirty = len(requests) > 0 // look again after the step
	return requests[:min(len(requests), maxRequests)], carried
}

func (u *subscriptions) answered(id uint16, code byte) {
	if u.step == nil {
		return
	}
	r, ok := u.step.requests[id]
	if !ok {
		return
	}
	delete(u.step.requests, id)
	u.mu.Lock()
	if r.remove {
		delete(u.granted, r.Filter)
	} else {
		u.granted[r.Filter] = grant{asked: r.QoS, code: code}
	}
	u.mu.Unlock()
	if r.remove && u.memory != nil {
		u.memory.unsubscribed(r.Filter)
	}
	if len(u.step.requests) == 0 {
		u.report()
	}
}

func (u *subscriptions) finish() {
	u.step = nil
	if u.memory != nil {
		u.memory.replayed(u.active())
	}
}

// stopping ends a step that an orderly stop interrupts, if only its ping is missing.
func (u *subscriptions) stopping() {
	if u.step != nil && len(u.step.requests) == 0 && !u.step.replayed {
		u.finish()
	}
}

// admit marks a retained value for storage, and reports whether m is news. While
// a live connection changes filters, the broker replays retained values that
// listeners already have, and sends a copy for both the old and the new filter.
// Nothing is ever kept from storage on such a guess.
func (u *subscriptions) admit(m *ingest.Message) bool {
	st := u.step
	if st != nil && m.Retain {
		st.replayed = true
	}
	switch {
	case u.memory != nil:
		if m.Retain {
			m.FirstFor = u.memory.fresh.Matching(m.Topic)
		}
		return true
	case st == nil:
		return true
	case m.Retain:
		return !st.carried.Matches(m.Topic)
	case m.Topic == st.previous.Topic && bytes.Equal(m.Payload, st.previous.Payload) && st.leaving.Matches(m.Topic):
		st.previous = ingest.Message{}
		return false
	default:
		st.previous = *m
		return true
	}
}

// active returns the filters that the broker has accepted, at the QoS it granted.
func (u *subscriptions) active() []topic.Subscription {
	u.mu.Lock()
	defer u.mu.Unlock()
	active := []topic.Subscription{}
	for _, filter := range slices.Sorted(maps.Keys(u.granted)) {
		if g := u.granted[filter]; g.code < refusedFrom {
			active = append(active, topic.Subscription{Filter: filter, QoS: g.code})
		}
	}
	return active
}

// complete reports whether the broker has accepted every wanted filter.
func (u *subscriptions) complete() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return !slices.ContainsFunc(u.wanted, func(sub topic.Subscription) bool {
		g, ok := u.granted[sub.Filter]
		return !ok || g.code >= refusedFrom || g.unsure
	})
}

// report raises a problem for what the broker refused, or else for what it lowered.
func (u *subscriptions) report() {
	var refused, lowered []string
	u.mu.Lock()
	for filter, g := range u.granted {
		if g.code >= refusedFrom {
			refused = append(refused, fmt.Sprintf("%.200q (0x%02X)", filter, g.code))
		} else if g.code < g.asked {
			lowered = append(lowered, fmt.Sprintf("%.200q (%d, not %d)", filter, g.code, g.asked))
		}
	}
	u.mu.Unlock()

	few := func(items []string) string {
		slices.Sort(items)
		return strings.Join(items[:min(len(items), 5)], ", ")
	}
	switch {
	case len(refused) > 0:
		u.mon.Raise(u.subject, health.Problem{
			Code: "broker-subscription-refused", Message: "the broker refused the subscription to " + few(refused),
			Remedy: "Allow this user to subscribe to it in the broker's ACL, or narrow the filter.",
		})
	case len(lowered) > 0:
		u.mon.Raise(u.subject, health.Problem{
			Code: "broker-qos-lowered", Message: "the broker granted a lower QoS for " + few(lowered),
			Remedy: "Raise the broker's limit (Mosquitto: max_qos), or ask for the lower QoS.", Notice: true,
		})
	default:
		u.mon.Clear(u.subject)
	}
}
