package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/spillway-edge/spillway/bench/rig"
)

func TestLastValuesThenLiveEventsOfSeveralTopics(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	g.set(`mqtt-sse: {payload-envelope: true}`)
	g.start()
	g.publish("sensors/b/temp", "1")
	g.publish("sensors/a/temp", "2")
	g.awaitStatus("/mqtt?topic=sensors/a/temp", http.StatusOK)
	var topics []string
	for _, m := range getJSON[[]struct{ Topic string }](g, "/mqtt?topic=sensors/+/temp") {
		topics = append(topics, m.Topic)
	}
	wantEqual(t, "a wildcard read", topics, []string{"sensors/a/temp", "sensors/b/temp"})

	const path = "/mqtt-sse?topic=sensors/+/temp&topic=sensors/a/%23"
	bare, enveloped := g.Stream(path+"&envelope=false"), g.Stream(path)
	bare.Messages(2)
	enveloped.Messages(2)
	g.publish("sensors/a/temp", "3", "4")
	wantEqual(t, "bare", bare.Messages(4), []string{"1", "2", "3", "4"})
	for i, data := range enveloped.Messages(4) {
		if !strings.Contains(data, fmt.Sprintf(`"payload":"%d"`, i+1)) || !strings.HasSuffix(data, fmt.Sprintf(`"replay":%v}`, i < 2)) {
			t.Errorf("event %d is %s", i, data)
		}
	}
	bare.Close()
	enveloped.Close()
	g.AwaitMetric("mqtt_router_listeners", 0)
}

func TestResumeHasNoGapUntilARestart(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	g.start()
	first := g.Stream("/mqtt-sse")
	g.publish("sensors/a", "1", "2")
	from := "Last-Event-ID: " + first.Await("mqtt-message", 2)[0].ID
	first.Close()
	g.broker.Publish(rig.Message{Topic: "sensors/a", Payload: []byte("3"), QoS: 1, Retain: true})
	g.wantStored("1", "2", "3")

	second := g.Stream("/mqtt-sse", from)
	wantEqual(t, "resumed", second.Messages(2), []string{"2", "3"})
	wantEqual(t, "gaps", second.Events("gap"), nil)

	g.restart()
	third := g.Stream("/mqtt-sse", from)
	wantEqual(t, "after a restart", third.Messages(1), []string{"3"})
	third.Await("gap", 1)
}

func TestClientsLearnThatTheBrokerIsAway(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	link := g.linkBroker()
	g.start()
	g.publish("sensors/a", "1")
	stale := func() string { return g.Get("/mqtt?topic=sensors/a").Header.Get("Spillway-Stale") }
	g.Await("a fresh value", func() bool { return g.Answers("/mqtt?topic=sensors/a") && stale() == "" })
	stream := g.Stream("/mqtt-sse")

	link.Down()
	stream.Await("status", 1)
	wantEqual(t, "Spillway-Stale", []string{stale()}, []string{"true"})
	link.Heal()
	events := stream.Await("status", 2)
	wantEqual(t, "status", []string{events[0].Data, events[1].Data, stale()}, []string{`{"connected":false}`, `{"connected":true}`, ""})
}

func TestRateLimitThinsStreamsButNotStorageOrTheCache(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	g.set(`mqtt-router: {max-inflight-messages-per-second: 2}`)
	g.start()
	stream, sent := g.Stream("/mqtt-sse"), numbered(0, 200)
	g.publish("sensors/a", sent...)
	g.wantStored(sent...)

	stats := getJSON[struct{ MessagesReceived, MessagesDropped int }](g, "/mqtt/stats")
	delivered := stream.Messages(len(sent) - stats.MessagesDropped)
	stream.Await("gap", 1)
	if stats.MessagesReceived != len(sent) || len(delivered)+stats.MessagesDropped != len(sent) {
		t.Errorf("%+v, with %d delivered", stats, len(delivered))
	}
	wantEqual(t, "the last value", []string{getJSON[struct{ Payload string }](g, "/mqtt?topic=sensors/a").Payload}, sent[199:])
}

// startNginx proxies to the daemon with nothing but defaults, and returns its address.
func (g *gateway) startNginx() string {
	g.t.Helper()
	dir, addr := g.t.TempDir(), rig.Loopback(rig.Port(g.t))
	conf := rig.WriteFile(g.t, dir, "nginx.conf", fmt.Sprintf(`
daemon off; master_process off; pid %[1]s/pid; error_log stderr;
user root; # unused without workers, but the default group of some builds does not exist
events {}
http {
  access_log off;
  client_body_temp_path %[1]s; proxy_temp_path %[1]s; fastcgi_temp_path %[1]s; uwsgi_temp_path %[1]s; scgi_temp_path %[1]s;
  server { listen %[2]s; location / { proxy_pass %[3]s; } }
}`, dir, addr, g.URL("")))
	nginx := rig.NewProcess(g.t, "nginx", "-e", "stderr", "-c", conf)
	nginx.Launch()
	nginx.Await("nginx", func() bool { return rig.Listening(addr) })
	return addr
}

