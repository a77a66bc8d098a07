package broker

import "testing"

func TestOnlyALongQueueThatNoIDExplainsLeavesADoubt(t *testing.T) {
	for name, c := range map[string]struct {
		queued        int
		within, after []uint16 // ids in the queue, and behind it
		doubt         bool
	}{
		"a short queue":             {queued: longQueue - 1},
		"a short queue and a gap":   {queued: longQueue - 1, after: []uint16{9}},
		"the next id":               {queued: longQueue, after: []uint16{1}},
		"the next ids":              {queued: longQueue, within: []uint16{1, 2}, after: []uint16{3}},
		"silence":                   {queued: longQueue, doubt: true},
		"silence behind the queue":  {queued: longQueue, within: []uint16{1, 2}, doubt: true},
		"a gap, and then the next":  {queued: longQueue, after: []uint16{5, 6}, doubt: true},
		"a gap in the queue itself": {queued: longQueue, within: []uint16{1, 5}, after: []uint16{6}, doubt: true},
	} {
		var w floodWatch
		w.message(1, 65535)
		for !w.wantsProbe() {
			w.message(0, 0)
		}
		w.probing(7)
		for range c.queued {
			w.message(0, 0)
		}
		for _, id := range c.within {
			w.message(1, id)
		}
		w.answered(7)
		for _, id := range c.after {
			w.message(1, id)
		}
		if w.doubt != c.doubt {
			t.Errorf("%s: doubt is %t", name, w.doubt)
		}
	}
}

func TestAFloodAtQoS0AloneCausesNoReconnect(t *testing.T) {
	s := session{Client: &Client{}, flood: floodWatch{doubt: true}}
	for _, s.usesIDs = range []bool{false, true} {
		if err := s.watchFlood(false); err != nil || (s.rescue != nil) != s.usesIDs {
			t.Errorf("with other messages (%t), a reconnect is planned: %t (%v)", s.usesIDs, s.rescue != nil, err)
		}
	}
}
