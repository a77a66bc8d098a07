package suite

import (
	"slices"
	"time"

	"github.com/spillway-edge/spillway/bench/report"
)

const idleCPUFigure = "CPU % of a core"

func headline() suite {
	const table = "From the broker's queue into MongoDB"
	s := suite{name: "headline", runs: 3, cases: []benchCase{
		{
			name: "drain", table: table, subjects: slices.Concat(profiles, peers, []subject{direct}),
			run: workload{messages: 300_000, lone: true}.drain,
		},
		{
			name: "window-20", table: "MQTT 3.1.1 at Mosquitto's default window", subjects: slices.Concat(profiles, peers, []subject{fsyncBound}),
			run: workload{messages: 150_000, window: defaultWindow, client: "protocol-version: 3"}.drain,
		},
		{name: "idle", table: "Idle", subjects: profiles, guests: peers, together: true, once: true, run: idle},
	}}
	telegraf := of(telegrafMemory)
	for _, p := range profiles {
		s.goals = append(s.goals,
			report.Goal{Ref: ref("drain", p, rateFigure), AtLeast: 2, Times: telegraf},
			report.Goal{Ref: ref("drain", p, cpuFigure), AtMost: 0.2, Times: telegraf},
			report.Goal{Ref: ref("drain", p, cpuFigure), AtMost: 1, Times: []report.Ref{{Figure: brokerCPUFigure}}},
			report.Goal{Ref: ref("drain", p, peakFigure), AtMost: 40},
			report.Goal{Ref: ref("drain", p, loneFigure), AtMost: 5},
			report.Goal{Ref: ref("idle", p, rssFigure), AtMost: 20},
			report.Goal{Ref: ref("idle", p, idleCPUFigure), AtMost: 0.1},
		)
	}
	s.goals = append(s.goals,
		report.Goal{Ref: ref("drain", durable, rateFigure), AtLeast: 25, Times: of(telegrafDisk)},
		report.Goal{Ref: ref("drain", durable, rateFigure), AtLeast: 5, Times: of(bentoSQLite)},
		report.Goal{Ref: ref("window-20", telemetry, rateFigure), AtLeast: 2, Times: of(peers...)},
		report.Goal{Ref: ref("window-20", durable, rateFigure), AtLeast: 0.75, Times: of(fsyncBound)},
	)
	return s
}

func ref(caseName string, s subject, figure string) report.Ref {
	return report.Ref{Case: caseName, Subject: s.name, Figure: figure}
}

// of refers to a goal's own case and figure, for other subjects.
func of(subjects ...subject) (refs []report.Ref) {
	for _, s := range subjects {
		refs = append(refs, report.Ref{Subject: s.name})
	}
	return refs
}

// idle measures a subject that is connected to both servers and has stored a little.
func idle(t *trial) {
	var w workload
	s, r := t.site(w), newReadings(w, "")
	p, _ := t.prepare(w, s)
	t.subscribe(p, w, s)
	t.send(s.broker, r, 100, flatOut)
	t.awaitStored(1, r.Len())
	time.Sleep(t.scaledTime(2 * time.Second))
	used, start := cpuMeter(p), time.Now()
	time.Sleep(t.scaledTime(20 * time.Second))
	t.recordMB(rssFigure, p.RSS())
	t.record(idleCPUFigure, 100*used().Seconds()/time.Since(start).Seconds())
	terminate(p)
	t.verify(r, 0, 1)
}
