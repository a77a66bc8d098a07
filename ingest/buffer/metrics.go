package buffer

import (
	"math"
	"time"

	"github.com/VictoriaMetrics/metrics"
)

type counters struct {
	accepted, dropped, damagedBytes, lost, diskErrors *metrics.Counter
	syncs                                             *metrics.PrometheusHistogram
	unclean                                           *metrics.Gauge
}

func newCounters(set *metrics.Set) counters {
	return counters{
		accepted:     set.NewCounter("mqtt_buffer_accepted"),
		dropped:      set.NewCounter("mqtt_buffer_dropped"),
		damagedBytes: set.NewCounter("spillway_wal_damaged_bytes"),
		lost:         set.NewCounter("spillway_wal_lost_messages"),
		diskErrors:   set.NewCounter("spillway_wal_disk_errors"),
		syncs:        set.NewPrometheusHistogramExt("spillway_wal_fsync_seconds", []float64{0.001, 0.005, 0.02, 0.1, 0.5, 2}),
		unclean:      set.NewGauge("spillway_last_stop_unclean", nil),
	}
}

func (c *counters) noteSync(took time.Duration) { c.syncs.Update(took.Seconds()) }

func (b *Buffer) registerGauges() {
	for name, value := range map[string]func(Status) float64{
		"mqtt_buffer_size":                   func(s Status) float64 { return float64(s.Size) },
		"mqtt_buffer_capacity":               func(s Status) float64 { return float64(s.Capacity) },
		"mqtt_buffer_bytes":                  func(s Status) float64 { return float64(s.Bytes) },
		"mqtt_buffer_max_bytes":              func(s Status) float64 { return float64(s.MaxBytes) },
		"spillway_buffer_fill_ratio":         func(s Status) float64 { return s.Fill },
		"spillway_buffer_oldest_age_seconds": func(s Status) float64 { return s.OldestAgeSeconds },
		"spillway_wal_messages":              func(s Status) float64 { return float64(s.LogMessages) },
		"spillway_wal_bytes":                 func(s Status) float64 { return float64(s.LogBytes) },
		"spillway_wal_max_bytes":             func(s Status) float64 { return float64(s.LogMaxBytes) },
		"spillway_buffer_seconds_until_full": func(s Status) float64 {
			if s.SecondsUntilFull == nil {
				return math.Inf(1)
			}
			return *s.SecondsUntilFull
		},
	} {
		b.mon.Metrics.NewGauge(name, func() float64 { return value(b.Status()) })
	}
}
