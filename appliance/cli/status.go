package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/spillway-edge/spillway/appliance"
	"github.com/spillway-edge/spillway/ingest/buffer"
	"github.com/spillway-edge/spillway/ingest/health"
)

type statusCommand struct {
	JSON bool `name:"json" help:"Print JSON, as GET /mqtt/status does."`
}

func (*statusCommand) Help() string {
	return `Asks through a socket in state-dir, so it needs no credentials, only the right to enter that directory.

Exit status: 0 if messages flow, notices or not; 1 if the daemon has a problem, is not ready or does not answer; 3 if it is not running; 78 if the configuration does not say where state-dir is.`
}

func (c *statusCommand) Run(g *globals) error {
	dir, err := g.stateDir()
	if err != nil {
		return err
	}
	status, err := appliance.ReadStatus(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ECONNREFUSED):
		fmt.Fprintf(g.stderr, "Spillway is not running on %s. If it should be, see: systemctl status spillway\n", dir)
		return exitNotRunning
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("permission denied in %s; use sudo", dir)
	case err != nil:
		return fmt.Errorf("the daemon on %s does not answer: %w", dir, err)
	case c.JSON:
		encoder := json.NewEncoder(g.stdout)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		err = encoder.Encode(status)
	default:
		printStatus(g.stdout, status)
	}
	if err == nil && !healthy(status) {
		return exitFailure
	}
	return err
}

func healthy(s appliance.Status) bool {
	return s.Ready && !slices.ContainsFunc(s.Problems, func(p health.Problem) bool { return !p.Notice })
}

func printStatus(out io.Writer, s appliance.Status) {
	row := func(label string, parts ...string) {
		parts = slices.DeleteFunc(parts, func(part string) bool { return part == "" })
		fmt.Fprintf(out, "%-8s %s\n", label, escapeControls(strings.Join(parts, ", ")))
	}
	row("status", either(healthy(s), "ok", "NOT OK"))
	row("gateway", s.Name, "profile "+s.Profile, "version "+s.Version)

	broker := s.Broker
	row("broker", either(broker.Connected, "connected to ", "NOT CONNECTED to ")+broker.URL+" as "+broker.ClientID,
		either(broker.Protocol != "", "MQTT "+broker.Protocol, ""), count(broker.MessagesReceived, "received"))
	var filters []string
	for _, sub := range broker.Subscriptions {
		filters = append(filters, fmt.Sprintf("%s (QoS %d%s)", sub.Filter, sub.QoS, either(slices.Contains(broker.Widened, sub.Filter), ", widened", "")))
	}
	row("topics", either(len(filters) > 0, strings.Join(filters, ", "), "none"))

	if s.Mongo == nil {
		row("mongodb", "not used")
	} else {
		row("mongodb", either(s.Mongo.Connected, "connected to ", "NOT CONNECTED to ")+s.Mongo.Server,
			count(s.Mongo.Written, "written"), countIfAny(s.Mongo.DeadLetters, "dead letters"), either(s.WriterRole != "all", s.WriterRole, ""))
		row("backlog", backlog(s.Buffer), countIfAny(uint64(s.Buffer.LogMessages), "on disk"),
			either(s.Buffer.Size > 0, "oldest "+seconds(s.Buffer.OldestAgeSeconds), ""),
			countIfAny(s.Buffer.Dropped, "DROPPED"), countIfAny(s.Buffer.LostToDamage, "LOST TO DAMAGE"))
	}
	for _, problem := range s.Problems {
		printProblem(out, either(problem.Notice, "notice", "PROBLEM"), problem)
	}
}

// statusLine is the status in one line, for systemctl status.
func statusLine(s appliance.Status) string {
	parts := []string{s.Profile, "broker " + either(s.Broker.Connected, "up", "DOWN")}
	if s.Mongo == nil {
		parts = append(parts, "no sinks")
	} else {
		parts = append(parts, "MongoDB "+either(s.Mongo.Connected, "up", "DOWN"), "backlog "+backlog(s.Buffer))
	}
	if len(s.Problems) > 0 {
		var codes []string
		for _, problem := range s.Problems {
			codes = append(codes, problem.Code)
		}
		parts = append(parts, "see spillway status: "+strings.Join(codes, ", "))
	}
	return strings.Join(parts, "; ")
}

func backlog(b *buffer.Status) string {
	text := fmt.Sprintf("%s, %.0f%% full", count(uint64(b.Size), "waiting"), 100*b.Fill)
	switch {
	case b.Backpressure:
		return text + ", taking nothing more"
	case b.SecondsUntilFull != nil:
		return text + ", full in " + seconds(*b.SecondsUntilFull)
	case b.SecondsUntilDrained != nil:
		return text + ", drained in " + seconds(*b.SecondsUntilDrained)
	default:
		return text
	}
}

func count(n uint64, what string) string { return humanize.Comma(int64(n)) + " " + what }

func countIfAny(n uint64, what string) string { return either(n > 0, count(n, what), "") }

func seconds(n float64) string {
	const year = 365 * 24 * time.Hour
	if n > year.Seconds() {
		return "over a year"
	}
	return (time.Duration(n) * time.Second).String()
}

func either(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}
