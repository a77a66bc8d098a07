package broker

import "time"

const (
	// wideWindow is a window that one gatherPause cannot exhaust.
	wideWindow = 400
	// hurryFor is how long pauses stay off after one seemed to exhaust the window.
	hurryFor = 200 * time.Millisecond
)

// pacer decides whether the reader may pause to gather larger groups. A pause
// saves CPU, but throttles a broker that has run out of window. No broker tells
// its window, so the largest group so far stands in for it.
type pacer struct {
	window     int
	hurryUntil time.Time
}

// mayPause takes the number of acknowledgements that the latest group needs.
func (p *pacer) mayPause(replies int, now time.Time) bool {
	p.window = max(p.window, replies)
	if p.window >= wideWindow {
		return true
	}
	if replies > 0 && replies >= p.window/2 && now.After(p.hurryUntil) {
		p.hurryUntil = now.Add(hurryFor)
	}
	return now.After(p.hurryUntil)
}
