//go:build root

package main

import (
	"log"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/spillway-edge/spillway/bench/rig"
)

func TestMain(m *testing.M) {
	if err := rig.PrivateMounts(); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

// The short form: every durable drill, the control, and one under telemetry.
func TestShortDrills(t *testing.T) {
	binary := rig.Build(t, "-ldflags", "-s -w")
	p := plan{seed: uint64(rand.Uint32()), kills: 16, powerCuts: 16, rate: 1000}
	t.Logf("seed %d", p.seed)
	drills := slices.DeleteFunc(p.drills(), func(d drill) bool { return d.profile == "telemetry" && (d.protocol != 5 || d.qos != 2) })
	for _, d := range drills {
		t.Run(d.name(), func(t *testing.T) {
			t.Parallel()
			if o := d.run(t, binary); !o.passed() {
				t.Errorf("%v\n%s", o.Report, table([]outcome{o}))
			}
		})
	}
}
