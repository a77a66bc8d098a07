package api

import (
	"slices"
	"time"

	"github.com/spillway-edge/spillway/api/pipeline"
	"github.com/spillway-edge/spillway/ingest"
	"github.com/spillway-edge/spillway/ingest/topic"
)

// shaper applies the configured pipelines to one stream. A message goes through
// the pipeline of the first of the stream's filters that matches it. The zero
// value changes nothing. Results are valid until the next call.
type shaper struct {
	set       *pipeline.Set
	filters   []string
	pipelines []*pipeline.Pipeline // for each filter; nil if none has one
	results   []ingest.Message
	timer     *time.Timer
	armedFor  time.Time
}

// use changes to the pipelines of set, and returns what the old ones' open windows hold.
func (s *shaper) use(set *pipeline.Set, filters []string) []ingest.Message {
	const afterEveryWindow = 100 * 365 * 24 * time.Hour
	results := s.flush(time.Now().Add(afterEveryWindow))
	s.close()
	s.set, s.filters, s.pipelines = set, filters, nil
	for _, filter := range filters {
		s.pipelines = append(s.pipelines, set.For(filter))
	}
	if !slices.ContainsFunc(s.pipelines, func(p *pipeline.Pipeline) bool { return p != nil }) {
		s.pipelines = nil
	}
	return results
}

// shape returns what becomes of m, if a pipeline applies to it.
func (s *shaper) shape(m *ingest.Message, replay bool) (results []ingest.Message, shaped bool) {
	if s.pipelines == nil {
		return nil, false
	}
	i := slices.IndexFunc(s.filters, func(filter string) bool { return topic.Match(filter, m.Topic) })
	p := s.pipelines[i]
	if p == nil {
		return nil, false
	}
	if replay {
		// An old value is filtered and mapped like any other, but must neither count in
		// a window of new ones nor be throttled by the values of other topics.
		p = s.set.For(s.filters[i])
		defer p.Close()
	}
	s.results = p.Process(s.results[:0], m, time.Now())
	return s.results, true
}

// close gives the memory of the pipelines back to the other streams.
func (s *shaper) close() {
	for _, p := range s.pipelines {
		p.Close()
	}
}

// flush returns the results of the windows that have ended by now.
func (s *shaper) flush(now time.Time) []ingest.Message {
	s.results, s.armedFor = s.results[:0], time.Time{}
	for _, p := range s.pipelines {
		if p != nil {
			s.results = p.Flush(s.results, now)
		}
	}
	return s.results
}

// due returns a channel that fires when flush should be called, or nil if no window is open.
func (s *shaper) due() <-chan time.Time {
	var next time.Time
	for _, p := range s.pipelines {
		if p == nil {
			continue
		}
		if deadline, open := p.Deadline(); open && (next.IsZero() || deadline.Before(next)) {
			next = deadline
		}
	}
	switch {
	case next.IsZero():
		return nil
	case s.timer == nil:
		s.timer = time.NewTimer(time.Until(next))
	case !next.Equal(s.armedFor):
		s.timer.Reset(time.Until(next))
	}
	s.armedFor = next
	return s.timer.C
}
