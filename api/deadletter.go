package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/tidwall/gjson"
	"github.com/valyala/fasthttp"

	"github.com/spillway-edge/spillway/ingest/sink"
	"github.com/spillway-edge/spillway/ingest/sink/document"
)

const (
	defaultLetters, maxLetters = 50, 500
	// maxLetterScans bounds the search for letters within a user's ACL. A page may
	// therefore be short, or empty, and still have a next.
	maxLetterScans = 10
	letterTimeout  = 30 * time.Second
)

// DeadLetters are the messages that could not be stored. sink.Writer documents the methods.
type DeadLetters interface {
	Letters(ctx context.Context, after string, limit int) (letters []document.Letter, next string, err error)
	Letter(ctx context.Context, id string) (document.Letter, error)
	Replay(ctx context.Context, letter *document.Letter) error
	Discard(ctx context.Context, letter *document.Letter) error
}

func (s *Server) letterRoutes() []route {
	const path = "/mqtt/dead-letter"
	routes := []route{
		{method: fasthttp.MethodGet, path: path, handle: s.onLetters(s.listLetters)},
		{method: fasthttp.MethodGet, path: path + "/{id}", handle: s.onLetter(s.getLetter)},
		{method: fasthttp.MethodDelete, path: path + "/{id}", handle: s.onLetter(s.deleteLetter)},
		{method: fasthttp.MethodPost, path: path + "/{id}/replay", handle: s.onLetter(s.replayLetter)},
	}
	for i := range routes {
		routes[i].role, routes[i].off = "admin", s.cfg.DeadLetters == nil
	}
	return routes
}

// onLetters gives a handler its time limit and answers for its error.
func (s *Server) onLetters(handle func(context.Context, request) error) func(request) {
	return func(r request) {
		ctx, cancel := context.WithTimeout(context.Background(), letterTimeout)
		defer cancel()
		s.letters.Lock()
		defer s.letters.Unlock()
		switch err := handle(ctx, r); {
		case err == nil:
		case errors.Is(err, sink.ErrCursor):
			r.fail(fasthttp.StatusBadRequest, err.Error())
		case errors.Is(err, sink.ErrNoLetter):
			r.fail(fasthttp.StatusNotFound, err.Error())
		case errors.Is(err, sink.ErrRefused):
			r.fail(fasthttp.StatusConflict, err.Error())
		default:
			r.fail(fasthttp.StatusServiceUnavailable, err.Error())
		}
	}
}

// onLetter is onLetters for the letter that the path names, if the ACL grants its topic.
func (s *Server) onLetter(handle func(context.Context, request, *document.Letter) error) func(request) {
	return s.onLetters(func(ctx context.Context, r request) error {
		letter, err := s.cfg.DeadLetters.Letter(ctx, r.param)
		if err != nil {
			return err
		}
		if !r.user.grants(letter.Message.Topic) {
			r.forbidTopic(letter.Message.Topic)
			return nil
		}
		return handle(ctx, r, &letter)
	})
}

func (s *Server) listLetters(ctx context.Context, r request) error {
	limit := defaultLetters
	if r.QueryArgs().Has("limit") {
		if limit = r.QueryArgs().GetUintOrZero("limit"); limit < 1 || limit > maxLetters {
			r.fail(fasthttp.StatusBadRequest, fmt.Sprintf("limit is a number from 1 to %d", maxLetters))
			return nil
		}
	}
	page := struct {
		Items []json.RawMessage `json:"items"`
		Next  string            `json:"next,omitempty"`
	}{Items: []json.RawMessage{}, Next: string(r.QueryArgs().Peek("after"))}
	for range maxLetterScans {
		letters, next, err := s.cfg.DeadLetters.Letters(ctx, page.Next, limit-len(page.Items))
		if err != nil {
			return err
		}
		for i := range letters {
			if r.user.grants(letters[i].Message.Topic) {
				page.Items = append(page.Items, letterJSON(&letters[i]))
			}
		}
		if page.Next = next; next == "" || len(page.Items) == limit {
			break
		}
	}
	r.reply(fasthttp.StatusOK, page)
	return nil
}

func (s *Server) getLetter(_ context.Context, r request, letter *document.Letter) error {
	body := letterJSON(letter)
	r.SetContentType(jsonType)
	r.SetBodyStream(s.bulk.hold(r.Conn(), bulkKey{payload: &body[0]}, func() []byte { return body }).reader())
	return nil
}

func (s *Server) replayLetter(ctx context.Context, r request, letter *document.Letter) error {
	if err := s.cfg.DeadLetters.Replay(ctx, letter); err != nil {
		return err
	}
	r.reply(fasthttp.StatusOK, map[string]string{"replayed": letter.ID})
	return nil
}

func (s *Server) deleteLetter(ctx context.Context, r request, letter *document.Letter) error {
	if err := s.cfg.DeadLetters.Discard(ctx, letter); err != nil {
		return err
	}
	r.SetStatusCode(fasthttp.StatusNoContent)
	return nil
}

func letterJSON(l *document.Letter) []byte {
	dst := gjson.AppendJSONString([]byte(`{"id":`), l.ID)
	dst = l.AppendNoteFields(append(dst, ','))
	dst = strconv.AppendInt(append(dst, `,"size":`...), l.Size, 10)
	dst = l.Message.AppendJSONFields(append(dst, ','))
	if l.Message.Oversize > 0 {
		dst = append(dst, `,"oversize":true`...)
	}
	if l.PayloadOmitted {
		dst = append(dst, `,"payloadOmitted":true`...)
	}
	return append(dst, '}')
}
