package suite

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/spillway-edge/spillway/bench/ledger"
	"github.com/spillway-edge/spillway/bench/report"
	"github.com/spillway-edge/spillway/bench/rig"
)

const (
	deliveryFigure = "CPU µs/delivery"
	p99Figure      = "p99 ms"
	requestFigure  = "CPU µs/request"
)

func live() suite {
	both, own := []subject{telemetry, nginx}, []subject{telemetry}
	const routing = "Routing past filters that do not match"
	return suite{name: "live", runs: 3, cases: []benchCase{
		{name: "sse-fanout", table: "200 SSE clients, 1,000 events a second", subjects: both, guests: []subject{durable}, run: fanOut},
		{name: "rest", table: "GET /mqtt, signed in, against a constant", subjects: both, guests: []subject{durable}, run: lastValues},
		{name: "idle-streams", table: "5,000 idle streams", subjects: both, once: true, run: idleStreams},
		{name: "filters-1", table: routing, subjects: own, run: workload{messages: 150_000, beside: bystanders(1)}.drain},
		{name: "filters-2000", table: routing, subjects: own, run: workload{messages: 150_000, beside: bystanders(2000)}.drain},
	}, goals: []report.Goal{
		{Ref: ref("sse-fanout", telemetry, deliveryFigure), AtMost: 0.25, Times: of(nginx)},
		{Ref: ref("sse-fanout", telemetry, p99Figure), AtMost: 20},
		{Ref: ref("rest", telemetry, requestFigure), AtMost: 1.25, Times: of(nginx)},
		{Ref: ref("idle-streams", telemetry, rssFigure), AtMost: 100},
		{Ref: ref("filters-2000", telemetry, cpuFigure), AtMost: 1.2, Times: []report.Ref{{Case: "filters-1"}}},
	}}
}

// webServer is the daemon or nginx, started, with the way to give it a message.
type webServer struct {
	*rig.Process
	daemon  *rig.Daemon
	addr    string
	publish func(rig.Message) error
	flush   func() error
}

func (t *trial) webServer() webServer {
	if t.subject.program == nginx.program {
		return t.nginx()
	}
	// No sink: like nginx, it only serves.
	w := workload{filters: []string{}, top: `mqtt-router: {subscriptions: [{topic: "sensors/#", qos: 1}]}`}
	s := t.site(w)
	d := t.daemon(w, s)
	d.Start()
	d.AwaitReady()
	c := s.broker.Client()
	return webServer{d.Process, d, rig.Loopback(d.Port), c.Publish, c.Flush}
}

func (t *trial) nginx() webServer {
	modules := regexp.MustCompile(`--modules-path=(\S+)`).FindStringSubmatch(rig.Run(t, "nginx", "-V"))
	if modules == nil {
		t.Fatalf("nginx -V does not say where its modules are")
	}
	settings := peerSettings{Dir: t.TempDir(), Listen: rig.Loopback(rig.Port(t)), Modules: modules[1]}
	p := rig.NewProcess(t, "nginx", "-e", "stderr", "-c", t.writePeerFile("nginx.conf", settings))
	p.Launch()
	p.Await("its port", func() bool { return rig.Listening(settings.Listen) })

	// Posts are pipelined, as MQTT publishes are.
	c, err := dial(settings.Listen)
	rig.Check(t, err)
	t.background(func(context.Context) error {
		_, err := io.Copy(io.Discard, c.in)
		return err
	})
	t.Cleanup(c.close)
	out := bufio.NewWriter(c.conn)
	return webServer{p, nil, settings.Listen, func(m rig.Message) error {
		_, err := fmt.Fprintf(out, "POST /publish HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", len(m.Payload), m.Payload)
		return err
	}, out.Flush}
}

// fanOut times each event from publish to each client. Every client must get every event, in order.
func fanOut(t *trial) {
	const clients, perSecond = 200, 1000
	server, r, events := t.webServer(), newReadings(workload{}, ""), t.scaled(4*perSecond)
	var (
		start     = time.Now()
		sent      = make([]atomic.Int64, events)
		delays    = make([]float64, clients*events)
		delivered atomic.Int64
	)
	for client := range clients {
		next := 0
		t.follow(server.addr, "sensors/%23", func(data []byte) {
			if seq, ok := ledger.Seq(data); ok && seq == next {
				delays[client*events+seq] = (time.Since(start) - time.Duration(sent[seq].Load())).Seconds() * 1e3
				next++
				delivered.Add(1)
			}
		})
	}
	saveProfile, used := t.profile(server.daemon), cpuMeter(server.Process)
	rig.Check(t, pace(context.Background(), events, perSecond, func() error {
		sent[r.Len()].Store(int64(time.Since(start)))
		return server.publish(r.next())
	}, server.flush))
	server.Await("every client to get every event in order", func() bool { return int(delivered.Load()) == len(delays) })
	t.recordEach(deliveryFigure, used(), len(delays))
	t.record("p50 ms", report.Quantile(delays, 0.5))
	t.record(p99Figure, report.Quantile(delays, 0.99))
	t.recordMB(peakFigure, server.PeakRSS())
	saveProfile()
}

// lastValues has 32 connections ask for one topic, each as fast as it is answered.
func lastValues(t *trial) {
	const connections = 32
	server, each := t.webServer(), t.scaled(4000)
	rig.Check(t, server.publish(newReadings(workload{}, "").next()))
	rig.Check(t, server.flush())
	if server.daemon != nil {
		server.Await("the last value", func() bool { return server.daemon.Answers(lastValuePath) })
	}
	saveProfile, used, start := t.profile(server.daemon), cpuMeter(server.Process), time.Now()
	var g errgroup.Group
	for range connections {
		g.Go(func() error {
			c, err := dial(server.addr)
			if err != nil {
				return err
			}
			defer c.close()
			for range each {
				if status, err := c.get(lastValuePath); err != nil {
					return err
				} else if status != http.StatusOK {
					return fmt.Errorf("GET %s: status %d", lastValuePath, status)
				}
			}
			return nil
		})
	}
	rig.Check(t, g.Wait())
	t.recordEach(requestFigure, used(), connections*each)
	t.record("requests/s", float64(connections*each)/time.Since(start).Seconds())
	saveProfile()
}

func idleStreams(t *trial) {
	server := t.webServer()
	for range t.scaled(5000) {
		t.follow(server.addr, "sensors/%23", func([]byte) {})
	}
	time.Sleep(t.scaledTime(time.Second))
	t.recordMB(rssFigure, server.RSS())
}

// bystanders opens streams, each with a filter of its own that no reading matches.
func bystanders(n int) func(*trial, *rig.Daemon) func() {
	return func(t *trial, d *rig.Daemon) func() {
		shapes := []string{"sensors/line1/other%d", "sensors/%%2B/other%d", "sensors/other%d/%%23"}
		for i := range t.scaled(n) {
			t.follow(rig.Loopback(d.Port), fmt.Sprintf(shapes[i%len(shapes)], i), func([]byte) {})
		}
		return func() {}
	}
}