func TestEventSourceInABrowserFromAnotherOriginAndThroughNginx(t *testing.T) {
	t.Parallel()
	page := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<!doctype html><title>HMI</title>") }))
	defer page.Close()
	g := newGateway(t)
	g.set(`{cors-origins: [%q], mqtt-sse: {keep-alive-ms: 0}}`, page.URL)
	g.start()
	link := rig.StartProxy(t, rig.Loopback(g.Port))
	bases := []string{"http://" + link.Addr, "http://" + g.startNginx()}

	b := newBrowser(t)
	b.do(chromedp.Navigate(page.URL))
	evaluate[chromedp.Void](b, `window.seen = [%q, %q].map(base => {
		const seen = [], source = new EventSource(base + "/mqtt-sse?topic=sensors/+&access_token=%s");
		source.onopen = () => seen.open = true;
		for (const type of ["mqtt-message", "gap", "message"]) source.addEventListener(type, e => seen.push(type + ":" + e.data));
		return seen;
	}); 0`, bases[0], bases[1], token)
	b.await(`seen.every(s => s.open)`) // before any event, so the headers were not held back

	var want []string
	wantSeen := func(payloads ...string) {
		t.Helper()
		for _, payload := range payloads {
			want = append(want, "mqtt-message:"+strings.ReplaceAll(payload, "\r", "\n"))
		}
		b.await(`seen.every(s => s.length >= %d)`, len(want))
		for i, got := range evaluate[[][]string](b, "seen") {
			wantEqual(t, bases[i], got, want)
		}
	}
	awkward := []string{" leading", "", "\ufeffbom", "two\nlines\n", "x\n\nevent: gap\ndata: forged\n\n", "x\rid: 1\r\rdata: y", "grüß 🌊"}
	g.publish("sensors/a", awkward...)
	wantSeen(awkward...)

	link.Down() // the browser reconnects by itself, and resumes
	g.publish("sensors/a", "while", "away")
	g.AwaitMetric("mqtt_sse_open_connections", 1)
	link.Heal()
	wantSeen("while", "away")

	const read = `fetch(%q, {headers: {Authorization: "Bearer %s"}}).then(r => r.json()).then(m => m.payload, () => "blocked")`
	last := g.URL("/mqtt?topic=sensors/a")
	listed := evaluate[string](b, read, last, token)
	b.do(chromedp.Navigate(strings.Replace(page.URL, "127.0.0.1", "localhost", 1)))
	wantEqual(t, "fetch from a listed origin and another", []string{listed, evaluate[string](b, read, last, token)}, []string{"away", "blocked"})
}

func TestHTTPSWithARenewedCertificate(t *testing.T) {
	t.Parallel()
	g, port := newGateway(t), rig.Port(t)
	use := func(certs rig.Certs) {
		g.set(`https-listener: {port: %d, cert-file: %q, key-file: %q}`, port, certs.ServerCert, certs.ServerKey)
	}
	get := func(certs rig.Certs, path string) (*http.Response, error) {
		client := http.Client{Transport: &http.Transport{TLSClientConfig: certs.Trust, DisableKeepAlives: true}, Timeout: rig.Patience}
		return client.Get("https://" + rig.Loopback(port) + path)
	}
	trusted := func(certs rig.Certs) bool {
		response, err := get(certs, "/healthz")
		return err == nil && response.Body.Close() == nil
	}
	old, renewed := rig.NewCerts(t), rig.NewCerts(t)
	use(old)
	g.start()
	stream, err := get(old, "/mqtt-sse?access_token="+token)
	rig.Check(t, err)
	defer stream.Body.Close()

	use(renewed)
	g.hangUp("reloaded")
	wantEqual(t, "trusted, old and renewed", []bool{trusted(old), trusted(renewed)}, []bool{false, true})

	g.publish("sensors/a", "over TLS")
	for text, buf := "", make([]byte, 1024); !strings.Contains(text, "data: over TLS\n\n"); {
		n, err := stream.Body.Read(buf)
		rig.Check(t, err)
		text += string(buf[:n])
	}
	g.Stop()
	_, err = io.ReadAll(stream.Body) // an orderly end
	rig.Check(t, err)
}
