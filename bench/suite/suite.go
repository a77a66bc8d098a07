// Package suite holds the benchmark's cases and runs them.
//
// A case is one workload with the subjects that take part: the daemon's profiles,
// its peers and the baselines. Each run gets its own broker, state and database,
// and gives figures only if what was stored agrees with the ledger. Subjects take
// turns, so that a machine that drifts slows them alike.
package suite

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os/exec"
	"os/signal"
	"path"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/spillway-edge/spillway/bench/report"
	"github.com/spillway-edge/spillway/bench/rig"
)

// Options say what to run. Suites, cases and subjects are named by shell patterns.
type Options struct {
	Names    []string      // of suites or cases
	Subjects []string      // none means those that take part by default
	Runs     int           // 0 leaves it to each suite
	Scale    float64       // multiplies counts and durations
	Binary   string        // the daemon
	Out      string        // the directory for results and profiles
	Profile  time.Duration // how long to profile the daemon in each run, if at all
	Progress io.Writer
}

type suite struct {
	name  string
	runs  int
	cases []benchCase
	goals []report.Goal
	// mounts says that the suite makes a file system of its own, which needs root.
	mounts bool
}

type benchCase struct {
	name, table string
	subjects    []subject
	// guests take part only when asked for by name.
	guests []subject
	// together runs the subjects at the same time, for figures that need no quiet machine.
	together bool
	// once is for slow cases whose figures hardly vary.
	once bool
	run  func(*trial)
}

func suites() []suite {
	return []suite{headline(), wide(), live(), flash(), backlog(), fleet(), soak()}
}

// List returns each suite with its cases, one suite a line.
func List() string {
	var b strings.Builder
	for _, s := range suites() {
		b.WriteString(s.name + ":")
		for _, c := range s.cases {
			b.WriteString(" " + c.name)
		}
		b.WriteString("\n")
	}
	return b.String()
}

// plan returns the chosen cases, each with the chosen subjects that are installed.
func plan(o Options) (chosen []suite, absent []string, err error) {
	used := map[string]bool{}
	matches := func(patterns []string, names ...string) (found bool) {
		for _, pattern := range patterns {
			for _, name := range names {
				if ok, _ := path.Match(pattern, name); ok { // a bad pattern is reported as unused
					used[pattern], found = true, true
				}
			}
		}
		return found
	}
	for _, s := range suites() {
		all := s.cases
		s.cases = nil
		for _, c := range all {
			if !matches(o.Names, s.name, c.name) {
				continue
			}
			candidates := slices.Concat(c.subjects, c.guests)
			if len(o.Subjects) == 0 {
				candidates = c.subjects
			}
			c.subjects = nil
			for _, sub := range candidates {
				if len(o.Subjects) > 0 && !matches(o.Subjects, sub.name) {
					continue
				}
				if _, err := exec.LookPath(cmp.Or(sub.program, o.Binary)); err != nil {
					absent = append(absent, cmp.Or(sub.program, o.Binary))
					continue
				}
				c.subjects = append(c.subjects, sub)
			}
			s.cases = append(s.cases, c)
		}
		chosen = append(chosen, s)
	}
	for _, pattern := range slices.Concat(o.Names, o.Subjects) {
		if !used[pattern] {
			return nil, nil, fmt.Errorf("%q matches no suite or case, or no subject of theirs; see -list", pattern)
		}
	}
	slices.Sort(absent)
	return chosen, slices.Compact(absent), nil
}

// Run measures into r, and saves it after every turn so that an interruption loses little.
func Run(scope *rig.Scope, o Options, r *report.Report) {
	chosen, absent, err := plan(o)
	rig.Check(scope, err)
	if slices.ContainsFunc(chosen, func(s suite) bool { return s.mounts && len(s.cases) > 0 }) {
		rig.Check(scope, rig.PrivateMounts())
	}
	r.Setup = describe(scope, o.Binary, chosen, absent)
	b := &bench{Options: o, mongo: rig.StartMongo(scope, "--wiredTigerCacheSizeGB", "1")}

	type turn struct {
		benchCase
		players []subject
	}
	var (
		turns []turn
		goals []report.Goal
	)
	for _, s := range chosen {
		goals = append(goals, s.goals...)
		for round := range cmp.Or(o.Runs, s.runs) {
			for _, c := range s.cases {
				if c.once && round > 0 {
					continue
				}
				size := 1
				if c.together {
					size = max(1, len(c.subjects))
				}
				for players := range slices.Chunk(c.subjects, size) {
					turns = append(turns, turn{c, players})
				}
			}
		}
	}
	// On these the rig takes the servers away, and what fails then is no result.
	interrupted, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	for i, turn := range turns {
		var wg sync.WaitGroup
		for _, sub := range turn.players {
			row := r.Row(turn.table, turn.name, sub.name)
			wg.Go(func() {
				start := time.Now()
				outcome := b.play(scope, turn.benchCase, sub, row)
				if interrupted.Err() == nil {
					b.progress("[%d/%d] %s, %s (%.0f s): %s", i+1, len(turns), turn.name, sub.name, time.Since(start).Seconds(), outcome)
				}
			})
		}
		wg.Wait()
		if interrupted.Err() != nil {
			scope.Fatalf("interrupted")
		}
		r.Judge(goals)
		rig.Check(scope, r.Save(o.Out))
	}
}

// bench is what all runs share.
type bench struct {
	Options
	mongo *rig.Mongo
}

func (b *bench) progress(format string, args ...any) {
	_, _ = fmt.Fprintf(b.Progress, format+"\n", args...)
}

// play makes one run, records it in row and returns a summary.
func (b *bench) play(scope *rig.Scope, c benchCase, sub subject, row *report.Row) (outcome string) {
	scope.Sub(func(scope *rig.Scope) {
		t := &trial{Scope: scope, bench: b, subject: sub, name: c.name + "-" + sub.name}
		t.db = b.mongo.Client.Database(fmt.Sprint(sub.name, "-", time.Now().UnixNano()))
		t.Cleanup(func() { _ = t.db.Drop(context.Background()) })
		if failed := t.attempt(c.run); failed != "" {
			row.Errors, outcome = append(row.Errors, string(failed)), "FAILED: "+string(failed)
			return
		}
		row.Add(t.figures)
		var parts []string
		for _, f := range t.figures {
			parts = append(parts, report.Number(f.Value)+" "+f.Name)
		}
		outcome = strings.Join(parts, "; ")
	})
	return outcome
}
