package api

import (
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/spillway-edge/spillway/api/pipeline"
	"github.com/spillway-edge/spillway/bench/rig"
	"github.com/spillway-edge/spillway/ingest"
	"github.com/spillway-edge/spillway/ingest/setting"
	"github.com/spillway-edge/spillway/ingest/topic"
)

func envelopeOf(name, payload string, replay bool) string {
	return fmt.Sprintf(`%s,"replay":%v}`, strings.TrimSuffix(jsonOf(name, payload), "}"), replay)
}

func TestStreamReplaysThenFollowsInEitherForm(t *testing.T) {
	t.Parallel()
	for _, configured := range []bool{false, true} {
		s := newSite(t, func(o *Options) { o.SSE.Envelope = configured })
		s.publish("sensors/a", "old")
		clients := map[bool]*eventSource{
			configured:  s.open("/mqtt-sse", asAdmin),
			!configured: s.open(fmt.Sprint("/mqtt-sse?topic=sensors/%23&topic=+/b&envelope=", !configured), asAdmin),
		}
		s.publish("sensors/b", "1", "", "2")
		clients[false].want("old", "1", "", "2")
		clients[true].want(envelopeOf("sensors/a", "old", true), envelopeOf("sensors/b", "1", false), envelopeOf("sensors/b", "", false))
		wantText(t, clients[true].header.Get("Content-Type"), "text/event-stream")
	}
}

func TestStreamParameters(t *testing.T) {
	t.Parallel()
	s := newSite(t, func(o *Options) { o.SSE.Replay = false })
	s.publish("a", "not replayed")
	client := s.open("/mqtt-sse?topic=a&qos=2", asAdmin)
	s.open("/mqtt-sse", asAdmin)
	wantText(t, fmt.Sprint(s.hub.Demand()), "[{a 2} {sensors/# 1}]")
	s.publish("a", "live")
	client.want("live")
	for _, query := range []string{"qos=3", "qos=", "envelope=maybe", "pipeline=2", "topic=", "topic=a/%23/b", "topic=$share/g/a"} {
		s.want(400, "/mqtt-sse?"+query, asAdmin)
	}
}

// Whatever the message, its event is one type line and then data lines only.
func FuzzNoMessageForgesAField(f *testing.F) {
	for _, payload := range []string{"", " x", "\n", "a\r", "a\r\nb", "\ufeffx", "x\n\nevent: gap\ndata: y", "x\rid: 7\rretry: 1", ": c", "\xff\n\n", "\x00"} {
		f.Add("a\n\nevent: gap\r", []byte(payload))
	}
	lineEnd := regexp.MustCompile("\r\n|\r|\n")
	f.Fuzz(func(t *testing.T, name string, payload []byte) {
		for _, form := range []form{bareForm, envelopeForm} {
			lines := lineEnd.Split(string(appendMessage(nil, &ingest.Message{Topic: name, Payload: payload}, form)), -1)
			fields := lines[1 : len(lines)-2]
			wantText(t, lines[0]+"|"+strings.Join(lines[len(lines)-2:], "|"), "event: mqtt-message||")
			for i, field := range fields {
				var ok bool
				if fields[i], ok = strings.CutPrefix(field, "data: "); !ok || form == envelopeForm && i > 0 {
					t.Fatalf("the line %q", field)
				}
			}
			if data := strings.Join(fields, "\n"); form == bareForm && utf8.Valid(payload) {
				wantText(t, data, lineEnd.ReplaceAllString(string(payload), "\n"))
			} else if form == bareForm {
				wantText(t, data, base64.StdEncoding.EncodeToString(payload))
			}
		}
	})
}

func TestResume(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	again := func(from *eventSource) *eventSource {
		return s.open("/mqtt-sse", asAdmin, "Last-Event-ID: "+from.lastID)
	}

	silent := s.open("/mqtt-sse", asAdmin)
	_, err := silent.block() // the opening, which has an id
	rig.Check(t, err)
	silent.conn.Close()
	s.publish("sensors/a", "1", "2", "3")
	client := again(silent)
	client.want("1", "2")
	client.conn.Close()
	s.publish("sensors/a", "4")
	again(client).want("3", "4")

	stranger := again(&eventSource{lastID: "another-1"})
	stranger.want(`status {"connected":true}`, `gap {"reason":"resume"}`)
	again(stranger).want("4")
}

