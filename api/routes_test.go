package api

import (
	"bufio"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spillway-edge/spillway/api/ui"
	"github.com/spillway-edge/spillway/bench/rig"
)

func TestOpenAPIDescribesExactlyTheRoutes(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	text := s.want(200, "/openapi.json").body
	var doc struct {
		Info  struct{ Version string }
		Paths map[string]map[string]struct {
			Security  *[]json.RawMessage
			Responses map[string]json.RawMessage
		}
		Components map[string]map[string]json.RawMessage
	}
	rig.Check(t, json.Unmarshal([]byte(text), &doc))
	wantText(t, doc.Info.Version, "1.2.3")

	described, served := map[string]bool{}, map[string]bool{} // whether it is open to everyone
	for path, methods := range doc.Paths {
		for method, operation := range methods {
			method = strings.ToUpper(method)
			described[method+" "+path] = operation.Security != nil && len(*operation.Security) == 0
			if status := s.do(method, strings.NewReplacer("{", "", "}", "").Replace(path)).status; operation.Responses[fmt.Sprint(status)] == nil {
				t.Errorf("%s %s without credentials answers %d, which is not described", method, path, status)
			}
		}
	}
	for _, r := range s.routes {
		served[r.method+" "+r.path] = r.audience == everyone
	}
	if !maps.Equal(described, served) {
		t.Errorf("described: %v\nserved: %v", described, served)
	}
	for _, ref := range regexp.MustCompile(`"#/components/(\w+)/(\w+)"`).FindAllStringSubmatch(text, -1) {
		if doc.Components[ref[1]][ref[2]] == nil {
			t.Errorf("%s is not defined", ref[0])
		}
	}
}

func TestSmallRoutes(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.publish("a", "1")
	s.open("/mqtt-sse", asAdmin)
	wantText(t, s.want(200, "/mqtt/stats", asHMI).body, `{"topicFilters":3,"totalListeners":1,"cachedMessages":1,"messagesDropped":0,"messagesReceived":4}`)
	wantText(t, s.want(200, "/mqtt/status", asHMI).body, `{"profile":"telemetry"}`)
	wantText(t, s.want(200, "/mqtt/me", asHMI).body, `{"userid":"hmi","roles":["reader"],"filters":["alarms/#","sensors/+"]}`)
	wantText(t, s.want(200, "/").header.Get("Content-Security-Policy"), ui.ContentSecurityPolicy)
	s.want(404, "/ui/../../openapi.json/x")
	s.want(200, "/healthz", "Authorization: Bearer wrong")
	s.want(503, "/readyz")
	s.ready.Store(true)
	s.want(200, "/readyz")

	if a := s.do(http.MethodPost, "/mqtt", asAdmin); a.status != 405 || a.header.Get("Allow") != "GET" {
		t.Errorf("POST: %+v", a)
	}
	if a := s.do(http.MethodHead, "/mqtt-sse", asAdmin); a.status != 200 || s.hub.Stats().TotalListeners != 1 {
		t.Errorf("HEAD: %+v", a)
	}
}

func TestBlocksThatAreOffHaveNoRoute(t *testing.T) {
	t.Parallel()
	s := newSite(t, func(o *Options) { o.REST.Enabled, o.Stats.Enabled, o.SSE.Enabled = false, false, false })
	for _, path := range []string{"/mqtt", "/mqtt/stats", "/mqtt-sse"} {
		s.want(404, path, asAdmin)
	}
}

func TestMetricsAreValidPrometheusText(t *testing.T) {
	t.Parallel()
	a := newSite(t).want(200, "/metrics", asHMI)
	line := regexp.MustCompile(`^(?:# HELP \w+|# TYPE (\w+) (?:counter|gauge)|(\w+) [-+.e\d]+)\n$`)
	var typed []string
	for text := range strings.Lines(a.body) {
		switch m := line.FindStringSubmatch(text); {
		case m == nil, slices.Contains(typed, m[1]), m[2] != "" && m[2] != typed[len(typed)-1]:
			t.Errorf("a bad, repeated or untyped line: %q", text)
		case m[1] != "":
			typed = append(typed, m[1])
		}
	}
	for _, name := range append(processMetrics, "go_goroutines") {
		if !slices.Contains(typed, name) {
			t.Errorf("%s is missing", name)
		}
	}
}

