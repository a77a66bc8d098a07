package api

import (
	"bytes"
	"io"
	"runtime"
	runtimemetrics "runtime/metrics"
	"slices"
	"strings"

	"github.com/VictoriaMetrics/metrics"
)

// processMetrics are the few of the library's thirty that an operator needs.
var processMetrics = []string{
	"process_cpu_seconds_total", "process_resident_memory_bytes", "process_resident_memory_peak_bytes",
	"process_start_time_seconds", "process_open_fds", "process_max_fds",
}

func (s *Server) registerMetrics() {
	metrics.ExposeMetadata(true)
	set := s.mon.Metrics
	s.bulk.stalled = s.streams.stalled
	set.NewGauge("go_goroutines", func() float64 { return float64(runtime.NumGoroutine()) })
	set.NewGauge("go_gc_heap_live_bytes", func() float64 { return float64(readRuntime("/gc/heap/live:bytes")) })
	set.RegisterMetricsWriter(func(w io.Writer) {
		metrics.WriteCounterUint64(w, "go_gc_cycles_total", readRuntime("/gc/cycles/total:gc-cycles"))
		metrics.WriteCounterUint64(w, "spillway_http_connections_refused",
			uint64(s.http.GetRejectedConnectionsCount())+s.streams.refused.Load())
		writeProcessMetrics(w)
	})
}

// readRuntime does not stop the program, as runtime.ReadMemStats would.
func readRuntime(name string) uint64 {
	sample := []runtimemetrics.Sample{{Name: name}}
	runtimemetrics.Read(sample)
	return sample[0].Value.Uint64()
}

func writeProcessMetrics(w io.Writer) {
	var all bytes.Buffer
	metrics.WriteProcMetrics(&all)
	metrics.WriteFDMetrics(&all)
	for line := range strings.Lines(all.String()) {
		if slices.ContainsFunc(strings.Fields(line), func(word string) bool { return slices.Contains(processMetrics, word) }) {
			_, _ = io.WriteString(w, line)
		}
	}
}

func (s *Server) getMetrics(r request) {
	s.cfg.Hub.Stats() // counts what stuck clients have lost since they last read
	r.SetContentType("text/plain; version=0.0.4; charset=utf-8")
	s.mon.Metrics.WritePrometheus(r)
}
