package api

import (
	"bytes"
	_ "embed"
	"strconv"
	"sync"

	"github.com/valyala/fasthttp"

	"github.com/spillway-edge/spillway/ingest/live"
	"github.com/spillway-edge/spillway/ingest/topic"
)

const staleHeader = "Spillway-Stale"

//go:embed openapi.json
var openAPI []byte

// copies lends the buffers that cached values are copied to. A larger value gets its own.
var copies = sync.Pool{New: func() any { return new([copyBytes]byte) }}

const copyBytes = 4 << 10

func (s *Server) getLast(r request) {
	var value string
	given := 0
	for value = range r.query().all("topic") {
		given++
	}
	if given != 1 {
		r.fail(fasthttp.StatusBadRequest, "give one topic, as in /mqtt?topic=sensors/temp")
		return
	}
	if !s.cfg.Hub.Connected() {
		r.Response.Header.Add(staleHeader, "true")
	}
	// What is cached is a topic, so the usual request can do without validation.
	if name, err := decodeFilter(value); err == nil && r.user.grants(name) && s.replyLast(r, name) {
		return
	}
	switch filter, ok := r.filter(value); {
	case !ok:
	case topic.HasWildcard(filter):
		s.replyMatching(r, filter)
	default:
		r.fail(fasthttp.StatusNotFound, "no message is cached for this topic")
	}
}

// replyLast answers with the last message of a topic, if there is one.
func (s *Server) replyLast(r request, name string) bool {
	buf := copies.Get().(*[copyBytes]byte)
	defer copies.Put(buf)
	m, found := s.cfg.Hub.Last(name, buf[:])
	if !found {
		return false
	}
	r.SetContentType(jsonType)
	if isBulky(&m) {
		r.SetBodyStream(s.bulk.hold(r.Conn(), keyOf(&m, restForm), func() []byte { return m.AppendJSON(nil) }).reader())
	} else {
		r.Response.SwapBody(m.AppendJSON(r.Response.SwapBody(nil)[:0]))
	}
	return true
}

// replyMatching answers with the last message of each topic that filter matches.
func (s *Server) replyMatching(r request, filter string) {
	s.wildcard.Lock()
	defer s.wildcard.Unlock()
	body, buf := []byte{'['}, make([]byte, copyBytes)
	for _, name := range s.cfg.Hub.Topics(filter) {
		if m, found := s.cfg.Hub.Last(name, buf); found {
			body = append(m.AppendJSON(body), ',')
		}
	}
	r.SetContentType(jsonType)
	body = append(bytes.TrimSuffix(body, []byte{','}), ']')
	if len(body) <= live.LargePayload {
		r.Response.SetBodyRaw(body)
		return
	}
	r.SetBodyStream(s.bulk.hold(r.Conn(), bulkKey{payload: &body[0]}, func() []byte { return body }).reader())
}

func getMe(r request) { r.reply(fasthttp.StatusOK, r.user) }

func (s *Server) getStats(r request) {
	stats := s.cfg.Hub.Stats()
	stats.TopicFilters = s.cfg.Daemon.TopicFilters()
	r.reply(fasthttp.StatusOK, struct {
		live.Stats
		MessagesReceived uint64 `json:"messagesReceived"`
	}{stats, s.cfg.Daemon.MessagesReceived()})
}

func (s *Server) getStatus(r request) { r.Success(jsonType, s.cfg.Daemon.StatusJSON()) }

func getHealth(r request) { r.SuccessString(jsonType, `{"status":"alive"}`) }

func (s *Server) getReady(r request) {
	if s.cfg.Daemon.Ready() {
		r.SuccessString(jsonType, `{"status":"ready"}`)
	} else {
		r.fail(fasthttp.StatusServiceUnavailable, "not ready")
	}
}

func (s *Server) getOpenAPI(r request) {
	r.Success(jsonType, bytes.Replace(openAPI, []byte(`"VERSION"`), []byte(strconv.Quote(s.cfg.Version)), 1))
}
