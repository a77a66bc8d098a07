// Package api serves the last values, the live streams, status and metrics over
// HTTP and HTTPS.
//
// Invariants:
//   - Access fails closed. A route states who may use it, and a filter that the ACL
//     does not contain is refused before the hub hears of it.
//   - No client can make the daemon wait, or hold memory that is not counted against
//     a limit. Input past a limit is refused at once.
//   - Topics and payloads are data: nothing in them can end a field, an event or a
//     JSON string. Credentials are never logged or echoed.
package api

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/VictoriaMetrics/metrics"
	"github.com/valyala/fasthttp"
	"go.uber.org/zap"

	"github.com/spillway-edge/spillway/api/pipeline"
	"github.com/spillway-edge/spillway/ingest/health"
	"github.com/spillway-edge/spillway/ingest/live"
)

const (
	// maxConnections bounds, for each listener, the connections that are not streams.
	maxConnections = 4096
	// maxHeaderBytes includes the request line.
	maxHeaderBytes = 16 << 10
	// maxBodyBytes is small because no route reads a body.
	maxBodyBytes = 4 << 10

	// ioTimeout is for sending a request, taking its answer, and the pause until the
	// next. It is one value because moving a deadline earlier wakes another thread.
	ioTimeout = 30 * time.Second
	// closeTimeout is how long a response may go on once the daemon or its stream stops.
	closeTimeout = time.Second
)

// Daemon is what the API tells about the rest of the program.
type Daemon interface {
	StatusJSON() []byte
	Ready() bool
	// TopicFilters is the number of filters subscribed at the broker.
	TopicFilters() int
	MessagesReceived() uint64
}

// Config is all that a Server needs.
type Config struct {
	Options
	Hub     *live.Hub
	Daemon  Daemon
	Version string
	// DeadLetters is nil without sinks.
	DeadLetters DeadLetters
}

// Server is the HTTP side of the daemon.
type Server struct {
	cfg       Config
	mon       *health.Monitor
	http      *fasthttp.Server
	listeners []listener
	routes    []route
	policy    atomic.Pointer[policy]
	reloading sync.Mutex

	signIn    *signIn
	streams   *streams
	bulk      bulk
	wildcard  sync.Mutex // one wildcard read is built at a time
	letters   sync.Mutex // one dead letter, of up to 16 MB, is read at a time
	pipelines *pipeline.Counters
	panics    *metrics.Counter
}

// policy is the settings that Reload replaces. It never changes.
type policy struct {
	users       *users
	pipelines   *pipeline.Set
	stages      []pipeline.Options // what pipelines was compiled from
	certificate *tls.Certificate   // nil without HTTPS
}

// New returns a server for options that the configuration reader has accepted.
func New(cfg Config, mon *health.Monitor) (*Server, error) {
	s := &Server{
		cfg:       cfg,
		mon:       mon,
		signIn:    newSignIn(mon),
		streams:   newStreams(mon),
		pipelines: pipeline.NewCounters(mon),
		panics:    mon.Metrics.NewCounter("spillway_http_panics"),
	}
	s.routes = s.routeTable()
	s.http = &fasthttp.Server{
		Handler:                      s.handle,
		ErrorHandler:                 refuseUnreadable,
		Logger:                       log.New(io.Discard, "", 0), // its lines quote bad headers, credentials included
		Concurrency:                  maxConnections,
		ReadBufferSize:               maxHeaderBytes,
		MaxRequestBodySize:           maxBodyBytes,
		ReadTimeout:                  ioTimeout,
		WriteTimeout:                 ioTimeout,
		MaxIdleWorkerDuration:        time.Minute,
		DisablePreParseMultipartForm: true,
		LazyRequestTime:              true,
		NoDefaultServerHeader:        true,
		NoDefaultContentType:         true,
		KeepHijackedConns:            true, // so that a stream does not hold its request's buffers
	}
	s.registerMetrics()
	s.policy.Store(&policy{users: &users{}})
	if err := s.Reload(cfg.Options); err != nil {
		return nil, err
	}
	return s, nil
}

// Reload applies the users, the ACL, the pipelines and the certificate of o, or
// on an error none of them. It closes the streams that are no longer allowed.
func (s *Server) Reload(o Options) error {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	old := s.policy.Load()
	next := *old
	next.users = newUsers(&o, old.users)

	var err error
	if old.pipelines == nil || !reflect.DeepEqual(old.stages, o.SSE.Pipeline) { // else open windows are kept
		next.stages = o.SSE.Pipeline
		if next.pipelines, err = pipeline.Compile(next.stages, s.pipelines); err != nil {
			return err
		}
	}
	if s.cfg.HTTPS != nil && o.HTTPS != nil {
		if next.certificate, err = o.HTTPS.certificate(); err != nil {
			return err
		}
	}
	s.policy.Store(&next)
	s.streams.revoke(next.users)
	return nil
}

// Run serves on what Listen opened until ctx ends, and then closes every stream.
func (s *Server) Run(ctx context.Context) {
	var serving sync.WaitGroup
	for _, l := range s.listeners {
		serving.Go(func() { s.serve(ctx, l) })
	}
	<-ctx.Done()
	s.closeListeners()
	serving.Wait()

	serving.Go(s.streams.close)
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
	defer cancel()
	_ = s.http.ShutdownWithContext(grace) // a client that dawdles must not hold up the stop
	serving.Wait()
}

// logPanic reports what a handler or a stream panicked with.
func (s *Server) logPanic(cause any) {
	s.panics.Inc()
	s.mon.Log.Error("an HTTP handler panicked", zap.Any("cause", cause), zap.Stack("stack"))
}
