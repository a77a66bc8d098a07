// Package sink moves the backlog into MongoDB.
//
// Its invariants:
//   - A message leaves the backlog only once every collection that it belongs in
//     has confirmed it, or it is a dead letter, in MongoDB or fsynced on disk.
//   - Writing a message again is harmless, so any failure is answered by giving the
//     whole lease back and trying later. No lease is held while waiting.
//   - Only a fault in a message's own content makes it a dead letter.
//   - Electing a single writer saves work. Correctness comes from the ids alone.
package sink

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spillway-edge/spillway/ingest"
	"github.com/spillway-edge/spillway/ingest/health"
	"github.com/spillway-edge/spillway/ingest/sink/mongodb"
)

const (
	// maxLeaseBytes bounds a batch, and with it the writer's memory: the batch is
	// held once as BSON and once more on its way to the socket.
	maxLeaseBytes = 1536 << 10
	maxRetryDelay = 30 * time.Second
)

// Backlog is the buffer as the writer sees it. One goroutine calls Wait, Lease and Settle.
type Backlog interface {
	// Wait returns once n messages wait, or some do and intake is short of room.
	Wait(ctx context.Context, n int) error
	// Lease lends the oldest messages, and never blocks.
	Lease(maxMessages, maxBytes int) ingest.Lease
	// Settle ends the lease: its first n messages are done with, and the rest wait again.
	Settle(n int)
	// Fill is the used share of the backlog's ceiling.
	Fill() float64
	Len() int
}

// Writer stores messages in the collections of the sinks.
type Writer struct {
	config   Config
	backlog  Backlog
	mon      *health.Monitor
	link     *mongodb.Link
	routes   *routes
	election *election // nil unless single-writer
	file     *letterFile
	counters counters
	// replaying keeps two replays of one letter from both finding it missing in a time series.
	replaying sync.Mutex
	// busySince is set while the loop leases or settles, which nothing outside this machine can hold up.
	busySince atomic.Pointer[time.Time]

	// The rest belongs to the loop.
	nextBatch time.Time
	// unsure is how many messages at the head were in a write that failed.
	unsure int
	// quiet says that no abandoned write can still be running on the server.
	quiet    bool
	follower follower
}

// New returns a writer for at least one sink. It does not use the network.
func New(config Config, backlog Backlog, mon *health.Monitor) (*Writer, error) {
	if len(config.Sinks) == 0 {
		return nil, errors.New("the MongoDB writer needs a sink")
	}
	link, err := mongodb.NewLink(string(config.Client.ConnectionString), mon)
	if err != nil {
		return nil, fmt.Errorf("mclient.connection-string: %w", err)
	}
	w := &Writer{config: config, backlog: backlog, mon: mon, link: link, routes: newRoutes(&config), file: newLetterFile(&config, mon)}
	if config.SingleWriter.Enabled {
		w.election = newElection(config.SingleWriter, config.Gateway, link, mon)
	}
	w.registerMetrics()
	return w, nil
}

// Run writes until ctx ends. It then drains the backlog for up to
// shutdown-timeout-ms, hands over the leader's lease and returns.
func (w *Writer) Run(ctx context.Context) {
	// Helpers stop in reverse order, because each needs those before it.
	defer background(ctx, w.link.Run)()
	defer background(ctx, w.tend)()
	if w.election != nil {
		defer background(ctx, w.election.run)()
	}

	draining, done := outlast(ctx, w.config.Drain.ShutdownTimeout.Duration())
	defer done()
	w.loop(ctx, draining, false)
	w.loop(draining, draining, true)
}

