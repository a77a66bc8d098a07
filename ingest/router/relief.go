package router

import (
	"sync/atomic"
	"time"
)

// settleTicks is how many ticks in a row must agree before relief starts or ends.
const settleTicks = 2

// relief keeps dashboards fresh under backpressure, by having the live connection
// carry the sinks' topics until the storage connection has caught up.
//
// No broker tells how much it has queued. But the live connection gets each
// message as it is published, so the storage connection has caught up when it no
// longer waits for room and delivers no faster than the live one.
type relief struct {
	// stalled says that the buffer takes next to nothing.
	stalled atomic.Bool
	// on says that the live connection is asked for the sinks' topics, and
	// liveFeeds that it has them.
	on, liveFeeds atomic.Bool
	// onStorage and onLive count the sinks' messages since the last tick.
	onStorage, onLive atomic.Int64

	waited time.Duration
	agreed int
	// idle says that nothing can change until another batch comes.
	idle bool
}

// tick takes the buffer's total wait and the time since the last tick. It reports
// whether relief started or ended.
func (f *relief) tick(waited, elapsed time.Duration, storageUp bool) (switched bool) {
	wait := waited - f.waited
	f.waited = waited
	storage, live := f.onStorage.Swap(0), f.onLive.Swap(0)
	stalled := wait > elapsed*9/10

	due := stalled
	if f.on.Load() {
		// Without the live connection there is nothing to compare with, or to lose.
		level := !f.liveFeeds.Load() || max(storage-live, live-storage) <= live/20
		due = storageUp && wait < elapsed/10 && level
	}
	if f.agreed++; !due {
		f.agreed = 0
	}
	if switched = f.agreed >= settleTicks; switched {
		f.agreed = 0
		f.on.Store(!f.on.Load())
	}
	f.idle = storage == 0 && wait == 0 && !f.on.Load()
	f.stalled.Store(stalled && f.on.Load())
	return switched
}
