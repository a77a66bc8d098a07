package appliance

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spillway-edge/spillway/appliance/config"
	"github.com/spillway-edge/spillway/ingest/buffer"
	"github.com/spillway-edge/spillway/ingest/health"
	"github.com/spillway-edge/spillway/ingest/router"
	"github.com/spillway-edge/spillway/ingest/sink"
)

// stuckAfter is how long one of the daemon's loops may stay silent.
const stuckAfter = 2 * time.Minute

// Status is what /mqtt/status and `spillway status` show.
type Status struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	Profile string `json:"profile"`
	WALSync string `json:"walSync"`
	// Ready says that the daemon is connected, subscribed and taking messages.
	Ready bool `json:"ready"`
	// Topics are the filters of the sinks and of mqtt-router.subscriptions.
	Topics []string      `json:"topics"`
	Broker router.Status `json:"broker"`
	// Buffer and Mongo are nil without sinks.
	Buffer     *buffer.Status   `json:"buffer"`
	Mongo      *sink.Status     `json:"mongo"`
	WriterRole string           `json:"writerRole"`
	Problems   []health.Problem `json:"problems"`
}

// Status returns the daemon's state at this moment.
func (d *Daemon) Status() Status {
	d.checkClock()
	status := Status{
		Name: d.cfg.Core.Name, Version: Version, Profile: d.cfg.Profile, WALSync: d.cfg.WAL.Sync,
		Ready: d.router.Ready(), Topics: d.router.Configured(), Broker: d.router.Status(),
		WriterRole: "all",
	}
	if d.writer != nil {
		status.Buffer, status.Mongo, status.WriterRole = new(d.buffer.Status()), new(d.writer.Status()), d.writer.Role()
	}
	status.Problems = d.mon.Problems()
	return status
}

// Alive reports whether the daemon's own loops move. It does not depend on the
// broker or MongoDB.
func (d *Daemon) Alive() bool {
	return time.Since(d.router.Beat()) < stuckAfter && (d.writer == nil || time.Since(d.writer.Beat()) < stuckAfter)
}

// warn makes the warnings of cfg the ones that status lists.
func (d *Daemon) warn(cfg *config.Config) {
	warnings := cfg.Warnings()
	for _, old := range d.warnings {
		if !slices.Contains(warnings, old) {
			d.mon.Clear(old.Code)
		}
	}
	for _, warning := range warnings {
		d.mon.Raise(warning.Code, warning)
	}
	d.warnings = warnings
}

// awaitRestart has status list the keys that the file has changed and a reload could not.
func (d *Daemon) awaitRestart(keys []string) {
	if len(keys) == 0 {
		d.mon.Clear("restart")
		return
	}
	d.mon.Raise("restart", health.Problem{
		Code:    "config-needs-restart",
		Message: "these changes need a restart: " + strings.Join(keys, ", "),
		Remedy:  "Restart the daemon (systemctl restart spillway).",
		Notice:  true,
	})
}

func (d *Daemon) checkClock() {
	if !time.Now().Before(plausibleFrom()) {
		d.mon.Clear("clock")
		return
	}
	d.mon.Raise("clock", health.Problem{
		Code:    "clock-unset",
		Message: fmt.Sprintf("the clock is earlier than this build (%s), so documents get clockUnset: true", plausibleFrom().UTC().Format(time.DateOnly)),
		Remedy:  "Set the clock, and turn on NTP (timedatectl set-ntp true).",
		Notice:  true,
	})
}

// apiView is the daemon as the HTTP API needs it.
type apiView struct{ d *Daemon }

func (v apiView) Ready() bool              { return v.d.router.Ready() }
func (v apiView) TopicFilters() int        { return v.d.router.TopicFilters() }
func (v apiView) MessagesReceived() uint64 { return v.d.router.MessagesReceived() }

func (v apiView) StatusJSON() []byte {
	status, _ := json.Marshal(v.d.Status()) // strings and finite numbers cannot fail
	return status
}
