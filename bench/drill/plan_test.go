package main

import (
	"math/rand/v2"
	"testing"

	"github.com/spillway-edge/spillway/bench/ledger"
)

func TestEachProfileGetsTheWholePlan(t *testing.T) {
	counts := map[string][faultKinds]int{}
	for _, d := range (plan{kills: 1001, powerCuts: 203}).drills() {
		if d.kind != crashes {
			continue
		}
		n := counts[d.profile]
		for _, f := range d.schedule(rand.New(rand.NewPCG(d.seed, 0))) {
			n[f]++
		}
		counts[d.profile] = n
	}
	if want := [faultKinds]int{1001, 203, 40, 40, 40}; counts["durable"] != want || counts["telemetry"] != want {
		t.Errorf("got %v, want %v for each", counts, want)
	}
}

func TestVerdicts(t *testing.T) {
	var (
		clean      = ledger.Report{Stored: 1}
		lost       = ledger.Report{Stored: 1, Lost: []int{1}}
		duplicated = ledger.Report{Stored: 1, Duplicated: []int{0}}
		invented   = ledger.Report{Stored: 1, Invented: 1}
	)
	for _, c := range []struct {
		drill      drill
		pass, fail []ledger.Report
	}{
		{drill{kind: crashes, profile: "durable", qos: 2}, []ledger.Report{clean}, []ledger.Report{{}, lost, duplicated, invented}},
		{drill{kind: crashes, profile: "durable", qos: 1}, []ledger.Report{clean, duplicated}, []ledger.Report{{}, lost, invented}},
		{drill{kind: crashes, profile: "telemetry", qos: 2}, []ledger.Report{lost, duplicated}, []ledger.Report{{}, invented}},
		{drill{kind: noFsync, profile: "durable", qos: 1}, []ledger.Report{lost}, []ledger.Report{clean}},
	} {
		for i, r := range append(c.pass, c.fail...) {
			if got := (outcome{drill: c.drill, Report: r}).passed(); got != (i < len(c.pass)) {
				t.Errorf("%s, %v: passed is %t", c.drill.name(), r, got)
			}
		}
	}
}
