package suite

import (
	"context"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"time"

	"github.com/spillway-edge/spillway/bench/report"
	"github.com/spillway-edge/spillway/bench/rig"
)

// gauges are what must stay flat, each with the growth that counts as noise.
var gauges = []struct {
	name  string
	noise float64
	read  func(*trial, *rig.Daemon) float64
}{
	{rssFigure, 1.2, func(_ *trial, d *rig.Daemon) float64 { return float64(d.RSS()) / megabyte }},
	{"goroutines", 1.1, func(_ *trial, d *rig.Daemon) float64 { return d.Metric("go_goroutines") }},
	{"descriptors", 1.1, func(t *trial, d *rig.Daemon) float64 {
		open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", d.PID()))
		rig.Check(t, err)
		return float64(len(open))
	}},
	// The log shrinks a segment at a time.
	{"disk KB", 2, func(_ *trial, d *rig.Daemon) float64 { return math.Ceil(float64(diskUse(d.StateDir)) / 1024) }},
}

func soak() suite {
	s := suite{name: "soak", runs: 1, cases: []benchCase{
		{name: "outages", table: "Soak, with outages and client churn", subjects: profiles, together: true, run: endure},
	}}
	for _, p := range profiles {
		for _, g := range gauges {
			s.goals = append(s.goals, report.Goal{
				Ref: ref("outages", p, "late "+g.name), AtMost: g.noise, Times: []report.Ref{{Figure: "early " + g.name}},
			})
		}
	}
	return s
}

// endure runs cycles of one outage each, and reads the gauges once a cycle's messages
// are stored. It compares the last quarter with the second, since the first warms up.
func endure(t *trial) {
	const perSecond = 2000
	cycles := max(8, t.scaled(60))
	period := t.scaledTime(30*time.Minute) / time.Duration(cycles)

	w := workload{writer: idField, topics: 1000} // a cut link makes the broker redeliver
	s, r := t.site(w), newReadings(w, "")
	mongoLink, brokerLink := rig.StartProxy(t, s.mongoAddr), rig.StartProxy(t, s.broker.Addr)
	s.mongoAddr, s.brokerURL = mongoLink.Addr, "tcp://"+brokerLink.Addr
	faults := []func(){mongoLink.Down, brokerLink.Down, mongoLink.BlackHole, brokerLink.BlackHole}
	d, publisher := t.daemon(w, s), s.broker.Client()
	d.Start()
	d.AwaitReady()

	history := make([][]float64, len(gauges))
	for cycle := range cycles {
		stopInput := t.background(func(ctx context.Context) error { return r.publish(ctx, publisher, math.MaxInt32, perSecond) })
		stopChurn := t.background(func(ctx context.Context) error { return churn(ctx, rig.Loopback(d.Port)) })
		time.Sleep(period / 6)
		faults[cycle%len(faults)]()
		time.Sleep(period / 3)
		mongoLink.Heal()
		brokerLink.Heal()
		time.Sleep(period / 2)
		stopInput()
		stopChurn()
		if stored, _ := t.awaitStored(1, r.Len()); stored < r.Len() {
			t.Fatalf("cycle %d: %d of %d messages were stored\n%s", cycle+1, stored, r.Len(), d.LogTail())
		}
		line := fmt.Sprintf("%s, cycle %d/%d: %d stored", t.subject.name, cycle+1, cycles, r.Len())
		for i, g := range gauges {
			history[i] = append(history[i], g.read(t, d))
			line += fmt.Sprintf("; %s %s", report.Number(history[i][cycle]), g.name)
		}
		t.progress("%s", line)
	}
	for i, g := range gauges {
		t.record("early "+g.name, report.Quantile(history[i][cycles/4:cycles/2], 0.5))
		t.record("late "+g.name, report.Quantile(history[i][cycles-cycles/4:], 0.5))
	}
	t.record("messages", float64(r.Len()))
	d.Stop()
	t.verify(r, 0, 1)
}

// churn has 20 clients a second come and, a second later, go without a word. Some read
// and some do not, and some have a filter that no sink covers and nobody had before.
func churn(ctx context.Context, addr string) error {
	var open []*httpConn
	defer func() {
		for _, c := range open {
			c.close()
		}
	}()
	return pace(ctx, math.MaxInt32, 20, func() error {
		filters := []string{"sensors/%23", fmt.Sprintf("sensors/line%d/%%2B", rand.N(100)), fmt.Sprint("other/", rand.Uint64())}
		c, resp, err := openStream(addr, filters[rand.N(len(filters))]) //nolint:bodyclose // with its connection
		if err != nil {
			return err
		}
		if open = append(open, c); len(open) > 20 {
			open[0].close()
			open = open[1:]
		}
		if rand.N(2) == 0 && c.conn.SetReadDeadline(time.Now().Add(10*time.Millisecond)) == nil {
			_, _ = io.Copy(io.Discard, resp.Body) // until the deadline
		}
		if c, err = dial(addr); err != nil {
			return err
		}
		defer c.close()
		_, err = c.get("/mqtt?topic=sensors/line1/%2B")
		return err
	}, func() error { return nil })
}
