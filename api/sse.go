package api

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/valyala/fasthttp"

	"github.com/spillway-edge/spillway/ingest/live"
	"github.com/spillway-edge/spillway/ingest/topic"
)

// maxFilters bounds the topic parameters of one stream.
const maxFilters = 64

// wish is what a client asks of its stream.
type wish struct {
	filters   []string
	qos       byte
	envelope  bool
	pipelines bool
	resume    *live.Position
}

func (s *Server) getStream(r request) {
	w, ok := s.readWish(r)
	if !ok {
		return
	}
	r.SetContentType("text/event-stream")
	r.Response.Header.Set(fasthttp.HeaderCacheControl, "no-cache, no-store, no-transform")
	r.Response.Header.Set("X-Accel-Buffering", "no") // nginx then passes each write on
	if r.IsHead() {
		return
	}
	// Nothing is taken until the hijack, which fasthttp skips if the connection has failed.
	st := &stream{server: s, wish: w, user: r.user, wire: wire{
		conn: r.Conn(), chunked: r.Request.Header.IsHTTP11(), timeout: s.cfg.SSE.WriteTimeout.Duration(),
	}}
	response := new(fasthttp.Response)
	r.Response.Header.CopyTo(&response.Header)
	r.HijackSetNoResponse(true)
	r.Hijack(func(net.Conn) { st.start(response) })
}

// readWish reads the request, or refuses it.
func (s *Server) readWish(r request) (w wish, ok bool) {
	q, defaults := r.query(), &s.cfg.SSE
	values := slices.Collect(q.all("topic"))
	if len(values) > maxFilters {
		r.fail(fasthttp.StatusBadRequest, fmt.Sprintf("a stream has at most %d topics; use a wildcard", maxFilters))
		return w, false
	}
	for _, value := range values {
		filter, ok := r.filter(value)
		if !ok {
			return w, false
		}
		if !slices.Contains(w.filters, filter) {
			w.filters = append(w.filters, strings.Clone(filter))
		}
	}
	if len(values) == 0 {
		if w.filters = []string{defaults.DefaultTopic}; !r.permits(defaults.DefaultTopic) {
			return w, false
		}
	}

	var envelopeErr, pipelineErr, qosErr error
	w.envelope, envelopeErr = q.flag("envelope", defaults.Envelope)
	w.pipelines, pipelineErr = q.flag("pipeline", true)
	switch value, given := q.first("qos"); {
	case !given:
		w.qos = byte(defaults.DefaultQoS)
	case value == "0", value == "1", value == "2":
		w.qos = value[0] - '0'
	default:
		qosErr = errors.New("qos must be 0, 1 or 2")
	}
	if err := errors.Join(qosErr, envelopeErr, pipelineErr); err != nil {
		r.fail(fasthttp.StatusBadRequest, err.Error())
		return w, false
	}
	if id := r.header("Last-Event-ID"); id != "" {
		w.resume = new(live.ParsePosition(id))
	}
	return w, true
}

func (w *wish) subscriptions() []topic.Subscription {
	subs := make([]topic.Subscription, len(w.filters))
	for i, filter := range w.filters {
		subs[i] = topic.Subscription{Filter: filter, QoS: w.qos}
	}
	return subs
}
