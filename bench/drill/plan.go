package main

import (
	"fmt"
	"strings"

	"github.com/spillway-edge/spillway/bench/ledger"
	"github.com/spillway-edge/spillway/bench/rig"
)

// plan is the size of a set of drills, or of one.
type plan struct {
	seed                   uint64
	kills, powerCuts, rate int
	// direct connects the daemon straight to the broker at QoS 2 too; see brokerURL.
	direct bool
}

type kind string

const (
	crashes kind = "crashes"
	// noFsync is the control: the same power cuts, with the daemon's fsyncs made to do
	// nothing. Unless it loses messages, the other power cuts prove nothing.
	noFsync kind = "no-fsync"
	// In lowDisk the log stops at min-free-bytes; in fullDisk that is 0, and it meets ENOSPC.
	lowDisk  kind = "low-disk"
	fullDisk kind = "full-disk"
)

type drill struct {
	plan
	kind     kind
	profile  string
	protocol int
	qos      byte
}

// drills shares each profile's kills and power cuts among both protocols and both QoS.
func (p plan) drills() []drill {
	var all []drill
	for _, profile := range []string{"durable", "telemetry"} {
		for i := range 4 {
			share := plan{p.seed + uint64(i), (p.kills + i) / 4, (p.powerCuts + i) / 4, p.rate, p.direct}
			all = append(all, drill{share, crashes, profile, []int{5, 3}[i/2], byte(1 + i%2)})
		}
	}
	if p.powerCuts > 0 {
		all = append(all, drill{plan{p.seed, 0, max(8, p.powerCuts/4), p.rate, p.direct}, noFsync, "durable", 5, 1})
	}
	for _, kind := range []kind{lowDisk, fullDisk} {
		for _, protocol := range []int{5, 3} {
			all = append(all, drill{plan{seed: p.seed}, kind, "durable", protocol, 2})
		}
	}
	return all
}

func (d drill) name() string {
	return fmt.Sprintf("%s/%s/mqtt%d/qos%d", d.kind, d.profile, d.protocol, d.qos)
}

func (d drill) run(t rig.T, binary string) outcome {
	if d.kind == lowDisk || d.kind == fullDisk {
		return d.fillDisk(t, binary)
	}
	return d.crash(t, binary)
}

type outcome struct {
	drill drill
	done  [faultKinds]int
	ledger.Report
}

// passed reports whether the outcome is what the profile promises, or the control needs.
func (o outcome) passed() bool {
	switch {
	case o.drill.kind == noFsync:
		return len(o.Lost) > 0
	case o.drill.profile == "telemetry":
		return o.Stored > 0 && len(o.Altered)+o.Invented == 0
	case o.drill.qos == 2:
		return o.Stored > 0 && o.Exact()
	default:
		return o.Stored > 0 && o.Sound()
	}
}

// table renders outcomes as Markdown.
func table(outcomes []outcome) string {
	var b strings.Builder
	b.WriteString("| drill | kill -9 | power cuts | MongoDB kills | black holes | broker restarts | messages | lost | duplicated | invented or altered | verdict |\n")
	b.WriteString("|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|---|\n")
	for _, o := range outcomes {
		verdict := "ok"
		if !o.passed() {
			verdict = "FAILED"
		} else if o.drill.kind == noFsync {
			verdict = "loses, as it must"
		}
		fmt.Fprintf(&b, "| %s |", o.drill.name())
		for _, n := range append(o.done[:], o.Must, len(o.Lost), len(o.Duplicated), o.Invented+len(o.Altered)) {
			fmt.Fprintf(&b, " %d |", n)
		}
		fmt.Fprintf(&b, " %s |\n", verdict)
	}
	return b.String()
}
