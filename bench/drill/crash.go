package main

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/spillway-edge/spillway/bench/ledger"
	"github.com/spillway-edge/spillway/bench/rig"
)

type fault int

const (
	kill fault = iota
	powerCut
	mongoKill
	blackHole
	brokerRestart
	faultKinds
)

// livesPerServerFault is how many lives of the daemon pass for each server fault of a kind.
const livesPerServerFault = 30

// crash ends one life of the daemon after another, with faults of its servers in between.
func (d drill) crash(t rig.T, binary string) outcome {
	s := newSite(t, d, binary, rig.NewDisk(t, 2<<30), "")
	s.ledger = ledger.New(ledger.Options{Seed: d.seed})
	random := rand.New(rand.NewPCG(d.seed, 0))
	stopLoad := s.startLoad()

	outageLeft := 0 // in lives
	for _, f := range d.schedule(random) {
		s.awaitMoment(f, random, outageLeft > 0)
		s.done[f]++
		switch f {
		case kill, powerCut:
			s.endLife(f)
			if outageLeft--; outageLeft == 0 {
				s.endOutage()
			}
			s.daemon.Launch()
		case mongoKill, blackHole:
			s.beginOutage(f, random)
			outageLeft = 1 + random.IntN(5)
		case brokerRestart:
			// An orderly one: a Mosquitto that is killed loses its own queues.
			s.broker.Stop()
			s.broker.Start()
		}
	}

	s.awaitIntake()
	stopLoad()
	s.endOutage()
	return s.judge()
}

// schedule returns the drill's faults in random order.
func (d drill) schedule(random *rand.Rand) []fault {
	each := max(1, (d.kills+d.powerCuts)/livesPerServerFault)
	var faults []fault
	for f, n := range [faultKinds]int{d.kills, d.powerCuts, each, each, each} {
		faults = append(faults, slices.Repeat([]fault{fault(f)}, n)...)
	}
	random.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
	return faults
}

// awaitMoment lets time pass before f. Most faults strike while messages flow. Some
// strike the daemon as it starts and recovers, and some once it has lived long enough
// to checkpoint and truncate.
func (s *site) awaitMoment(f fault, random *rand.Rand, outage bool) {
	limit := 150 * time.Millisecond
	switch chance := random.IntN(100); {
	case chance < 10 && f <= powerCut:
		limit = 40 * time.Millisecond
	case chance >= 90:
		limit = 2500 * time.Millisecond
		fallthrough
	default:
		s.awaitIntake()
		if !outage && rig.Listening(s.mongo.Addr) {
			// Or on a slow machine no life would last until its first write.
			rig.Poll(2*time.Second, func() bool { return s.daemon.Metric("spillway_documents_written") > 0 })
		}
	}
	time.Sleep(time.Duration(random.Int64N(int64(limit))))
}

// awaitIntake requires that the daemon has started, whatever its last life left behind, and takes messages.
func (s *site) awaitIntake() {
	s.daemon.Await("the first message", func() bool {
		return s.daemon.Answers("/healthz") && s.daemon.Metric("mqtt_buffer_accepted") > 0
	})
}

func (s *site) endLife(f fault) {
	if f == powerCut {
		s.disk.CutPower(s.daemon.Process)
	} else {
		s.daemon.Kill()
	}
	if status := s.daemon.Wait(); status != -1 {
		s.t.Fatalf("the daemon exited by itself, with status %d\n%s", status, s.daemon.LogTail())
	}
}

func (s *site) beginOutage(f fault, random *rand.Rand) {
	s.endOutage()
	s.awaitMongo()
	switch {
	case f == mongoKill:
		s.mongo.Kill()
	case random.IntN(2) == 0:
		s.link.BlackHole()
	default:
		s.link.HoldReplies() // writes land, and the daemon never learns of it
	}
}

// endOutage does not wait for MongoDB, so its recovery is part of the drill.
func (s *site) endOutage() {
	s.link.Heal()
	if !s.mongo.Running() {
		s.mongo.Launch()
	}
}
