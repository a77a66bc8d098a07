// Package pipeline filters, reshapes, thins and aggregates the messages of one
// SSE stream. It never touches what is stored.
//
// Invariants:
//   - A payload that a stage makes is valid JSON. What a stage cannot read or
//     compute is skipped and counted.
//   - A Pipeline holds at most maxStateBytes, and all together maxTotalBytes. All
//     of it is copied, so none keeps a batch in memory.
//   - The work for one message does not depend on the number of topics.
//   - It has no goroutine and no clock. Its owner passes the time, and calls
//     Flush at Deadline.
package pipeline

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"github.com/spillway-edge/spillway/ingest"
	"github.com/spillway-edge/spillway/ingest/health"
	"github.com/spillway-edge/spillway/ingest/topic"
)

const (
	// maxStateBytes is shared evenly by the window stages of one Pipeline.
	maxStateBytes = 8 << 20
	// maxTotalBytes bounds the windows of all streams together. A stage may still
	// hold assuredBytes, so that a few large streams cannot silence the small ones.
	maxTotalBytes = 64 << 20
	assuredBytes  = 4 << 10
)

// Counters count what the pipelines of all streams hold, and what they discard,
// filters aside.
type Counters struct {
	throttled, skipped, evicted *metrics.Counter
	heldBytes                   atomic.Int64
}

// NewCounters registers the metrics. Call it once per daemon.
func NewCounters(mon *health.Monitor) *Counters {
	return &Counters{
		throttled: mon.Metrics.NewCounter("mqtt_throttle_dropped"),
		skipped:   mon.Metrics.NewCounter("spillway_pipeline_skipped"),
		evicted:   mon.Metrics.NewCounter("spillway_pipeline_windows_evicted"),
	}
}

// A stage turns a message into at most one message, in place, and reports whether
// there is one. It may replace the payload but never writes into it.
type stage interface {
	apply(m *ingest.Message, now time.Time) bool
}

type factory func(env) stage

// env is what a stage knows of its stream.
type env struct {
	filter   string
	maxBytes int
	counters *Counters
}

// Set is the configured pipelines. It is safe for concurrent use.
type Set struct {
	plans    []plan
	counters *Counters
}

type plan struct {
	filter       string
	stages       []factory
	windowStages int
}

// Compile prepares entries that the configuration reader has accepted.
func Compile(entries []Options, counters *Counters) (*Set, error) {
	set := &Set{counters: counters}
	found := faults(Repeats(entries))
	for i, entry := range entries {
		if err := topic.ValidateFilter(entry.Topic); err != nil {
			found.add(fmt.Sprintf("pipeline[%d].topic", i), err.Error())
		}
		p := plan{filter: entry.Topic}
		for j, s := range entry.Stages {
			create, stageFaults := s.compile()
			if create == nil {
				stageFaults.add("type", fmt.Sprintf("there is no stage %q", s.Type))
			}
			for _, f := range stageFaults {
				found.add(strings.TrimSuffix(fmt.Sprintf("pipeline[%d].stages[%d].%s", i, j, f.Key), "."), f.Reason)
			}
			p.stages = append(p.stages, create)
			if strings.HasSuffix(strings.ToLower(s.Type), "-window") {
				p.windowStages++
			}
		}
		set.plans = append(set.plans, p)
	}
	var err error
	for _, f := range found {
		err = errors.Join(err, fmt.Errorf("%s: %s", f.Key, f.Reason))
	}
	if err != nil {
		return nil, err
	}
	return set, nil
}

// For returns a pipeline with fresh state for a stream of filter, or nil if the
// stream is to stay as it is. Close it when the stream ends.
func (s *Set) For(filter string) *Pipeline {
	chosen := s.choose(filter)
	if chosen == nil || len(chosen.stages) == 0 {
		return nil
	}
	e := env{filter: strings.Clone(filter), maxBytes: maxStateBytes / max(chosen.windowStages, 1), counters: s.counters}
	p := &Pipeline{}
	for i, create := range chosen.stages {
		p.stages = append(p.stages, create(e))
		switch s := p.stages[i].(type) {
		case *tumbling:
			p.timed = append(p.timed, timedStage{s, i + 1})
			p.windowed = append(p.windowed, &s.windows)
		case *sliding:
			p.windowed = append(p.windowed, &s.windows)
		}
	}
	return p
}

// choose returns the plan for exactly this filter, else the first that contains it.
func (s *Set) choose(filter string) *plan {
	var first *plan
	for i := range s.plans {
		switch p := &s.plans[i]; {
		case p.filter == filter:
			return p
		case first == nil && topic.Contains(p.filter, filter):
			first = p
		}
	}
	return first
}

// Pipeline is the stages of one stream with their state. One goroutine uses it,
// and the times that it passes never go back.
type Pipeline struct {
	stages   []stage
	timed    []timedStage
	windowed []*windows
}

type timedStage struct {
	*tumbling
	next int // index of the stage that gets its results
}

// Process appends to dst the results of the windows that have ended by now, and
// then what becomes of m. A result may share memory with m.
func (p *Pipeline) Process(dst []ingest.Message, m *ingest.Message, now time.Time) []ingest.Message {
	return p.run(p.Flush(dst, now), m, 0, now)
}

// Deadline returns when the next window ends, if one is open.
func (p *Pipeline) Deadline() (deadline time.Time, open bool) {
	for _, t := range p.timed {
		if w := t.oldest(); w != nil && (!open || w.ends.Before(deadline)) {
			deadline, open = w.ends, true
		}
	}
	return deadline, open
}

// Flush appends to dst the results of the windows that have ended by now.
func (p *Pipeline) Flush(dst []ingest.Message, now time.Time) []ingest.Message {
	// Later stages go first, so that no result joins a window that has ended.
	for i := len(p.timed) - 1; i >= 0; i-- {
		t := p.timed[i]
		for w := t.oldest(); w != nil && !now.Before(w.ends); w = t.oldest() {
			var result ingest.Message
			if t.close(w, &result) {
				dst = p.run(dst, &result, t.next, now)
			}
		}
	}
	return dst
}

// Close discards the open windows and gives their memory to other streams. It does
// nothing on a nil Pipeline.
func (p *Pipeline) Close() {
	if p == nil {
		return
	}
	for _, ws := range p.windowed {
		for w := ws.oldest(); w != nil; w = ws.oldest() {
			ws.remove(w)
		}
	}
}

// run passes a copy of m through the stages from first on. The copy lives in dst,
// so that it costs no allocation.
func (p *Pipeline) run(dst []ingest.Message, m *ingest.Message, first int, now time.Time) []ingest.Message {
	dst = append(dst, *m)
	last := len(dst) - 1
	for _, s := range p.stages[first:] {
		if !s.apply(&dst[last], now) {
			dst[last] = ingest.Message{} // spare capacity must not keep the batch
			return dst[:last]
		}
	}
	return dst
}
