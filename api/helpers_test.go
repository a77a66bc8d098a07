package api

import (
	"bufio"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/spillway-edge/spillway/bench/rig"
	"github.com/spillway-edge/spillway/ingest"
	"github.com/spillway-edge/spillway/ingest/health"
	"github.com/spillway-edge/spillway/ingest/live"
	"github.com/spillway-edge/spillway/ingest/topic"
)

func TestMain(m *testing.M) {
	// fasthttp's own helpers end up to a minute after the server, or never.
	goleak.VerifyTestMain(m, goleak.IgnoreTopFunction("time.Sleep"))
}

const (
	adminToken  = "admin+token"
	asAdmin     = "Authorization: Bearer " + adminToken
	hmiPassword = "pass:wörd"
)

var asHMI = basic("hmi", hmiPassword)

func basic(userid, password string) string {
	return "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(userid+":"+password))
}

// site is a running Server on a real hub, which the test publishes to.
type site struct {
	*Server
	t     testing.TB
	hub   *live.Hub
	log   *observer.ObservedLogs
	ready atomic.Bool
	stop  func()
}

func (*site) StatusJSON() []byte       { return []byte(`{"profile":"telemetry"}`) }
func (s *site) Ready() bool            { return s.ready.Load() }
func (*site) TopicFilters() int        { return 3 }
func (*site) MessagesReceived() uint64 { return 4 }

// testOptions have an admin who reads everything, and hmi who reads two filters.
func testOptions(changes ...func(*Options)) Options {
	o := Options{
		HTTP: HTTPListener{Enabled: true, Host: "127.0.0.1"}, REST: Switch{true}, Stats: Switch{true},
		Users: []User{
			{UserID: "root", Token: adminToken, Roles: []string{"admin"}},
			{UserID: "hmi", Password: hmiPassword, Roles: []string{"reader"}},
		},
		Authorizer: Authorizer{ACL: map[string][]string{"admin": {"#"}, "reader": {"sensors/+", "alarms/#"}}},
	}
	o.SSE.SetDefaults()
	for _, change := range changes {
		change(&o)
	}
	return o
}

func newSite(t testing.TB, changes ...func(*Options)) *site {
	t.Helper()
	s := prepareSite(t, changes...)
	s.run()
	return s
}

func prepareSite(t testing.TB, changes ...func(*Options)) *site {
	t.Helper()
	core, log := observer.New(zap.DebugLevel)
	mon := health.NewMonitor(zap.New(core))
	var o live.Options
	o.SetDefaults()
	s := &site{t: t, hub: live.New(o, mon), log: log}
	s.hub.SetConnected(true)
	s.hub.Carry([]topic.Subscription{{Filter: "#"}})
	var err error
	s.Server, err = New(Config{Options: testOptions(changes...), Hub: s.hub, Daemon: s, Version: "1.2.3"}, mon)
	rig.Check(t, err)
	return s
}

func (s *site) run() {
	s.t.Helper()
	rig.Check(s.t, s.Listen())
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { s.Run(ctx) })
	s.stop = func() {
		cancel()
		running.Wait()
	}
	s.t.Cleanup(s.stop)
}

func (s *site) publish(name string, payloads ...string) {
	var batch []ingest.Message
	for _, payload := range payloads {
		batch = append(batch, ingest.Message{Topic: name, Payload: []byte(payload), QoS: 1, ReceivedAt: 1e18})
	}
	s.hub.Publish(batch)
}

// send writes a request exactly as given, on a connection of its own.
func (s *site) send(method, target string, headers ...string) net.Conn {
	s.t.Helper()
	conn, err := net.Dial("tcp", s.Addr().String())
	rig.Check(s.t, err)
	s.t.Cleanup(func() { conn.Close() })
	rig.Check(s.t, conn.SetDeadline(time.Now().Add(rig.Patience)))
	_, err = fmt.Fprintf(conn, "%s %s HTTP/1.1\r\n%s\r\n\r\n", method, target, strings.Join(append([]string{"Host: gateway"}, headers...), "\r\n"))
	rig.Check(s.t, err)
	return conn
}

type answer struct {
	status int
	header http.Header
	body   string
}

func (s *site) do(method, target string, headers ...string) answer {
	s.t.Helper()
	conn := s.send(method, target, headers...)
	defer conn.Close()
	response, err := http.ReadResponse(bufio.NewReader(conn), &http.Request{Method: method})
	rig.Check(s.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	rig.Check(s.t, err)
	return answer{response.StatusCode, response.Header, string(body)}
}

// want requires a status of GET target.
func (s *site) want(status int, target string, headers ...string) answer {
	s.t.Helper()
	a := s.do(http.MethodGet, target, headers...)
	if a.status != status {
		s.t.Fatalf("GET %.200s %.200q: %d %.200s, want %d", target, headers, a.status, a.body, status)
	}
	return a
}

func (s *site) awaitMetric(name string, want int) {
	s.t.Helper()
	sample := fmt.Sprintf("\n%s %d\n", name, want)
	rig.Eventually(s.t, sample, func() bool { return strings.Contains(s.want(200, "/metrics", asAdmin).body, sample) })
}

// eventSource reads a stream on demand.
type eventSource struct {
	t      testing.TB
	conn   net.Conn
	header http.Header
	body   *bufio.Reader
	lastID string
}

func (s *site) open(target string, headers ...string) *eventSource {
	s.t.Helper()
	conn := s.send(http.MethodGet, target, headers...)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil) //nolint:bodyclose // with conn
	rig.Check(s.t, err)
	if response.StatusCode != http.StatusOK {
		s.t.Fatalf("GET %s: %d", target, response.StatusCode)
	}
	return &eventSource{t: s.t, conn: conn, header: response.Header, body: bufio.NewReader(response.Body)}
}

// block returns the lines up to the next empty one.
func (e *eventSource) block() (lines []string, err error) {
	for {
		line, err := e.body.ReadString('\n')
		if line = strings.TrimSuffix(line, "\n"); err != nil || line == "" {
			return lines, err
		}
		if id, ok := strings.CutPrefix(line, "id: "); ok {
			e.lastID = id
		} else {
			lines = append(lines, line)
		}
	}
}

// next returns the next event: a message as its data, and any other after its type.
func (e *eventSource) next() string {
	e.t.Helper()
	for {
		lines, err := e.block()
		rig.Check(e.t, err)
		if len(lines) > 1 {
			event := strings.ReplaceAll(strings.Replace(strings.Join(lines, "\n"), "\ndata: ", " ", 1), "\ndata: ", "\n")
			return strings.TrimPrefix(strings.TrimPrefix(event, "event: "), "mqtt-message ")
		}
	}
}

func (e *eventSource) want(events ...string) {
	e.t.Helper()
	for _, want := range events {
		wantText(e.t, e.next(), want)
	}
}

// wantEnd requires an orderly end without another event.
func (e *eventSource) wantEnd() {
	e.t.Helper()
	if rest, err := io.ReadAll(e.body); err != nil || strings.Contains(string(rest), "data:") {
		e.t.Fatalf("the stream ends with %.200q, %v", rest, err)
	}
}

func wantText(t testing.TB, got, want string) {
	t.Helper()
	if got != want {
		t.Fatalf("\n got %.300q\nwant %.300q", got, want)
	}
}
