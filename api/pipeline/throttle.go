package pipeline

import (
	"time"

	"golang.org/x/time/rate"

	"github.com/spillway-edge/spillway/ingest"
)

// throttle is a token bucket that holds one second's events, so a burst after a
// quiet spell passes and a steady flood comes out evenly spaced.
type throttle struct {
	bucket   *rate.Limiter
	counters *Counters
}

func newThrottle(perSecond int, counters *Counters) *throttle {
	return &throttle{rate.NewLimiter(rate.Limit(perSecond), perSecond), counters}
}

func (t *throttle) apply(_ *ingest.Message, now time.Time) bool {
	allowed := t.bucket.AllowN(now, 1)
	if !allowed {
		t.counters.throttled.Inc()
	}
	return allowed
}
