package live

import (
	"sync"
	"time"
)

// pace is the least time between two wake-ups of a listener. Waking it, and the
// write that follows, cost as much as dozens of events.
const pace = 13 * time.Millisecond

// pacer wakes a listener at once after a quiet spell, and otherwise together with
// the others when the pace allows, or sooner if a burst could overflow a queue.
type pacer struct {
	fresh    []*Listener // got an event since the last release
	held     []*Listener // wait for the timer
	timer    *time.Timer
	deadline uint64 // the sequence number at which held are woken regardless
	lock     sync.Locker
}

func (p *pacer) init(lock sync.Locker) { p.lock = lock }

// enqueue notes that l has something to read.
func (p *pacer) enqueue(l *Listener, seq uint64) {
	if l.enqueued {
		return
	}
	l.enqueued = true
	if deadline := seq + uint64(min(l.capacity/4, 1024)); len(p.fresh)+len(p.held) == 0 || deadline < p.deadline {
		p.deadline = deadline
	}
	p.fresh = append(p.fresh, l)
}

// release wakes the listeners whose turn it is.
func (p *pacer) release(now time.Time, seq uint64) {
	for _, l := range p.fresh {
		wait := pace - now.Sub(l.wokenAt)
		if wait <= 0 {
			p.wake(l, now)
			continue
		}
		if p.held = append(p.held, l); len(p.held) == 1 {
			p.arm(wait)
		}
	}
	clear(p.fresh)
	p.fresh = p.fresh[:0]
	if seq >= p.deadline {
		p.wakeHeld(now)
	}
}

func (p *pacer) arm(wait time.Duration) {
	if p.timer != nil {
		p.timer.Reset(wait)
		return
	}
	p.timer = time.AfterFunc(wait, func() {
		p.lock.Lock()
		defer p.lock.Unlock()
		p.wakeHeld(time.Now())
	})
}

func (p *pacer) wakeHeld(now time.Time) {
	for _, l := range p.held {
		p.wake(l, now)
	}
	clear(p.held)
	p.held = p.held[:0]
}

func (*pacer) wake(l *Listener, now time.Time) {
	l.enqueued, l.wokenAt = false, now
	l.wake()
}
