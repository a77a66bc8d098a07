package main

import (
	"fmt"
	"time"

	"github.com/spillway-edge/spillway/bench/ledger"
	"github.com/spillway-edge/spillway/bench/rig"
)

// fillDisk offers several times what the disk holds during an outage. Once the daemon
// pushes back, something else takes the last free byte and the daemon is killed. It
// must start, drain and take the rest with no help.
func (d drill) fillDisk(t rig.T, binary string) outcome {
	const diskSize, readingSize = 8 << 20, 4 << 10
	minFree := 0
	if d.kind == lowDisk {
		minFree = diskSize / 4
	}
	s := newSite(t, d, binary, rig.NewSmallDisk(t, diskSize), fmt.Sprintf("wal: {min-free-bytes: %d}", minFree))
	s.ledger = ledger.New(ledger.Options{Seed: d.seed, Size: readingSize})
	s.link.Down()
	c := s.broker.Client()
	rig.Check(t, s.publish(c, 4*diskSize/readingSize))
	rig.Check(t, c.Sync())
	s.ledger.Must(0, s.ledger.Len())

	s.daemon.Await("backpressure", func() bool { return !s.daemon.Answers("/readyz") })
	if held := int(s.daemon.Metric("mqtt_buffer_size")); held == 0 || held >= s.ledger.Len() {
		t.Fatalf("backpressure with %d of %d messages in the log", held, s.ledger.Len())
	}
	s.disk.Fill()
	s.endLife(kill)
	s.done[kill]++
	s.daemon.Start()
	time.Sleep(300 * time.Millisecond) // its chance to acknowledge what it cannot keep
	s.endLife(kill)
	s.done[kill]++
	s.daemon.Start()

	s.link.Heal()
	return s.judge()
}