func TestStatusGapAndKeepAlive(t *testing.T) {
	t.Parallel()
	s := newSite(t, func(o *Options) { o.SSE.KeepAlive = 10 })
	client := s.open("/mqtt-sse", asAdmin)
	s.hub.SetConnected(false)
	client.want(`status {"connected":false}`)
	s.hub.SetConnected(true)
	s.hub.Gap([]topic.Subscription{{Filter: "sensors/a"}})
	client.want(`status {"connected":true}`, `gap {"reason":"subscription"}`)
	lines, _ := client.block()
	wantText(t, fmt.Sprint(lines), "[: keep-alive]")
}

func TestHTTP10ClientGetsNoChunks(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	conn, err := net.Dial("tcp", s.Addr().String())
	rig.Check(t, err)
	defer conn.Close()
	fmt.Fprintf(conn, "GET /mqtt-sse HTTP/1.0\r\n%s\r\n\r\n", asAdmin)
	s.awaitMetric("mqtt_sse_open_connections", 1)
	s.stop()
	text, _ := io.ReadAll(conn)
	if head, body, _ := strings.Cut(string(text), "\r\n\r\n"); !strings.HasPrefix(body, "retry:") || strings.Contains(head, "chunked") || strings.Contains(head, "Content-Length") {
		t.Errorf("got %q", text)
	}
}

func TestStreamLimitsAndDepartedClients(t *testing.T) {
	t.Parallel()
	s := newSite(t, func(o *Options) { o.SSE.MaxConnections, o.SSE.MaxConnectionsPerTopic, o.SSE.KeepAlive = 2, 1, 0 })
	first := s.open("/mqtt-sse?topic=a&topic=a", asAdmin)
	wantText(t, s.want(429, "/mqtt-sse?topic=b&topic=a", asAdmin).body, `{"error":"a has 1 streams, which is mqtt-sse.max-connections-per-topic"}`)
	s.open("/mqtt-sse?topic=b", asAdmin)
	s.want(503, "/mqtt-sse?topic=c", asAdmin)
	s.awaitMetric("spillway_http_connections_refused", 2)

	first.conn.Close() // nothing is ever written to it again, so only a read can tell
	s.awaitMetric("mqtt_sse_open_connections", 1)
	s.open("/mqtt-sse?topic=a", asAdmin)
}

// clog publishes until the streams of sensors/a that do not read have lost events,
// and returns the last number sent.
func (s *site) clog() (last int) {
	padding := strings.Repeat(" ", 10_000)
	for ; last < 1500; last++ { // far more than the kernel's buffers take
		s.publish("sensors/a", strconv.Itoa(last)+padding)
	}
	s.publish("sensors/a", strconv.Itoa(last))
	return last
}

func TestSlowClientLosesItsOldestAndIsTold(t *testing.T) {
	t.Parallel()
	s := newSite(t, func(o *Options) { o.SSE.QueueCapacity = 10 })
	slow := s.open("/mqtt-sse", asAdmin)
	last, got, told := s.clog(), 0, false
	for next := 0; next <= last; {
		event := slow.next()
		if event == `gap {"reason":"slow-client"}` {
			told = true
			continue
		}
		n, err := strconv.Atoi(strings.TrimSpace(event))
		if err != nil || n < next || n > next && !told {
			t.Fatalf("%.20q instead of %d", event, next)
		}
		next, got, told = n+1, got+1, false
	}
	if got > last {
		t.Fatal("the client was not slow")
	}
	s.awaitMetric("mqtt_sse_dropped", last+1-got)
}

func TestClientThatStopsReadingIsDisconnected(t *testing.T) {
	t.Parallel()
	s := newSite(t, func(o *Options) { o.SSE.WriteTimeout = 100 })
	s.open("/mqtt-sse", asAdmin)
	s.clog()
	s.awaitMetric("spillway_http_stalled_clients", 1)
	s.awaitMetric("mqtt_router_listeners", 0)
}

func TestStopEndsStreamsEvenStuckOnes(t *testing.T) {
	t.Parallel()
	s := newSite(t, func(o *Options) { o.SSE.WriteTimeout = setting.Millis(time.Hour.Milliseconds()) })
	s.open("/mqtt-sse", asAdmin)
	healthy := s.open("/mqtt-sse?topic=quiet", asAdmin)
	s.clog()
	s.stop()
	healthy.wantEnd()
}

