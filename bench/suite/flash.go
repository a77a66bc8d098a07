package suite

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/spillway-edge/spillway/bench/report"
	"github.com/spillway-edge/spillway/bench/rig"
)

const (
	deviceFigure = "device bytes/msg"
	logFigure    = "log bytes/msg"
	rawFigure    = "topic and payload bytes/msg"
	fsyncMetric  = "spillway_wal_fsync_seconds_count"
)

func flash() suite {
	always := subject{name: "always", profile: "durable"}
	interval := subject{name: "interval", profile: "durable", top: "wal: {sync: interval}"}
	spill := subject{name: "spill", profile: "telemetry", writer: "buffer: {strategy: spill}"}
	modes := []subject{always, interval, spill}
	const healthy, outage = "Disk writes while MongoDB is up", "Disk writes while MongoDB is away"
	return suite{name: "flash", runs: 1, mounts: true, cases: []benchCase{
		{name: "flash-10", table: healthy, subjects: modes, together: true, run: wear(10, 30*time.Second, false)},
		{name: "flash-1000", table: healthy, subjects: modes, together: true, run: wear(1000, 21*time.Second, false)},
		{name: "flash-50000", table: healthy, subjects: modes, run: wear(50_000, 6*time.Second, false)},
		// At 10 a second, spill would not fill its memory for a quarter of an hour.
		{name: "outage-10", table: outage, subjects: modes[:2], together: true, run: wear(10, 30*time.Second, true)},
		{name: "outage-1000", table: outage, subjects: modes, together: true, run: wear(1000, 21*time.Second, true)},
		{name: "outage-50000", table: outage, subjects: modes, run: wear(50_000, 6*time.Second, true)},
	}, goals: []report.Goal{
		{Ref: ref("flash-1000", spill, deviceFigure), AtMost: 0},
		{Ref: ref("outage-50000", always, logFigure), AtMost: 0.5, Times: []report.Ref{{Figure: rawFigure}}},
	}}
}

// wear counts what reaches the device under a steady rate, the file system's journal included.
func wear(perSecond int, d time.Duration, outage bool) func(*trial) {
	return func(t *trial) {
		w := workload{writer: "drain: {shutdown-timeout-ms: 1}"}
		s, r, disk := t.site(w), newReadings(w, ""), rig.NewDisk(t, 1<<30).Dir
		daemon := t.daemon(w, s)
		daemon.StateDir = filepath.Join(disk, "state")
		if t.configure(daemon, w, s); outage {
			t.configure(daemon, w, t.withoutMongo(s))
		}
		daemon.Start()
		daemon.AwaitReady()

		n := t.scaled(perSecond * int(d.Seconds()))
		logged := diskUse(disk) // first, since reading a directory writes its access time
		written, fsyncs, start := t.written(disk), daemon.Metric(fsyncMetric), time.Now()
		t.send(s.broker, r, n, perSecond)
		daemon.AwaitMetric("mqtt_buffer_accepted", n)
		achieved := float64(n) / time.Since(start).Seconds()
		if !outage {
			t.awaitStored(1, n)
		}
		each := float64(t.written(disk)-written) / float64(n)
		t.record(deviceFigure, each)
		t.record("fsyncs/msg", (daemon.Metric(fsyncMetric)-fsyncs)/float64(n))
		t.record("GB/day", each*achieved*24*3600/(1<<30))
		t.record("achieved msg/s", achieved)
		if outage {
			t.record(logFigure, float64(diskUse(disk)-logged)/float64(n))
			middle := r.Reading(n / 2)
			t.record(rawFigure, float64(len(middle.Topic)+len(middle.Payload)))
			daemon.Stop()
			t.configure(daemon, w, s)
			daemon.Start()
		}
		// MongoDB counts documents before it commits them, and this stop does not drain.
		daemon.AwaitMetric("mqtt_buffer_size", 0)
		daemon.Stop()
		t.verify(r, 0, 1)
	}
}

// written syncs the file system at dir and returns the bytes that its device has taken.
func (t *trial) written(dir string) int64 {
	rig.Run(t, "sync", "--file-system", dir)
	var stat unix.Stat_t
	rig.Check(t, unix.Stat(dir, &stat))
	counters, err := os.ReadFile(fmt.Sprintf("/sys/dev/block/%d:%d/stat", unix.Major(stat.Dev), unix.Minor(stat.Dev)))
	rig.Check(t, err)
	const sectorsWritten, sectorSize = 6, 512
	sectors, err := strconv.ParseInt(strings.Fields(string(counters))[sectorsWritten], 10, 64)
	rig.Check(t, err)
	return sectors * sectorSize
}
