package suite

import (
	"bufio"
	"context"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/tidwall/gjson"

	"github.com/spillway-edge/spillway/bench/report"
	"github.com/spillway-edge/spillway/bench/rig"
)

const (
	readyFigure     = "ready in s"
	backlogReadings = 500_000
)

func backlog() suite {
	const table = "Starting with 1 GB in the log"
	s := suite{name: "backlog", runs: 1, cases: []benchCase{
		{name: "backlog-quiet", table: table, subjects: []subject{durable, direct}, run: recovery(0)},
		{name: "backlog-busy", table: table, subjects: []subject{durable}, run: recovery(10_000)},
	}}
	for _, c := range s.cases {
		s.goals = append(s.goals,
			report.Goal{Ref: ref(c.name, durable, readyFigure), AtMost: 2},
			report.Goal{Ref: ref(c.name, durable, peakFigure), AtMost: 50},
			report.Goal{Ref: ref(c.name, durable, rateFigure), AtLeast: 0.9, Times: []report.Ref{ref("backlog-quiet", direct, "")}},
		)
	}
	s.cases = append(s.cases, benchCase{
		name: "backlog-memory", table: "Memory for each waiting reading", subjects: []subject{telemetry}, once: true, run: memoryBacklog,
	})
	return s
}

// memoryBacklog holds readings in the daemon's buffer, and then as many in the broker's queue.
func memoryBacklog(t *trial) {
	w := workload{writer: "buffer: {capacity: 1000000000, max-bytes: 1GB}, drain: {shutdown-timeout-ms: 1}"}
	s, r, n := t.site(w), newReadings(w, ""), t.scaled(200_000)
	d := t.daemon(w, t.withoutMongo(s))
	d.Start()
	d.AwaitReady()
	daemonBefore, brokerBefore := d.RSS(), s.broker.RSS()
	t.send(s.broker, r, n, flatOut)
	d.AwaitMetric("mqtt_buffer_size", n)
	t.record("counted bytes", d.Metric("mqtt_buffer_bytes")/float64(n))
	t.record("resident bytes", float64(d.PeakRSS()-daemonBefore)/float64(n))
	d.Stop()
	t.send(s.broker, r, n, flatOut)
	t.record("bytes in Mosquitto", float64(s.broker.RSS()-brokerBefore)/float64(n))
}

// outage starts the daemon with MongoDB away, and gives it readings.
func (t *trial) outage(w workload, s site) (*rig.Daemon, *readings) {
	w.writer = "drain: {shutdown-timeout-ms: 1}"
	d, r := t.daemon(w, t.withoutMongo(s)), newReadings(w, "")
	d.Start()
	d.AwaitReady()
	t.send(s.broker, r, t.scaled(backlogReadings), flatOut)
	d.AwaitMetric("mqtt_buffer_accepted", r.Len())
	return d, r
}

// recovery starts the daemon on a large log, while new readings come at a rate. The
// log begins with readings, on which the rate is measured. Incompressible messages
// make up its size, since 1 GB of readings would take minutes.
func recovery(perSecond int) func(*trial) {
	return func(t *trial) {
		w := workload{messages: backlogReadings, filters: []string{"sensors/#", "new/#", "bulk"}, top: "wal: {max-bytes: 2GB}"}
		if t.subject.baseline != nil {
			t.subject.baseline(t, w)
			return
		}
		s := t.site(w)
		d, old := t.outage(w, s)
		c, random, bulk := s.broker.Client(), rand.NewChaCha8([32]byte{}), make([]byte, 16<<10)
		bulks := (t.scaled(1<<30) - int(diskUse(d.StateDir))) / len(bulk)
		for range bulks {
			_, _ = random.Read(bulk) // never fails
			rig.Check(t, c.Publish(rig.Message{Topic: "bulk", Payload: bulk, QoS: 1}))
		}
		rig.Check(t, c.Sync())
		d.AwaitMetric("mqtt_buffer_accepted", old.Len()+bulks)
		d.Stop()
		logged := diskUse(d.StateDir)

		t.configure(d, w, s)
		launch := time.Now()
		d.Start()
		d.AwaitReady()
		ready := time.Since(launch)
		fresh := newReadings(w, "new")
		stopInput := t.background(func(ctx context.Context) error {
			return fresh.publish(ctx, c, min(perSecond, 1)*math.MaxInt32, perSecond)
		})
		saveProfile := t.profile(d)
		stored, end := t.awaitStored(1, old.Len())
		t.record(rateFigure, float64(stored)/end.Sub(launch).Seconds())
		t.record(readyFigure, ready.Seconds())
		stopInput()
		all := old.Len() + bulks + fresh.Len()
		if stored, end = t.awaitStored(len(w.filters), all); stored != all {
			t.Fatalf("%d of %d messages were stored\n%s", stored, all, d.LogTail())
		}
		t.recordMB(peakFigure, d.PeakRSS())
		t.recordMB("log MB", logged)
		t.record("empty in s", end.Sub(launch).Seconds())
		saveProfile()
		d.Stop()
		t.verify(old, 0, 1)
		t.verify(fresh, 1, 2)
	}
}

// export times "spillway wal export" into a file.
func export(t *trial) {
	var w workload
	d, r := t.outage(w, t.site(w))
	d.Stop()
	file, err := os.Create(filepath.Join(t.TempDir(), "backlog.jsonl"))
	rig.Check(t, err)
	defer func() { _ = file.Close() }()
	cmd := exec.Command(t.Binary, "wal", "export", "--config", d.ConfigFile)
	cmd.Stdout, cmd.Stderr = file, t.Progress
	start := time.Now()
	rig.Check(t, cmd.Run())
	t.record(rateFigure, float64(r.Len())/time.Since(start).Seconds())
	t.recordEach(cpuFigure, cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime(), r.Len())

	_, err = file.Seek(0, 0)
	rig.Check(t, err)
	audit := r.Audit()
	for lines := bufio.NewScanner(file); lines.Scan(); {
		audit.Found(gjson.GetBytes(lines.Bytes(), "topic").Str, []byte(gjson.GetBytes(lines.Bytes(), "payload").Str))
	}
	if found := audit.Report(); !found.Exact() {
		t.Fatalf("the export disagrees with the ledger: %v", found)
	}
}