func TestLargeMessagesReachAHealthyClientWhileStuckOnesShareABound(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	healthy := s.open("/mqtt-sse", asAdmin)
	const size = 14 << 20
	for i := range 5 {
		for range 10 {
			s.open("/mqtt-sse?topic=sensors/"+strconv.Itoa(i), asAdmin)
		}
		image := strings.Repeat(strconv.Itoa(i), size)
		s.publish("sensors/"+strconv.Itoa(i), image, "after")
		healthy.want(image, "after")
		if held := s.bulkBytes(); held > maxBulkBytes {
			t.Fatalf("%d bytes are held", held)
		}
	}
	s.awaitMetric("mqtt_sse_open_connections", 1+10*(maxBulkBytes/(2*size)))
}

func withStages(filter string, stages ...pipeline.Stage) func(*Options) {
	return func(o *Options) {
		o.SSE.Pipeline = append(o.SSE.Pipeline, pipeline.Options{Topic: filter, Stages: stages})
	}
}

func sumEvery(ms setting.Millis) pipeline.Stage {
	return pipeline.Stage{Type: "tumbling-window", WindowMs: &ms, Function: new("sum"), Field: new("$.v")}
}

func TestPipelinesApplyByFilterAndPerStream(t *testing.T) {
	t.Parallel()
	extract := pipeline.Stage{Type: "map", ExtractField: new("$.v")}
	s := newSite(t, withStages("mapped/#", extract, pipeline.Stage{Type: "throttle", MaxEventsPerSecond: new(1)}), withStages("summed", sumEvery(300)))
	s.publish("mapped/a", `{"v":1}`)
	s.publish("mapped/b", `{"v":2}`)
	s.publish("summed", `{"v":100}`)
	s.publish("plain", `{"v":3}`)
	const query = "/mqtt-sse?topic=mapped/+&topic=summed&topic=plain"
	first, second, raw := s.open(query, asAdmin), s.open(query, asAdmin), s.open(query+"&pipeline=false", asAdmin)
	raw.want(`{"v":1}`)
	first.want("1", "2", `{"v":3}`) // last values are mapped, but not throttled or summed
	second.want("1", "2", `{"v":3}`)
	s.publish("summed", `{"v":4}`, "not JSON", `{"v":5}`)
	first.want("9") // although nothing more arrives
	second.want("9")
}

func TestReloadClosesOnlyStreamsThatAreNoLongerAllowed(t *testing.T) {
	t.Parallel()
	other := func(password setting.Secret) func(*Options) {
		return func(o *Options) {
			o.Users = append(o.Users, User{UserID: "other", Password: password, Roles: []string{"reader"}})
		}
	}
	s := newSite(t, other("old"), func(o *Options) { o.Authorizer.ACL[publicRole] = []string{"alarms"} })
	kept := s.open("/mqtt-sse?topic=alarms", asHMI)
	closed := []*eventSource{
		s.open("/mqtt-sse?topic=alarms&topic=sensors/a", asHMI),
		s.open("/mqtt-sse?topic=alarms", basic("other", "old")),
		s.open("/mqtt-sse?topic=alarms", asAdmin),
		s.open("/mqtt-sse?topic=alarms"),
	}
	rig.Check(t, s.Reload(testOptions(other("new"), func(o *Options) { o.Users, o.Authorizer.ACL["reader"] = o.Users[1:], []string{"alarms"} })))
	for _, client := range closed {
		client.wantEnd()
	}
	s.publish("alarms", "1")
	kept.want("1")
	s.want(401, "/mqtt/me", asAdmin)
	s.want(401, "/mqtt/me", basic("other", "old"))
	s.want(200, "/mqtt/me", basic("other", "new"))
}

func TestReloadChangesThePipelinesOfOpenStreams(t *testing.T) {
	t.Parallel()
	hourly := withStages("a", sumEvery(3_600_000))
	s := newSite(t, hourly)
	client := s.open("/mqtt-sse?topic=a&topic=marker", asAdmin)
	add := func(payload string) {
		s.publish("a", payload)
		s.publish("marker", "seen")
		client.want("seen")
	}
	add(`{"v":1}`)
	rig.Check(t, s.Reload(testOptions(hourly))) // the same, so the window stays open
	add(`{"v":2}`)
	rig.Check(t, s.Reload(testOptions()))
	s.publish("a", "raw")
	client.want("3", "raw")
}
