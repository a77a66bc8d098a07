package broker

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/google/renameio/v2"

	"github.com/spillway-edge/spillway/ingest/health"
	"github.com/spillway-edge/spillway/ingest/topic"
)

const (
	memoryFile    = "session.json"
	memoryVersion = 1
	// maxRemoved bounds remembered.Removed, which only edits of the sinks make longer.
	maxRemoved = 1000
	// savedWithin is how long a broker may take to save a change: twice Mosquitto's default.
	savedWithin = time.Hour
)

// remembered is the content of session.json.
type remembered struct {
	Version  int    `json:"version"`
	ClientID string `json:"clientId"`
	// Subscribed are the filters that the broker's session may hold.
	Subscribed []string `json:"subscribed"`
	// QoS is what was last asked for each of them.
	QoS map[string]byte `json:"qos,omitempty"`
	// Removed are the filters that it once held. A killed broker goes back to its
	// last save without saying so, and that may still have them.
	Removed []string `json:"removed,omitempty"`
	// Changed are those of Subscribed that a resumed session got, or got at another
	// QoS, and that the broker's last save may therefore lack.
	Changed []string `json:"changed,omitempty"`
	// Replayed are the sink filters whose retained values this session has had.
	Replayed []string `json:"replayed"`
	// Inherited says that the session was there before us, with filters unknown to us.
	Inherited bool `json:"inherited,omitempty"`
	// Generation grows whenever an inherited session's marks are interrupted. An
	// identifier that came back would vouch for what was queued in between.
	Generation uint32 `json:"generation,omitempty"`
}

// memory is what the storage connection knows of its session between runs, since
// MQTT has no way to ask a broker. Losing it loses no message: retained values
// are stored once more, and a removed filter stays subscribed.
type memory struct {
	remembered
	mon   *health.Monitor
	path  string
	saved []byte
	sinks []topic.Subscription
	// fresh are the sink filters that were new to the session when it subscribed.
	fresh *topic.Set

	resumed bool // the session is older than this connection
	// revivable are those of Removed that this connection has yet to remove again.
	revivable []string
}

func loadMemory(dir, clientID string, sinks []topic.Subscription, mon *health.Monitor) *memory {
	m := &memory{mon: mon, path: filepath.Join(dir, memoryFile), sinks: sinks}
	saved, err := os.ReadFile(m.path)
	if err == nil {
		err = json.Unmarshal(saved, &m.remembered)
	}
	if !errors.Is(err, fs.ErrNotExist) {
		m.check(err)
	}
	if m.saved = saved; err != nil || m.ClientID != clientID {
		m.remembered = remembered{Version: memoryVersion, ClientID: clientID}
	}
	m.findFresh()
	return m
}

func (m *memory) findFresh() {
	m.fresh = topic.NewSet(slices.DeleteFunc(slices.Clone(m.sinks), func(sink topic.Subscription) bool {
		return slices.Contains(m.Replayed, sink.Filter)
	}))
}

// connected reports whether the broker has forgotten a session of ours.
func (m *memory) connected(sessionPresent bool) (forgotten bool) {
	known := len(m.Subscribed) > 0
	if m.resumed = sessionPresent; m.resumed {
		m.Inherited = m.Inherited || !known
		m.revivable = slices.Clone(m.Removed)
		return false
	}
	m.Subscribed, m.Removed, m.Replayed, m.Inherited = nil, nil, nil, false
	m.QoS, m.Changed, m.revivable = nil, nil, nil
	m.findFresh()
	return known
}

// holdsOnly reports whether the session's filters are those of cover.
func (m *memory) holdsOnly(cover []topic.Subscription) bool {
	return len(m.Subscribed) == len(cover) &&
		!slices.ContainsFunc(cover, func(sub topic.Subscription) bool { return !slices.Contains(m.Subscribed, sub.Filter) })
}

// subscribing records filters before they are sent, so that no crash leaves one
// in the broker that we do not know of.
func (m *memory) subscribing(requests []request) {
	if m.QoS == nil {
		m.QoS = map[string]byte{}
	}
	for _, r := range requests {
		if qos, known := m.QoS[r.Filter]; r.remove || known && qos == r.QoS {
			continue
		}
		m.QoS[r.Filter] = r.QoS
		if !slices.Contains(m.Subscribed, r.Filter) {
			m.Subscribed, m.Removed = append(m.Subscribed, r.Filter), without(m.Removed, r.Filter)
		}
		if m.resumed && !slices.Contains(m.Changed, r.Filter) {
			m.Changed = append(m.Changed, r.Filter)
		}
	}
	m.save()
}

func (m *memory) unsubscribed(filter string) {
	m.Subscribed, m.revivable = without(m.Subscribed, filter), without(m.revivable, filter)
	m.Changed = without(m.Changed, filter)
	delete(m.QoS, filter)
	if !slices.Contains(m.Removed, filter) {
		m.Removed = append(m.Removed[max(0, len(m.Removed)+1-maxRemoved):], filter)
	}
}

// stopped ends a run whose last connection lasted so long.
func (m *memory) stopped(lasted time.Duration) {
	if lasted >= savedWithin {
		m.Changed = nil
		m.save()
	}
}

func without(filters []string, filter string) []string {
	return slices.DeleteFunc(filters, func(f string) bool { return f == filter })
}

// replayed records that the retained values of the active filters have arrived.
func (m *memory) replayed(active []topic.Subscription) {
	carried := topic.NewSet(active)
	m.Replayed = nil
	for _, sink := range m.sinks {
		if carried.Contains(sink.Filter) {
			m.Replayed = append(m.Replayed, sink.Filter)
		}
	}
	m.save()
}

func (m *memory) save() {
	content, _ := json.Marshal(m.remembered) // strings and numbers cannot fail
	if m.Version > memoryVersion || bytes.Equal(content, m.saved) {
		return
	}
	err := renameio.WriteFile(m.path, content, 0o600, renameio.WithTempDir(filepath.Dir(m.path)))
	if m.check(err); err == nil {
		m.saved = content
	}
}

func (m *memory) check(err error) {
	if err != nil {
		m.mon.RaiseFor("broker-memory", time.Hour, health.Problem{
			Code: "session-file", Message: memoryFile + " cannot be used, so retained values may be stored again: " + err.Error(),
			Remedy: "Check the free space and permissions of state-dir.", Notice: true,
		})
	}
}

// Abandon is for a daemon that has lost its sinks. Its clean session will replace
// any that an earlier run left, so Abandon says that, and no later run blames the broker.
func Abandon(dir, clientID string, mon *health.Monitor) {
	m := loadMemory(dir, clientID, nil, mon)
	if len(m.Subscribed) == 0 {
		return
	}
	for _, filter := range slices.Clone(m.Subscribed) {
		m.unsubscribed(filter)
	}
	m.save()
	mon.RaiseFor("broker-session", time.Hour, sessionAbandoned)
}
