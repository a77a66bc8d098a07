// Package health is how every part of the daemon tells the operator about
// itself: log lines, metrics, and the problems that status lists.
package health

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/VictoriaMetrics/metrics"
	"go.uber.org/zap"
)

// repeatAfter is how long the log stays silent about a problem that it has named.
// It keeps a week's outage, or a flapping link, from flooding the journal.
const repeatAfter = 15 * time.Minute

// Problem is something that the operator should know, with what to do about it.
type Problem struct {
	// Code is stable, for scripts: "broker-dns".
	Code    string `json:"code"`
	Message string `json:"message"`
	Remedy  string `json:"remedy"`
	// Notice marks a problem that does not keep messages from flowing now, such as
	// an odd setting or a past loss.
	Notice bool `json:"notice,omitempty"`
}

// Monitor is shared by all parts of one daemon. It is safe for concurrent use.
type Monitor struct {
	Log     *zap.Logger
	Metrics *metrics.Set

	mu       sync.Mutex
	problems map[string]raised
	loggedAt map[logged]time.Time
}

type raised struct {
	Problem
	logged bool
	until  time.Time // zero unless it clears by itself
}

type logged struct{ subject, code string }

// NewMonitor returns a monitor without problems or metrics.
func NewMonitor(log *zap.Logger) *Monitor {
	return &Monitor{Log: log, Metrics: metrics.NewSet(), problems: map[string]raised{}, loggedAt: map[logged]time.Time{}}
}

// Raise makes p the current problem of subject, such as "mongo", and logs it
// unless it did so lately. Subjects come from the code or the configuration,
// never from input, so that their number is bounded.
func (m *Monitor) Raise(subject string, p Problem) { m.raise(subject, raised{Problem: p}) }

// RaiseFor is Raise for an event: the problem clears by itself after d.
func (m *Monitor) RaiseFor(subject string, d time.Duration, p Problem) {
	m.raise(subject, raised{Problem: p, until: time.Now().Add(d)})
}

func (m *Monitor) raise(subject string, r raised) {
	m.mu.Lock()
	key := logged{subject, r.Code}
	at, seen := m.loggedAt[key]
	due := !seen || time.Since(at) >= repeatAfter
	if due {
		m.loggedAt[key] = time.Now()
	}
	r.logged = due || m.problems[subject].logged
	m.problems[subject] = r
	m.mu.Unlock()

	if due {
		m.Log.Warn(r.Message, zap.String("problem", r.Code), zap.String("remedy", r.Remedy))
	}
}

// Clear ends the problem of subject, if it has one.
func (m *Monitor) Clear(subject string) {
	m.mu.Lock()
	r := m.problems[subject]
	delete(m.problems, subject)
	m.mu.Unlock()

	if r.logged && r.until.IsZero() {
		m.Log.Info("problem resolved", zap.String("problem", r.Code))
	}
}

// Problems returns the current problems, ordered by subject. It is never nil.
func (m *Monitor) Problems() []Problem {
	m.mu.Lock()
	defer m.mu.Unlock()
	problems := []Problem{}
	for _, subject := range slices.Sorted(maps.Keys(m.problems)) {
		r := m.problems[subject]
		// Two connections to one server tend to fail alike.
		if (r.until.IsZero() || time.Now().Before(r.until)) && !slices.Contains(problems, r.Problem) {
			problems = append(problems, r.Problem)
		}
	}
	return problems
}
