package suite

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"

	"github.com/spillway-edge/spillway/bench/report"
	"github.com/spillway-edge/spillway/bench/rig"
)

const (
	brokerCPUFigure = "Mosquitto µs/msg"
	mongoCPUFigure  = "mongod µs/msg"
	lostFigure      = "lost or doubled"
	loneFigure      = "lone message ms"
)

// drain times a subject that takes a full queue from the broker into MongoDB.
func (w workload) drain(t *trial) {
	if t.subject.baseline != nil {
		t.subject.baseline(t, w)
		return
	}
	s := t.site(w)
	p, d := t.prepare(w, s)
	t.subscribe(p, w, s)
	terminate(p)
	r, n, sinks := newReadings(w, ""), t.subject.portion(t.scaled(w.messages), w), len(w.sinks())
	t.send(s.broker, r, n, flatOut)

	// The broker stands still while the subject starts, which keeps start-up off the clock.
	t.hinder(p, w, s)
	s.broker.Signal(syscall.SIGSTOP)
	p.Launch()
	p.Await("its connection to the broker", func() bool { return t.dialled(s.brokerURL) && (d == nil || d.Answers("/healthz")) })
	stopLoad := func() {}
	if w.beside != nil {
		stopLoad = w.beside(t, d)
	}
	saveProfile := t.profile(d)
	own, broker, mongod := cpuMeter(p), cpuMeter(s.broker.Process), cpuMeter(t.mongo.Process)
	start := time.Now()
	s.broker.Signal(syscall.SIGCONT)
	stored, end := t.awaitStored(sinks, n)
	if stored == 0 {
		t.Fatalf("nothing was stored\n%s", p.LogTail())
	}
	t.record(rateFigure, float64(stored)/end.Sub(start).Seconds())
	t.recordEach(cpuFigure, own(), stored)
	t.recordMB(peakFigure, p.PeakRSS())
	t.recordEach(brokerCPUFigure, broker(), stored)
	t.recordEach(mongoCPUFigure, mongod(), stored)
	stopLoad()
	saveProfile()

	if w.lone {
		t.loneMessages(s.broker, r)
	}
	if d != nil {
		d.Stop()
		t.verify(r, 0, sinks)
		t.record(lostFigure, 0)
		return
	}
	terminate(p)
	found := t.audit(r, 0, sinks)
	if found.Stored == 0 {
		t.Fatalf("no document is a reading: %v", found)
	}
	t.record(lostFigure, float64(len(found.Lost)+len(found.Duplicated)))
}

// prepare returns the subject's process, not started, and its daemon unless it is a peer.
func (t *trial) prepare(w workload, s site) (*rig.Process, *rig.Daemon) {
	if t.subject.program != "" {
		return t.peer(w, s), nil
	}
	d := t.daemon(w, s)
	return d.Process, d
}

// subscribe starts the subject and waits until the broker has its filters.
func (t *trial) subscribe(p *rig.Process, w workload, s site) {
	p.Launch()
	p.Await("its subscriptions", func() bool { return len(s.broker.Subscriptions()) >= len(w.sinks()) })
}

// terminate stops a subject in good order, whatever its exit status.
func terminate(p *rig.Process) {
	p.Signal(syscall.SIGTERM)
	p.Wait()
}

// hinder slows the subject's next start from outside, as the workload asks.
func (t *trial) hinder(p *rig.Process, w workload, s site) {
	if w.fsyncDelay > 0 {
		// -D keeps the subject our own child, and with seccomp no other call is stopped.
		p.Args = slices.Concat([]string{
			"strace", "-D", "-f", "--seccomp-bpf", "-qq", "-o", os.DevNull, "-e", "trace=fsync,fdatasync",
			"-e", fmt.Sprintf("inject=fsync,fdatasync:delay_enter=%d", w.fsyncDelay.Microseconds()),
		}, p.Args)
	}
	if w.oneCore {
		rig.Run(t, "taskset", "-p", "1", strconv.Itoa(s.broker.PID()))
		p.Args = slices.Concat([]string{"taskset", "1"}, p.Args)
	}
}

// dialled reports whether the kernel has an established connection to a loopback URL.
func (t *trial) dialled(url string) bool {
	port, err := strconv.Atoi(url[strings.LastIndexByte(url, ':')+1:])
	rig.Check(t, err)
	sockets, err := os.ReadFile("/proc/net/tcp")
	rig.Check(t, err)
	return strings.Contains(string(sockets), fmt.Sprintf(":%04X 01 ", port))
}

// loneMessages times single messages, each after a quiet spell, until a reader sees them.
func (t *trial) loneMessages(b *rig.Broker, r *readings) {
	c := b.Client()
	var times []float64
	for range max(3, t.scaled(15)) {
		time.Sleep(30*time.Millisecond + rand.N(50*time.Millisecond)) // out of step with any flush timer
		before, start := t.stored(1), time.Now()
		rig.Check(t, c.Publish(r.next()))
		rig.Check(t, c.Flush())
		for t.stored(1) == before {
			waited := time.Since(start)
			if waited > rig.Patience {
				t.Fatalf("a lone message was not stored")
			}
			if waited > 10*time.Millisecond { // before that, a sleep would be too coarse
				time.Sleep(waited / 20)
			}
		}
		times = append(times, time.Since(start).Seconds()*1e3)
	}
	t.record(loneFigure, report.Quantile(times, 0.5))
}

// insertDirectly is the baseline: the daemon's documents, encoded beforehand and
// inserted in journaled batches of 5,000, with no broker at all.
func insertDirectly(t *trial, w workload) {
	r := newReadings(w, "")
	docs := make([]bson.Raw, t.scaled(w.messages))
	for i := range docs {
		m, now := r.next(), time.Now()
		doc, err := bson.Marshal(bson.D{
			{Key: "_id", Value: bson.NewObjectID()}, {Key: "topic", Value: m.Topic}, {Key: "payload", Value: string(m.Payload)},
			{Key: "receivedAt", Value: now}, {Key: "receivedAtNanos", Value: now.Nanosecond() % 1e6},
			{Key: "qos", Value: int(m.QoS)}, {Key: "retain", Value: false},
		})
		rig.Check(t, err)
		docs[i] = doc
	}
	t.createCollections(1)
	events := t.db.Collection(collection(0), options.Collection().SetWriteConcern(writeconcern.Journaled()))
	mongod, start := cpuMeter(t.mongo.Process), time.Now()
	for batch := range slices.Chunk(docs, 5000) {
		_, err := events.InsertMany(context.Background(), batch, options.InsertMany().SetOrdered(false))
		rig.Check(t, err)
	}
	t.record(rateFigure, float64(len(docs))/time.Since(start).Seconds())
	t.recordEach(mongoCPUFigure, mongod(), len(docs))
	t.verify(r, 0, 1)
}

// fsyncEachWindow is the ceiling for a subject that syncs before it acknowledges:
// one window of messages for each fsync, if nothing else took any time.
func fsyncEachWindow(t *trial, w workload) {
	t.record(rateFigure, float64(w.window)/(fsyncTime(t)+w.fsyncDelay).Seconds())
}
