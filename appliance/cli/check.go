package cli

import (
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/spillway-edge/spillway/appliance"
	"github.com/spillway-edge/spillway/appliance/config"
	"github.com/spillway-edge/spillway/ingest/broker"
	"github.com/spillway-edge/spillway/ingest/health"
	"github.com/spillway-edge/spillway/ingest/sink"
)

// probeTime is what a probe gets beyond the broker's connect-timeout-seconds.
const probeTime = 10 * time.Second

type checkCommand struct {
	Connect bool `help:"Also try the broker, MongoDB and the disk. A running daemon is not disturbed."`
	Quiet   bool `short:"q" help:"Print only what fails."`
}

func (*checkCommand) Help() string {
	return `Lists every mistake in the file with its line, then the settings that are legal but surely unintended.

Exit status: 0 if all is well, warnings or not; 78 for a bad configuration; 1 if something that --connect tried has failed.`
}

func (c *checkCommand) Run(g *globals) error {
	cfg, err := g.load()
	if err != nil {
		return err
	}
	passed := g.stdout
	if c.Quiet {
		passed = io.Discard
	}
	fmt.Fprintf(passed, "%-8s %s is valid\n", "ok", g.Config)
	for _, warning := range cfg.Warnings() {
		printProblem(passed, "warning", warning)
	}
	if !c.Connect {
		return nil
	}

	for _, p := range runProbes(cfg) {
		switch {
		case p.problem == nil:
			fmt.Fprintf(passed, "%-8s %s\n", "ok", p.success)
		case p.problem.Notice:
			printProblem(passed, "warning", *p.problem)
		default:
			printProblem(g.stdout, "FAILED", *p.problem)
			err = exitFailure
		}
	}
	return err
}

// probe is the result of trying one thing that the daemon needs.
type probe struct {
	success string
	problem *health.Problem
}

// runProbes tries all that cfg uses at once, since each may have to time out.
func runProbes(cfg *config.Config) []*probe {
	ctx, cancel := context.WithTimeout(context.Background(), cfg.Client.ConnectTimeout.Duration()+probeTime)
	defer cancel()
	var (
		probes  []*probe
		running sync.WaitGroup
	)
	start := func(success string, try func() *health.Problem) {
		p := &probe{success: success}
		probes = append(probes, p)
		running.Go(func() { p.problem = try() })
	}
	if cfg.Client.Enabled {
		start("the broker accepts a connection", func() *health.Problem { return broker.Probe(ctx, cfg.Client) })
	}
	if cfg.Stores() {
		start("MongoDB accepts a connection", func() *health.Problem { return sink.Probe(ctx, appliance.SinkConfig(cfg)) })
	}
	start("the disk takes writes in "+cfg.StateDir, func() *health.Problem { return probeDisk(cfg) })
	running.Wait()
	return probes
}

func printProblem(out io.Writer, label string, p health.Problem) {
	fmt.Fprintf(out, "%-8s %s (%s)\n%-8s %s\n", label, escapeControls(p.Message), p.Code, "", escapeControls(p.Remedy))
}
