package api

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/VictoriaMetrics/metrics"
	"github.com/valyala/fasthttp"

	"github.com/spillway-edge/spillway/ingest/health"
	"github.com/spillway-edge/spillway/ingest/live"
)

// streams are the open SSE connections, which fasthttp no longer knows of.
type streams struct {
	dropped *metrics.Counter
	stalled *metrics.Counter
	refused atomic.Uint64
	running sync.WaitGroup

	mu       sync.Mutex
	open     map[*stream]struct{}
	byFilter map[string]int
	closed   bool
}

func newStreams(mon *health.Monitor) *streams {
	all := &streams{
		dropped:  mon.Metrics.NewCounter("mqtt_sse_dropped"),
		stalled:  mon.Metrics.NewCounter("spillway_http_stalled_clients"),
		open:     map[*stream]struct{}{},
		byFilter: map[string]int{},
	}
	mon.Metrics.NewGauge("mqtt_sse_open_connections", func() float64 {
		all.mu.Lock()
		defer all.mu.Unlock()
		return float64(len(all.open))
	})
	return all
}

// refusal is why a stream cannot open.
type refusal struct {
	status int
	reason string
}

// add gives st its listener, unless a limit forbids it. The stream must then call remove.
func (all *streams) add(st *stream) *refusal {
	all.mu.Lock()
	defer all.mu.Unlock()
	cfg := &st.server.cfg
	switch {
	case all.closed:
		return &refusal{fasthttp.StatusServiceUnavailable, "the daemon is stopping"}
	case !st.server.policy.Load().users.stillAllow(st.user, st.filters):
		return &refusal{fasthttp.StatusServiceUnavailable, "the access rules have just changed"}
	case len(all.open) >= cfg.SSE.MaxConnections:
		return &refusal{fasthttp.StatusServiceUnavailable, fmt.Sprintf("%d streams are open, which is mqtt-sse.max-connections", len(all.open))}
	}
	for _, filter := range st.filters {
		if limit := cfg.SSE.MaxConnectionsPerTopic; limit > 0 && all.byFilter[filter] >= limit {
			return &refusal{fasthttp.StatusTooManyRequests, fmt.Sprintf("%s has %d streams, which is mqtt-sse.max-connections-per-topic", filter, limit)}
		}
	}
	var err error
	st.listener, err = cfg.Hub.Subscribe(live.Request{
		Subscriptions: st.subscriptions(), Capacity: cfg.SSE.QueueCapacity, Dropped: all.dropped,
		Replay: cfg.SSE.Replay, Resume: st.resume,
	})
	if err != nil {
		return &refusal{fasthttp.StatusServiceUnavailable, err.Error()}
	}
	for _, filter := range st.filters {
		all.byFilter[filter]++
	}
	all.open[st] = struct{}{}
	all.running.Add(1)
	return nil
}

func (all *streams) remove(st *stream) {
	st.listener.Close()
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, filter := range st.filters {
		if all.byFilter[filter]--; all.byFilter[filter] == 0 {
			delete(all.byFilter, filter)
		}
	}
	delete(all.open, st)
	all.running.Done()
}

// revoke stops the streams that now are not allowed.
func (all *streams) revoke(now *users) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for st := range all.open {
		if !now.stillAllow(st.user, st.filters) {
			st.stop()
		}
	}
}

// close stops all streams, waits for them, and refuses new ones.
func (all *streams) close() {
	all.mu.Lock()
	all.closed = true
	for st := range all.open {
		st.stop()
	}
	all.mu.Unlock()
	all.running.Wait()
}
