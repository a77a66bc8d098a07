package rig

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
)

// Event is a server-sent event.
type Event struct{ Type, ID, Data string }

// Stream is an SSE client that keeps every event.
type Stream struct {
	Header http.Header

	daemon *Daemon
	body   io.Closer
	ended  chan struct{}

	mu     sync.Mutex
	events []Event
}

// Stream opens an SSE stream, which must answer 200. Headers are as for Do.
func (d *Daemon) Stream(path string, headers ...string) *Stream {
	d.t.Helper()
	resp, err := d.send(&http.Client{Transport: transport}, http.MethodGet, path, headers) //nolint:bodyclose // by Close
	Check(d.t, err)
	s := &Stream{Header: resp.Header, daemon: d, body: resp.Body, ended: make(chan struct{})}
	if resp.StatusCode != http.StatusOK {
		body, _ := io.ReadAll(resp.Body)
		d.t.Fatalf("GET %s: %d %s", path, resp.StatusCode, body)
	}
	go s.read(resp.Body)
	d.t.Cleanup(s.Close)
	return s
}

// read parses as a browser does, in which a lone CR ends a line too.
func (s *Stream) read(body io.Reader) {
	defer close(s.ended)
	var (
		event Event
		data  []string
	)
	for in := bufio.NewReader(body); ; {
		text, err := in.ReadString('\n')
		if err != nil {
			return
		}
		for line := range strings.SplitSeq(strings.TrimSuffix(text[:len(text)-1], "\r"), "\r") {
			field, value, _ := strings.Cut(line, ":")
			value = strings.TrimPrefix(value, " ")
			switch {
			case field == "event":
				event.Type = value
			case field == "id":
				event.ID = value
			case field == "data":
				data = append(data, value)
			case line == "":
				if data != nil {
					event.Data = strings.Join(data, "\n")
					s.mu.Lock()
					s.events = append(s.events, event)
					s.mu.Unlock()
				}
				event, data = Event{}, nil
			}
		}
	}
}

// Events returns the events so far: of the given types, or else all.
func (s *Stream) Events(types ...string) []Event {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.events), func(e Event) bool {
		return len(types) > 0 && !slices.Contains(types, e.Type)
	})
}

// Await waits for at least n events of a type, and returns all of that type.
func (s *Stream) Await(eventType string, n int) []Event {
	s.daemon.t.Helper()
	s.daemon.Await(fmt.Sprintf("%d %s events", n, eventType), func() bool { return len(s.Events(eventType)) >= n })
	return s.Events(eventType)
}

// Messages waits for at least n events of type mqtt-message, and returns the data of all.
func (s *Stream) Messages(n int) []string {
	s.daemon.t.Helper()
	var data []string
	for _, e := range s.Await("mqtt-message", n) {
		data = append(data, e.Data)
	}
	return data
}

// Ended reports whether the stream is over, whichever side closed it.
func (s *Stream) Ended() bool {
	select {
	case <-s.ended:
		return true
	default:
		return false
	}
}

// Close hangs up. It may be called twice.
func (s *Stream) Close() {
	_ = s.body.Close()
	<-s.ended
}
