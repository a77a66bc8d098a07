package api

import (
	"errors"
	"os"
	"sync"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/spillway-edge/spillway/ingest"
	"github.com/spillway-edge/spillway/ingest/live"
)

// stream is one SSE client. One goroutine writes to it, and another only reads,
// to learn at once when the client has left.
type stream struct {
	wish
	wire
	server   *Server
	user     *account
	listener *live.Listener
	at       live.Position
	shaper   shaper
}

// takes lends the slices that events are taken into, so that an idle stream has none.
var takes = sync.Pool{New: func() any { return new([]*live.Event) }}

// start leaves the stream running, or sends a refusal.
func (st *stream) start(response *fasthttp.Response) {
	response.SetConnectionClose()
	if refused := st.server.streams.add(st); refused != nil {
		st.server.streams.refused.Add(1)
		setError(response, refused.status, refused.reason)
		response.Header.Set(fasthttp.HeaderRetryAfter, "5")
		st.write([]byte(response.String()))
		_ = st.conn.Close()
		return
	}
	if st.chunked {
		response.Header.SetContentLength(-1)
	}
	st.limitUnsent()
	go st.watch(response.Header.Header())
}

// stop makes the stream end soon. Any goroutine may call it.
func (st *stream) stop() { _ = socket(st.conn).SetReadDeadline(time.Unix(1, 0)) }

// watch owns the stream from start to end.
func (st *stream) watch(header []byte) {
	defer st.server.streams.remove(st)
	stopped, sent := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(sent)
		defer st.stop()
		defer func() {
			if cause := recover(); cause != nil {
				st.server.logPanic(cause)
			}
		}()
		st.write(header)
		st.send(stopped)
	}()

	// A client has nothing more to say, but a stray line end does no harm.
	var stray [16]byte
	for range 16 {
		if _, err := st.conn.Read(stray[:]); err != nil {
			break
		}
	}
	close(stopped)
	cutOff := time.AfterFunc(closeTimeout, func() { abort(st.conn) })
	defer cutOff.Stop()
	<-sent
	if errors.Is(st.err, os.ErrDeadlineExceeded) {
		st.server.streams.stalled.Inc()
		abort(st.conn)
	}
	_ = st.conn.Close()
}

// send writes events until stopped or a write fails.
func (st *stream) send(stopped <-chan struct{}) {
	defer st.shaper.close()
	var keepAlive <-chan time.Time
	if every := st.server.cfg.SSE.KeepAlive.Duration(); every > 0 {
		ticker := time.NewTicker(every)
		defer ticker.Stop()
		keepAlive = ticker.C
	}
	st.at = st.listener.Start()
	opening := append(st.buffer(), "retry: 1000\n"...)
	if st.resume == nil { // so that it can resume even if it never gets an event
		opening = appendID(opening, st.at)
	}
	st.gather(append(opening, '\n'))

	for st.err == nil {
		select {
		case <-stopped:
			st.flush()
			st.end()
			return
		case <-st.listener.Ready():
			st.sendEvents()
		case <-st.shaper.due():
			st.sendResults(st.shaper.flush(time.Now()), false)
		case <-keepAlive:
			st.gather(append(st.buffer(), keepAliveFrame...))
		}
		st.flush()
	}
}

func (st *stream) sendEvents() {
	events := takes.Get().(*[]*live.Event)
	*events = st.listener.Take((*events)[:0])
	if set := st.server.policy.Load().pipelines; st.pipelines && set != st.shaper.set {
		st.sendResults(st.shaper.use(set, st.filters), false)
	}
	for _, e := range *events {
		var moved bool
		st.at, moved = st.at.After(e)
		replay := e.Kind == live.Replay
		if e.Kind != live.Message && !replay {
			buffer := st.buffer()
			if moved {
				buffer = appendID(buffer, st.at)
			}
			st.gather(appendNotice(buffer, e))
		} else if results, shaped := st.shaper.shape(&e.Message, replay); shaped {
			st.sendResults(results, replay)
		} else {
			st.sendMessage(&e.Message, replay, e)
		}
	}
	clear(*events)
	takes.Put(events)
}

func (st *stream) sendResults(results []ingest.Message, replay bool) {
	for i := range results {
		st.sendMessage(&results[i], replay, nil)
	}
	clear(results)
}

// sendMessage gathers the event of m. If m is an event's message unchanged, that
// is source, which may have it encoded already.
func (st *stream) sendMessage(m *ingest.Message, replay bool, source *live.Event) {
	f := bareForm
	if st.envelope && replay {
		f = replayForm
	} else if st.envelope {
		f = envelopeForm
	}
	encode := func(dst []byte) []byte { return appendMessage(dst, m, f) }
	buffer := appendID(st.buffer(), st.at)
	switch {
	case isBulky(m):
		st.gather(buffer)
		held := st.server.bulk.hold(st.conn, keyOf(m, f), func() []byte { return encode(nil) })
		defer held.Close()
		st.stream(held.body.data)
	case source == nil || replay:
		st.gather(encode(buffer))
	default:
		st.gather(source.AppendEncoded(buffer, int(f), encode))
	}
}
