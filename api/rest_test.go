package api

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"net"
	"net/url"
	"strings"
	"testing"

	"github.com/valyala/fasthttp"

	"github.com/spillway-edge/spillway/bench/rig"
)

func jsonOf(name, payload string) string {
	return fmt.Sprintf(`{"topic":%q,"payload":%q,"payloadEncoding":"text","receivedAt":"2001-09-09T01:46:40Z","qos":1,"retain":false}`, name, payload)
}

func TestLastValues(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.publish("s/b/temp", "old", "2")
	s.publish("s/a/temp", "1")
	s.publish("s/hall 1", "3")
	both := "[" + jsonOf("s/a/temp", "1") + "," + jsonOf("s/b/temp", "2") + "]"
	for value, want := range map[string]string{
		"s/b/temp": jsonOf("s/b/temp", "2"), "s/hall+1": jsonOf("s/hall 1", "3"), "s%2Fhall%201": jsonOf("s/hall 1", "3"),
		"s/+/temp": both, "s%2F%2B%2Ftemp": both, "s/a/#": "[" + jsonOf("s/a/temp", "1") + "]", "none/%23": "[]",
	} {
		a := s.want(200, "/mqtt?topic="+value, asAdmin)
		wantText(t, a.body, want)
		wantText(t, a.header.Get("Content-Type")+a.header.Get(staleHeader), "application/json")
	}
	s.want(404, "/mqtt?topic=s/%20/temp", asAdmin)
	for _, query := range []string{"", "topic=", "topic=a&topic=b", "topic=a%23", "topic=a%2Bb", "topic=$share/g/a", "topic=a%00", "topic=%ff", "topic=50%"} {
		s.want(400, "/mqtt?"+query, asAdmin)
	}

	s.hub.SetConnected(false)
	wantText(t, s.want(200, "/mqtt?topic=s/a/temp", asAdmin).header.Get(staleHeader), "true")
	wantText(t, s.want(404, "/mqtt?topic=none", asAdmin).header.Get(staleHeader), "true")
}

func TestLargeAnswersArriveWholeAndAreLetGo(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	image := strings.Repeat("x", 1<<20)
	s.publish("camera", image)
	for i := range 2000 {
		s.publish(fmt.Sprint("s/", i), "1")
	}
	wantText(t, s.want(200, "/mqtt?topic=camera", asAdmin).body, jsonOf("camera", image))
	var all []struct{ Topic string }
	rig.Check(t, json.Unmarshal([]byte(s.want(200, "/mqtt?topic=s/+", asAdmin).body), &all))
	if len(all) != 2000 {
		t.Errorf("%d messages", len(all))
	}
	s.do("HEAD", "/mqtt?topic=camera", asAdmin)
	s.send("GET", "/mqtt?topic=camera", asAdmin).Close()
	rig.Eventually(t, "no body to be held", func() bool { return s.bulkBytes() == 0 })
}

func (s *site) bulkBytes() int {
	s.bulk.mu.Lock()
	defer s.bulk.mu.Unlock()
	return s.bulk.bytes
}

func FuzzDecodeFilter(f *testing.F) {
	f.Add("sensors/+/hall 1/#")
	f.Add("+%2f+%")
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = decodeFilter(text)
		if got, err := decodeFilter(strings.ReplaceAll(url.QueryEscape(text), "+", "%20")); got != text || err != nil {
			t.Fatalf("%q comes back as %q, %v", text, got, err)
		}
	})
}

func BenchmarkAuthenticatedGet(b *testing.B) {
	s := prepareSite(b)
	s.publish("sensors/temp", strings.Repeat("x", 110))
	var (
		request fasthttp.Request
		ctx     fasthttp.RequestCtx
	)
	rig.Check(b, request.Read(bufio.NewReader(strings.NewReader("GET /mqtt?topic=sensors/temp HTTP/1.1\r\nHost: a\r\n"+asHMI+"\r\n\r\n"))))
	ctx.Init(&request, &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}, nil)
	for b.Loop() {
		ctx.Response.Reset()
		s.handle(&ctx)
	}
	if ctx.Response.StatusCode() != 200 {
		b.Fatal(ctx.Response.String())
	}
}

// BenchmarkFanOut is ten events to each of 200 clients, their reading included.
func BenchmarkFanOut(b *testing.B) {
	s := newSite(b, func(o *Options) { o.SSE.Envelope = true })
	var clients []*eventSource
	for range 200 {
		clients = append(clients, s.open("/mqtt-sse", asAdmin))
	}
	const perRound = 10
	round := strings.Fields(strings.Repeat(strings.Repeat("x", 110)+" ", perRound))
	for b.Loop() {
		s.publish("sensors/temp", round...)
		for _, c := range clients {
			for got := 0; got < perRound; {
				line, err := c.body.ReadSlice('\n')
				if err != nil {
					b.Fatal(err)
				}
				if bytes.HasPrefix(line, []byte("data:")) {
					got++
				}
			}
		}
	}
}