func TestRequestsPastALimitAreRefusedClearly(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.want(200, "/healthz", "Cookie: "+strings.Repeat("x", 12_000))
	for _, a := range []answer{
		s.want(431, "/healthz", "Cookie: "+strings.Repeat("x", maxHeaderBytes)),
		s.want(413, "/healthz", "Content-Length: 1000000000"),
		s.want(400, "/healthz", "Content-Length: many"),
		s.want(400, "/mqtt-sse?"+strings.Repeat("topic=a&", maxFilters+1), asAdmin),
	} {
		if !strings.HasPrefix(a.body, `{"error":"`) {
			t.Errorf("%d has the body %q", a.status, a.body)
		}
	}
}

func TestConnectionsPastTheLimitAreRefusedAndStreamsDoNotCount(t *testing.T) {
	t.Parallel()
	s := prepareSite(t)
	s.http.Concurrency = 4
	s.run()
	for n := range int32(6) {
		rig.Eventually(t, "the hijack", func() bool { return s.http.GetCurrentConcurrency() == 0 })
		s.open(fmt.Sprint("/mqtt-sse?topic=", n), asAdmin)
	}
	for served := 0; ; served++ {
		status, _ := bufio.NewReader(s.send(http.MethodGet, "/healthz")).ReadString('\n') // and stays open
		if strings.HasPrefix(status, "HTTP/1.1 503") {
			return
		}
		if served == 4 || !strings.HasPrefix(status, "HTTP/1.1 200") {
			t.Fatalf("after %d connections: %q", served, status)
		}
	}
}

func TestPanicIsAnsweredAndCounted(t *testing.T) {
	t.Parallel()
	s := prepareSite(t)
	s.routes = append(s.routes, route{method: "GET", path: "/panic", handle: func(request) { panic("oops") }})
	s.run()
	s.want(500, "/panic", asAdmin)
	s.awaitMetric("spillway_http_panics", 1)
}

func TestCORS(t *testing.T) {
	t.Parallel()
	const listed, other = "https://hmi.example", "https://other.example"
	for _, c := range []struct {
		origins                    []string
		origin, allow, credentials string
	}{
		{nil, listed, "", ""},
		{[]string{listed}, listed, listed, "true"},
		{[]string{listed}, other, "", ""},
		{[]string{listed, "*"}, other, "*", ""},
	} {
		s := newSite(t, func(o *Options) { o.CORSOrigins = c.origins })
		from := "Origin: " + c.origin
		asked := s.do(http.MethodOptions, "/mqtt", from, "Access-Control-Request-Method: GET")
		if asked.status != 204 || !strings.Contains(asked.header.Get("Access-Control-Allow-Headers"), "Authorization") {
			t.Errorf("preflight: %+v", asked)
		}
		for _, header := range []http.Header{asked.header, s.want(401, "/mqtt", from).header, s.open("/mqtt-sse", from, asAdmin).header} {
			wantText(t, header.Get("Access-Control-Allow-Origin"), c.allow)
			wantText(t, header.Get("Access-Control-Allow-Credentials"), c.credentials)
		}
	}
}

func TestChangesNeedTheRoleAndAreSafeFromOtherSites(t *testing.T) {
	t.Parallel()
	s := prepareSite(t, func(o *Options) { o.CORSOrigins = []string{"https://hmi.example", "*"} })
	s.routes = append(s.routes, route{method: "POST", path: "/thing/{id}/do", role: "admin", handle: func(r request) { r.reply(200, r.param) }})
	s.run()
	for _, c := range []struct {
		status  int
		headers []string
	}{
		{401, nil},
		{403, []string{asHMI}},
		{200, []string{asAdmin}},
		{200, []string{asAdmin, "Origin: http://gateway"}},
		{200, []string{asAdmin, "Origin: https://proxy.example", "Sec-Fetch-Site: same-origin"}},
		{200, []string{asAdmin, "Origin: https://hmi.example", "Sec-Fetch-Site: cross-site"}},
		{403, []string{asAdmin, "Origin: http://other.example"}},
		{403, []string{asAdmin, "Origin: null"}},
		{403, []string{asAdmin, "Origin: http://gateway:81", "Sec-Fetch-Site: same-site"}},
	} {
		if a := s.do(http.MethodPost, "/thing/7/do", c.headers...); a.status != c.status || a.status == 200 && a.body != `"7"` {
			t.Errorf("%q: %d %s, want %d", c.headers, a.status, a.body, c.status)
		}
	}
}

func TestTakenPortIsNamed(t *testing.T) {
	t.Parallel()
	port := newSite(t).Addr().(*net.TCPAddr).Port
	if err := prepareSite(t, func(o *Options) { o.HTTP.Port = port }).Listen(); err == nil || !strings.Contains(err.Error(), "http-listener") {
		t.Errorf("got %v", err)
	}
}
