package api

import (
	"bytes"
	_ "embed"
	"strconv"

	"github.com/valyala/bytebufferpool"
	"github.com/valyala/fasthttp"

	"github.com/spillway-edge/spillway/ingest/live"
	"github.com/spillway-edge/spillway/ingest/topic"
)

const staleHeader = "Spillway-Stale"

//go:embed openapi.json
var openAPI []byte

// scratch lends the buffers that responses and events are made in.
var scratch bytebufferpool.Pool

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
	filter, ok := r.filter(value)
	if !ok {
		return
	}
	if !s.cfg.Hub.Connected() {
		r.Response.Header.Add(staleHeader, "true")
	}
	r.SetContentType(jsonType)
	if topic.HasWildcard(filter) {
		s.replyMatching(r, filter)
		return
	}
	var buf [512]byte
	m, found := s.cfg.Hub.Last(filter, buf[:])
	switch {
	case !found:
		r.fail(fasthttp.StatusNotFound, "no message is cached for this topic")
	case isBulky(&m):
		r.SetBodyStream(s.bulk.hold(r.Conn(), keyOf(&m, restForm), func() []byte { return m.AppendJSON(nil) }).reader())
	default:
		r.Response.SwapBody(m.AppendJSON(r.Response.SwapBody(nil)[:0]))
	}
}

// replyMatching answers with the last message of each topic that filter matches.
func (s *Server) replyMatching(r request, filter string) {
	s.wildcard.Lock()
	defer s.wildcard.Unlock()
	body, buf := []byte{'['}, make([]byte, 1024)
	for _, name := range s.cfg.Hub.Topics(filter) {
		if m, found := s.cfg.Hub.Last(name, buf); found {
			body = append(m.AppendJSON(body), ',')
		}
	}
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
