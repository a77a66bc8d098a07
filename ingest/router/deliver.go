package router

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/spillway-edge/spillway/ingest"
	"github.com/spillway-edge/spillway/ingest/broker"
	"github.com/spillway-edge/spillway/ingest/topic"
)

// storageSide handles the storage connection.
type storageSide struct {
	*Router
	client *broker.Client
	sinks  []topic.Subscription
	buffer Buffer
	wants  func(*ingest.Message) bool

	wasUp bool
}

// Deliver implements broker.Handler.
func (s *storageSide) Deliver(ctx context.Context, batch ingest.Batch, acknowledge func(int)) error {
	signal(s.delivering)
	all := batch.Messages
	var positions []int
	batch.Messages, positions = s.wanted(all)

	if !s.shared { // or the live connection sees, and counts, every message
		s.received.Add(len(all))
		s.relief.onStorage.Add(int64(len(all)))
		carried := all
		if len(batch.Messages) < len(all) {
			// A resumed session may still deliver for filters that were removed.
			carried = slices.DeleteFunc(slices.Clone(all), func(m ingest.Message) bool { return !s.storedSet.Matches(m.Topic) })
		}
		s.overtaken.publishNews(carried, s.publish)
	}

	for done := 0; len(batch.Messages) > 0 || batch.QoS2; {
		taken, err := s.buffer.Put(ctx, batch)
		if err != nil {
			return err
		}
		if taken == len(batch.Messages) {
			break
		}
		batch.Messages, done = batch.Messages[taken:], done+taken
		if positions == nil {
			acknowledge(done)
		} else {
			acknowledge(positions[done])
		}
	}
	acknowledge(len(all))
	return nil
}

// wanted returns the messages that a sink stores. Unless that is all of them, it
// also returns where they stand in the batch.
func (s *storageSide) wanted(all []ingest.Message) (kept []ingest.Message, positions []int) {
	first := 0
	for first < len(all) && s.wants(&all[first]) {
		first++
	}
	if first == len(all) {
		return all, nil
	}
	for i := range all {
		if i < first || i > first && s.wants(&all[i]) {
			// A clone, or a few stored messages would pin a batch that nobody counts.
			kept, positions = append(kept, all[i].Clone()), append(positions, i)
		}
	}
	return kept, positions
}

// Linked implements broker.Handler.
func (s *storageSide) Linked(up bool) {
	if up && s.wasUp && !s.shared && !s.relief.liveFeeds.Load() {
		s.hub.Gap(s.stored)
	}
	s.wasUp = true
	signal(s.linked)
}

// liveSide handles the live connection.
type liveSide struct {
	*Router
	client *broker.Client
	// lost says that the connection broke and is not back yet.
	lost atomic.Bool

	// mu keeps a message of a dropped filter from reaching the cache after the hub
	// has forgotten that filter. Nothing would ever refresh or remove it.
	mu        sync.Mutex
	wanted    []topic.Subscription
	wantedSet *topic.Set
}

func (l *liveSide) cover() []topic.Subscription {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.wanted
}

func (l *liveSide) want(cover []topic.Subscription) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.relief.on.Load() {
		l.overtaken.reset()
	}
	if l.wantedSet == nil || !slices.Equal(l.wanted, cover) {
		l.wanted, l.wantedSet = cover, topic.NewSet(cover)
		l.hub.Carry(slices.Concat(l.stored, cover))
		l.client.Want(cover)
	}
}

// Deliver implements broker.Handler.
func (l *liveSide) Deliver(_ context.Context, batch ingest.Batch, acknowledge func(int)) error {
	total, twins := len(batch.Messages), 0
	messages := batch.Messages[:0]
	l.mu.Lock()
	for _, m := range batch.Messages {
		// The storage connection gets a twin of this message, now or later.
		twin := !l.shared && l.storedSet.Matches(m.Topic)
		if twin {
			twins++
		}
		if l.wantedSet.Matches(m.Topic) && (!twin || l.relieves(&m)) {
			messages = append(messages, m)
		}
	}
	l.publish(messages)
	l.mu.Unlock()
	l.received.Add(total - twins)
	l.relief.onLive.Add(int64(twins))
	acknowledge(total)
	return nil
}

// relieves reports whether a message on a sink's topic is for the live side.
func (l *liveSide) relieves(m *ingest.Message) bool {
	switch {
	case !l.relief.on.Load():
		return false
	case m.Retain: // it may be older than what the storage connection has brought
		_, cached := l.hub.Last(m.Topic, nil)
		return !cached
	}
	l.overtaken.add(m.Topic)
	return true
}

// Linked implements broker.Handler.
func (l *liveSide) Linked(up bool) {
	l.overtaken.reset() // what it misses while it is away comes only with the backlog
	if l.lost.Swap(!up) && up {
		l.hub.Gap(l.cover())
	}
	signal(l.linked)
}

// publish feeds the live side, which has no use for the stubs of oversize messages.
func (r *Router) publish(messages []ingest.Message) {
	stub := func(m ingest.Message) bool { return m.Oversize > 0 }
	if slices.ContainsFunc(messages, stub) {
		messages = slices.DeleteFunc(slices.Clone(messages), stub)
	}
	if len(messages) > 0 {
		r.hub.Publish(messages)
	}
}
