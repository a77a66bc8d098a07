package sink

import (
	"slices"

	"github.com/spillway-edge/spillway/ingest"
	"github.com/spillway-edge/spillway/ingest/sink/document"
	"github.com/spillway-edge/spillway/ingest/topic"
)

// routes say which sinks take a message. They never change.
type routes struct {
	sinks []route
	// collections are the distinct ones, in the order of their first sinks.
	collections []*collection
	byFilter    topic.Tree[int] // of indexes into sinks
}

// route is a sink, ready for use.
type route struct {
	*Sink
	layout     document.Layout
	collection int // index into routes.collections
}

func newRoutes(config *Config) *routes {
	r := &routes{}
	for i := range config.Sinks {
		s := &config.Sinks[i]
		at := slices.IndexFunc(r.collections, func(c *collection) bool { return c.Namespace == s.namespace() })
		if at < 0 {
			at, r.collections = len(r.collections), append(r.collections, newCollection(s))
		}
		layout := document.Layout{
			IDStrategy: config.IDStrategy, IDField: document.NewPath(config.IDField), IDIncludesTopic: config.IDIncludesTopic,
			JSON: s.PayloadFormat == "json", TopicFields: s.topicFields(), GatewayField: s.GatewayField, Gateway: config.Gateway,
			Timestamp: s.Timeseries || s.TimeField != "", TimeField: document.NewPath(s.TimeField),
		}
		r.sinks = append(r.sinks, route{s, layout, at})
		r.byFilter.Add(s.Topic, i)
	}
	return r
}

// Wants reports whether a sink stores m. It is safe for concurrent use.
func (w *Writer) Wants(m *ingest.Message) bool {
	var found [8]int
	for _, i := range w.routes.byFilter.Match(found[:0], m.Topic) {
		if w.routes.sinks[i].wants(m) {
			return true
		}
	}
	return false
}

func (r *route) wants(m *ingest.Message) bool {
	return !m.Retain || r.StoreRetained == "always" || r.StoreRetained == "first" && slices.Contains(m.FirstFor, r.Topic)
}

// match returns, in dst and in order, the sinks that store a message of the backlog.
func (r *routes) match(dst []int, m *ingest.Message) []int {
	dst = r.byFilter.Match(dst[:0], m.Topic)
	if len(dst) > 1 {
		slices.Sort(dst)
	}
	// A retained value that no sink wants was accepted under other settings, or
	// imported. Having been accepted, it is stored by all that match.
	if m.Retain && slices.ContainsFunc(dst, func(i int) bool { return r.sinks[i].wants(m) }) {
		dst = slices.DeleteFunc(dst, func(i int) bool { return !r.sinks[i].wants(m) })
	}
	return dst
}

// databases returns those of the sinks, in order and each once.
func (r *routes) databases() []string {
	var names []string
	for _, c := range r.collections {
		if !slices.Contains(names, c.Database) {
			names = append(names, c.Database)
		}
	}
	return names
}
