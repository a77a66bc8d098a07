package broker

import (
	"errors"
	"time"
)

// errStranded ends a healthy connection. Once 1000 packets wait for a client,
// Mosquitto discards the next ones. Those at QoS 1 and 2 keep their places in the
// window, and are sent again only after a reconnect. It tells the client nothing, so
// there are two signs: a ping that is never answered, and that of a floodWatch.
var errStranded = errors.New("the broker may have discarded packets while they queued up")

const (
	// probeEvery messages at QoS 0, a ping measures how many packets queue up for us.
	// Only those can fill the queue, since the window holds the others below its limit.
	probeEvery = 100
	// longQueue is so many packets ahead of a ping's answer that some may have been discarded.
	longQueue = 800
	// floodPatience is how long QoS 1 and 2 have after that to show that none was.
	floodPatience = 2 * time.Second
	// lullPatience is how long mere silence of theirs waits for QoS 0 to pause too,
	// since a reconnect costs a moment of that, and may be needless.
	lullPatience = 30 * time.Second
	// rescueEvery spaces the reconnects.
	rescueEvery = time.Minute
)

// floodWatch notices that a flood at QoS 0 may have pushed other messages out of the
// broker's queue. Mosquitto counts its packet ids up, so the doubt ends if the next
// id follows the last.
type floodWatch struct {
	unprobed int    // messages at QoS 0 since the last probe
	probe    uint32 // the ping that is measuring, or 0
	ahead    int    // messages since it was sent
	lastID   uint16 // 0 until there is one
	skipped  bool   // some id did not follow the one before, since the queue was last short
	doubt    bool
}

// message takes note of a PUBLISH.
func (w *floodWatch) message(qos byte, id uint16) {
	if w.probe != 0 {
		w.ahead++
		w.doubt = w.doubt || w.flooded()
	}
	if qos == 0 {
		w.unprobed++
		return
	}
	w.skipped = w.skipped || w.lastID == 0 || id != max(w.lastID+1, 1)
	w.lastID = id
	w.doubt = w.doubt && (w.skipped || w.flooded())
}

// flooded reports whether a long queue is still arriving.
func (w *floodWatch) flooded() bool { return w.probe != 0 && w.ahead >= longQueue }

func (w *floodWatch) wantsProbe() bool { return w.probe == 0 && w.unprobed >= probeEvery }

func (w *floodWatch) probing(ping uint32) {
	w.probe, w.ahead, w.unprobed = ping, 0, 0
	w.skipped = w.skipped && w.doubt
}

func (w *floodWatch) answered(pongs uint32) {
	if pongs >= w.probe {
		w.probe = 0
	}
}

// watchFlood follows a group of packets. It keeps s.rescue set while there is a doubt,
// and probes when that is due.
func (s *session) watchFlood(stalled bool) error {
	if s.flood.doubt && s.usesIDs {
		s.planRescue(stalled)
	} else {
		s.rescue = nil
	}
	if !s.flood.wantsProbe() {
		return nil
	}
	ping, err := s.ping()
	s.flood.probing(ping)
	return err
}

// planRescue has s.rescue fire floodPatience after the flood. Without a skipped id,
// each later group puts that off, for up to lullPatience.
func (s *session) planRescue(stalled bool) {
	flooding := s.rescue == nil || stalled || s.flood.flooded()
	if flooding {
		s.floodedAt = time.Now()
	}
	if awaitsLull := !s.flood.skipped && time.Since(s.floodedAt) < lullPatience; flooding || awaitsLull {
		s.rescue = time.After(max(floodPatience, rescueEvery-time.Since(s.rescued)))
	}
}