// loop writes batches until wait ends, or when stopping until none is left. A
// write in flight is abandoned only when work ends.
func (w *Writer) loop(wait, work context.Context, stopping bool) {
	firstDelay := w.config.Drain.RetryDelay.Duration()
	delay := firstDelay
	for !stopping || w.backlog.Len() > 0 {
		if w.backlog.Len() == 0 || !w.link.Connected() {
			w.mon.Clear(writeSubject) // it is over, or the link has the better explanation
		}
		if w.backlog.Wait(wait, 1) != nil || w.link.Await(wait) != nil {
			return
		}
		returns := w.link.Returns()
		err := w.step(wait, work, stopping)
		if err == nil {
			w.mon.Clear(writeSubject)
			delay = firstDelay
			continue
		}
		if work.Err() != nil {
			return
		}
		w.reportFailure(err)
		select {
		case <-time.After(delay):
			delay = min(2*delay, maxRetryDelay)
		case <-returns:
		case <-wait.Done():
		}
	}
}

// step deals with one batch, once it is due.
func (w *Writer) step(wait, work context.Context, stopping bool) error {
	if w.Role() == roleFollower {
		return w.follow(wait, work, stopping)
	}
	if !stopping {
		w.awaitBatch(wait, w.nextBatch)
	}
	started, waiting := time.Now(), w.backlog.Len()
	lease := w.lease(w.config.Drain.BatchSize)
	if w.nextBatch = started.Add(w.config.Drain.FlushInterval.Duration()); len(lease.Messages) < waiting {
		w.nextBatch = started // this batch is full, so the next need not wait
	}
	if err := w.write(work, lease.Messages, lease.Recovered); err != nil {
		w.settle(0)
		return err
	}
	w.settle(len(lease.Messages))
	return nil
}

// awaitBatch returns when a full batch waits, or at the deadline.
func (w *Writer) awaitBatch(ctx context.Context, deadline time.Time) {
	if time.Now().Before(deadline) {
		ctx, cancel := context.WithDeadline(ctx, deadline)
		defer cancel()
		_ = w.backlog.Wait(ctx, w.config.Drain.BatchSize) // either outcome starts the batch
	}
}

// write stores messages from the head of the backlog, and keeps track of which
// of them may be stored already.
func (w *Writer) write(ctx context.Context, messages []ingest.Message, recovered bool) error {
	defer w.noticeIfSlow()()
	kind := firstAttempt
	if recovered || w.unsure > 0 {
		kind = repeated
	}
	if kind == repeated && !w.quiet {
		if err := w.awaitAbandonedWrites(ctx); err != nil {
			return err
		}
		w.quiet = true
		for _, c := range w.routes.collections {
			c.wary.Store(waryBatches)
		}
	}
	err := w.store(ctx, messages, kind)
	if err != nil {
		w.unsure, w.quiet = max(w.unsure, len(messages)), false
	}
	return err
}

func (w *Writer) lease(maxMessages int) ingest.Lease {
	defer w.busy()()
	return w.backlog.Lease(maxMessages, maxLeaseBytes)
}

func (w *Writer) settle(n int) {
	defer w.busy()()
	w.backlog.Settle(n)
	w.unsure = max(0, w.unsure-n)
}

// busy sets busySince until done is called.
func (w *Writer) busy() (done func()) {
	w.busySince.Store(new(time.Now()))
	return func() { w.busySince.Store(nil) }
}

// Beat returns when the writer last moved or knowingly waited. MongoDB's health has no part in it.
func (w *Writer) Beat() time.Time {
	if since := w.busySince.Load(); since != nil {
		return *since
	}
	return time.Now()
}

// background starts run with a context that outlives ctx. Calling stop ends that context and waits.
func background(ctx context.Context, run func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var wg sync.WaitGroup
	wg.Go(func() { run(ctx) })
	return func() {
		cancel()
		wg.Wait()
	}
}

// outlast returns a context that ends d after ctx does. Call done once ctx has ended.
func outlast(ctx context.Context, d time.Duration) (_ context.Context, done func()) {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	return longer, background(ctx, func(needed context.Context) {
		<-ctx.Done()
		sleep(needed, d)
		cancel()
	})
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
