// Package systemd holds the service's unit and tells systemd how the daemon is
// doing. Outside a Type=notify service it does nothing.
package systemd

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
	"golang.org/x/sys/unix"
)

// statusEvery is how old the line in systemctl status may be.
const statusEvery = 5 * time.Second

// Service is what systemd is told about.
type Service struct {
	// Alive reports whether the daemon's own loops move. It must not depend on
	// the broker or MongoDB: a restart would not bring them back.
	Alive func() bool
	// Status returns the line for systemctl status.
	Status func() string
}

// Supervise reports that the service is ready, then keeps its status line current
// and feeds the watchdog while it is alive. It returns when ctx ends.
func Supervise(ctx context.Context, service Service) {
	if os.Getenv("NOTIFY_SOCKET") == "" {
		return
	}
	every := statusEvery
	if watchdog, _ := daemon.SdWatchdogEnabled(false); watchdog > 0 {
		every = min(every, watchdog/4)
	}
	ticker := time.NewTicker(every)
	defer ticker.Stop()

	notify(daemon.SdNotifyReady)
	for {
		if service.Alive() {
			notify(daemon.SdNotifyWatchdog)
		}
		notify(status(service.Status()))
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

// Reloading reports the start of a reload, and returns the function that reports its end.
func Reloading() (done func()) {
	notify(daemon.SdNotifyReloading)
	return func() { notify(daemon.SdNotifyReady) }
}

// Stopping reports the start of an orderly stop, and asks for at least the given
// time to finish it, whatever the unit's TimeoutStopSec.
func Stopping(needs time.Duration) {
	notify(daemon.SdNotifyStopping, status("stopping: storing or saving the backlog"),
		fmt.Sprintf("EXTEND_TIMEOUT_USEC=%d", needs.Microseconds()))
}

// Failed leaves the reason for an exit in systemctl status.
func Failed(reason string) { notify(status(reason)) }

// IsJournal reports whether systemd connected file to the journal.
func IsJournal(file *os.File) bool {
	var stat unix.Stat_t
	return unix.Fstat(int(file.Fd()), &stat) == nil && os.Getenv("JOURNAL_STREAM") == fmt.Sprintf("%d:%d", stat.Dev, stat.Ino)
}

// status keeps line to one line, since a second would be read as another assignment.
func status(line string) string { return "STATUS=" + strings.ReplaceAll(line, "\n", "; ") }

// notify ignores failure: systemd acts on the missing message by itself.
func notify(assignments ...string) { _, _ = daemon.SdNotify(false, strings.Join(assignments, "\n")) }
