package e2e

import (
	"context"
	"flag"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/spillway-edge/spillway/bench/rig"
)

var floodScale = flag.Int("flood-scale", 1, "multiplies the floods; 50 is a million topics")

// newFloodedGateway has a broker that discards nothing, however far the daemon falls behind.
func newFloodedGateway(t *testing.T) *gateway {
	t.Helper()
	return newGatewayOn(t, rig.StartBroker(t, rig.BrokerOptions{MaxQueued: 2_000_000}), sharedMongo)
}

// flood publishes n messages and waits until exactly those are stored.
func (g *gateway) flood(n int, message func(i int) (topic, payload string)) {
	g.t.Helper()
	cpu, client := g.CPU(), g.broker.Client()
	for i := range n {
		topic, payload := message(i)
		rig.Check(g.t, client.Publish(rig.Message{Topic: topic, Payload: []byte(payload), QoS: 1}))
	}
	rig.Check(g.t, client.Sync())
	g.AwaitMetric("spillway_documents_written", n)
	stored, err := g.db.Collection("events").CountDocuments(g.t.Context(), bson.D{})
	if rig.Check(g.t, err); stored != int64(n) {
		g.t.Fatalf("%d documents of %d", stored, n)
	}
	g.t.Logf("%d messages: %v of CPU each, at most %d MB resident", n, (g.CPU()-cpu)/time.Duration(n), g.PeakRSS()>>20)
}

// wantAtMost bounds a metric. Resident memory would mostly measure the race detector.
func (g *gateway) wantAtMost(metric string, limit float64) {
	g.t.Helper()
	if got := g.Metric(metric); got > limit {
		g.t.Errorf("%s is %.0f, want at most %.0f", metric, got, limit)
	}
}

func reading(i int) (topic, payload string) { return "sensors/a", fmt.Sprintf("%110d", i) }

func TestAFloodOfWrongPasswordsHarmsNeitherStorageNorUsers(t *testing.T) {
	t.Parallel()
	g := newFloodedGateway(t)
	const hash = "$2a$06$1qxAxKiYo4EeIPPPCoacKeQd4GzAF9aDA4TGSv3wLPXGHRqVtqf0G" // of "right"
	g.set(`users: [{userid: tester, token: %s, roles: [admin]}, {userid: hmi, password-hash: %[2]q}, {userid: absent, password-hash: %[2]q}]`, token, hash)
	g.start()
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 100}}
	defer client.CloseIdleConnections()
	signIn := func(userid, password string) int {
		request, _ := http.NewRequest(http.MethodGet, g.URL("/mqtt/me"), nil)
		request.SetBasicAuth(userid, password)
		response, err := client.Do(request)
		if err != nil {
			return 0
		}
		response.Body.Close()
		return response.StatusCode
	}
	wantEqual(t, "before the flood", []int{signIn("hmi", "right")}, []int{http.StatusOK})

	var (
		guessers sync.WaitGroup
		guesses  atomic.Int64
	)
	ctx, stop := context.WithCancel(t.Context())
	defer guessers.Wait()
	defer stop()
	for i := range 60 {
		guessers.Go(func() {
			for userid := []string{"hmi", "absent", "nobody"}[i%3]; ctx.Err() == nil; {
				if status := signIn(userid, fmt.Sprint(guesses.Add(1))); status != http.StatusUnauthorized && status != http.StatusTooManyRequests {
					t.Errorf("a wrong password got %d", status)
					return
				}
			}
		})
	}
	g.awaitProblem("http-sign-in-attempts")
	g.flood(2000**floodScale, reading)
	wantEqual(t, "during the flood", []int{signIn("hmi", "right")}, []int{http.StatusOK})
	if refused := g.Metric("spillway_http_sign_ins_refused"); refused == 0 {
		t.Error("no attempt was refused")
	}
}

func TestAThousandClientsThatNeverRead(t *testing.T) {
	t.Parallel()
	const stuck = 1000
	g := newFloodedGateway(t)
	g.set(`mqtt-sse: {write-timeout-ms: 5000}`)
	g.start()
	for range stuck {
		conn, err := net.Dial("tcp", rig.Loopback(g.Port))
		rig.Check(t, err)
		defer conn.Close()
		rig.Check(t, conn.(*net.TCPConn).SetReadBuffer(4096)) // or the kernel would read megabytes for it
		fmt.Fprintf(conn, "GET /mqtt-sse?access_token=%s HTTP/1.1\r\nHost: gateway\r\n\r\n", token)
	}
	g.AwaitMetric("mqtt_sse_open_connections", stuck)
	healthy, n := g.Stream("/mqtt-sse"), 200**floodScale
	g.flood(n, func(i int) (string, string) { return "sensors/a", fmt.Sprint(i, strings.Repeat(" ", 4000)) })
	healthy.Messages(n)
	wantEqual(t, "gaps of the client that reads", healthy.Events("gap"), nil)
	g.wantAtMost("go_gc_heap_live_bytes", 128<<20)

	g.AwaitMetric("spillway_http_stalled_clients", stuck)
	g.AwaitMetric("mqtt_sse_open_connections", 1)
}

func TestEverNewTopicsAreAllStoredInBoundedMemory(t *testing.T) {
	t.Parallel()
	g, n := newFloodedGateway(t), 20_000**floodScale
	bound := min(1<<20**floodScale, 20<<20) // the default at most
	g.set(`mqtt-router: {last-message-cache-max-bytes: %d}`, bound)
	g.start()
	g.flood(n, func(i int) (string, string) {
		_, payload := reading(i)
		return fmt.Sprint("sensors/device", i), payload
	})
	g.wantAtMost("spillway_cache_bytes", float64(bound))
	// The flood's own last topic may be gone: under backpressure it overtakes the backlog.
	g.publish("sensors/newest", "x")
	g.awaitStatus("/mqtt?topic=sensors/newest", http.StatusOK)
	g.awaitStatus("/mqtt?topic=sensors/device0", http.StatusNotFound)
}

func TestABurstReachesAClientThatReads(t *testing.T) {
	t.Parallel()
	g, n := newFloodedGateway(t), 8000**floodScale
	g.set(`mqtt-mongo-writer: {buffer: {capacity: %d, max-bytes: 1GB}}`, n+1) // backpressure would skip the broker's backlog
	g.start()
	stream := g.Stream("/mqtt-sse")
	g.flood(n, reading)
	g.wantAtMost("mqtt_sse_dropped", 0)
	for i, data := range stream.Messages(n - int(g.Metric("mqtt_sse_dropped"))) {
		if _, want := reading(i); data != want {
			t.Fatalf("event %d is %q", i, data)
		}
	}
}
