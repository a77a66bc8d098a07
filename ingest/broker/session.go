package broker

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spillway-edge/spillway/ingest"
)

const (
	// goodbyePatience bounds the wait for the broker to close after DISCONNECT.
	goodbyePatience = 2 * time.Second
	// defaultPingEvery still finds a dead link when keep-alive is off.
	defaultPingEvery = 30 * time.Second
	// longStall is a stop in reading that may have overflowed the broker's queue.
	longStall = 250 * time.Millisecond
	// slowCommit is one that costs more than waiting for a fuller group does.
	slowCommit = time.Millisecond
)

// session is the life of one connection. Three goroutines share it: read frames
// packets, ping keeps the connection alive, and serve does everything else.
type session struct {
	*Client
	link  *link
	inbox *inbox

	pings   atomic.Uint32
	stalled atomic.Bool // reading stopped for longStall since the last audit

	// These belong to serve.
	pongs        uint32
	answered     bool // at some time since the last audit, no ping was open
	surplusNamed time.Time
	pacer        pacer
	flood        floodWatch
	floodedAt    time.Time
	rescue       <-chan time.Time // nil unless flood has a doubt
	expected     int              // packets in the inbox once the broker has refilled its window
	replies      []reply
	out          []byte
	receipts     receipts
	draft        idSet
	unreleased   []ingest.Exchange
}

// run returns why the connection ended. It says goodbye if ctx ended it.
func (s *session) run(ctx context.Context) error {
	pingEvery := s.pingInterval()
	s.link.socket.patience.Store(int64(2 * pingEvery))
	s.link.socket.drained = s.inbox.announce
	if s.storage != nil && s.storage.Durable && !s.options.CleanSession {
		s.receipts.limit = s.link.welcome.receiveMaximum
	}

	alive, die := context.WithCancelCause(context.WithoutCancel(ctx))
	working, stop := context.WithCancel(alive)
	defer context.AfterFunc(ctx, stop)()
	var goroutines sync.WaitGroup
	goroutines.Go(func() { die(s.read(alive)) })
	goroutines.Go(func() {
		if err := s.keepAlive(working, pingEvery); err != nil {
			die(err)
		}
	})

	err := s.serve(working, 2*pingEvery)
	stop()
	if alive.Err() == nil && (ctx.Err() != nil || errors.Is(err, errStranded)) {
		s.goodbye(alive, working)
	} else if errors.Is(err, context.Canceled) {
		err = context.Cause(alive)
	}
	die(nil)
	s.link.close()
	goroutines.Wait()
	if reason := s.salvage(working); reason != nil {
		return reason
	}
	return err
}

func (s *session) pingInterval() time.Duration {
	keepAlive := s.options.KeepAlive.Duration()
	if theirs := s.link.welcome.keepAlive; theirs != nil {
		keepAlive = time.Duration(*theirs) * time.Second
	}
	if keepAlive == 0 {
		return defaultPingEvery
	}
	return min(keepAlive/2, defaultPingEvery)
}

// read fills the inbox, and stops reading while it is full.
func (s *session) read(ctx context.Context) error {
	for {
		p, err := s.link.packets.next()
		if err != nil {
			return err
		}
		if !s.inbox.put(p) {
			continue
		}
		signal(s.inbox.ready)
		since := time.Now()
		for s.inbox.full() {
			select {
			case <-s.inbox.room:
			case <-ctx.Done():
				return nil
			}
		}
		if time.Since(since) >= longStall {
			s.stalled.Store(true)
			if _, err := s.ping(); err != nil {
				return err
			}
		}
	}
}

func (s *session) keepAlive(ctx context.Context, every time.Duration) error {
	tick := time.NewTicker(every)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-tick.C:
			if _, err := s.ping(); err != nil {
				return err
			}
		}
	}
}

// ping returns the number of the ping that it sent.
func (s *session) ping() (uint32, error) { return s.pings.Add(1), s.link.write(pingPacket) }

func (s *session) serve(ctx context.Context, auditEvery time.Duration) error {
	if err := s.resume(ctx); err != nil {
		return err
	}
	audit := time.NewTicker(auditEvery)
	defer audit.Stop()
	for {
		if err := s.subscriptions.advance(s); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-s.subscriptions.changed:
		case <-s.inbox.ready:
			start := time.Now()
			s.expected = 0
			if err := s.handle(ctx, s.inbox.take()); err != nil {
				return err
			}
			took := time.Since(start)
			if took >= longStall {
				s.stalled.Store(true)
			} else if took >= slowCommit {
				s.awaitRefill(took / 2)
			}
			if err := s.watchFlood(took >= longStall); err != nil {
				return err
			}
		case <-s.rescue:
			s.rescued = time.Now()
			return errStranded
		case <-audit.C:
			if !s.stalled.Swap(false) && !s.answered {
				return errStranded
			}
			s.answered = false
			audit.Reset(auditEvery)
			s.subscriptions.retryRefused()
		}
	}
}

// resume drops the held QoS 2 ids if the broker has started a new session.
func (s *session) resume(ctx context.Context) error {
	if !s.link.welcome.sessionPresent && s.held != (idSet{}) {
		s.staleIDs = true
	}
	if s.staleIDs {
		// The new session will reuse these ids, so no crash may bring them back.
		if err := s.handler.Deliver(ctx, ingest.Batch{QoS2: true}, func(int) {}); err != nil {
			return err
		}
		s.held, s.staleIDs = idSet{}, false
	}
	s.listUnreleased(&s.held)
	return nil
}

// awaitRefill gives the broker a moment to replace what was just acknowledged.
// Without it two half windows take turns, and each pays for a slow fsync.
func (s *session) awaitRefill(patience time.Duration) {
	if s.inbox.len() >= s.expected {
		return
	}
	defer s.inbox.announce()
	timeout := time.After(patience)
	for s.inbox.len() < s.expected && !s.inbox.full() {
		s.link.socket.acknowledgeNow()
		select {
		case <-s.inbox.ready:
		case <-timeout:
			return
		}
	}
}

// goodbye sends DISCONNECT and reads until the broker closes. Closing a socket
// with unread input sends a reset, which can destroy the last acknowledgements.
func (s *session) goodbye(alive, ended context.Context) {
	defer time.AfterFunc(goodbyePatience, s.link.close).Stop()
	s.subscriptions.stopping()
	if s.link.write(disconnectPacket) != nil {
		return
	}
	for alive.Err() == nil {
		_ = s.salvage(ended)
		select {
		case <-s.inbox.ready:
		case <-alive.Done():
		}
	}
}

// salvage empties the inbox of a connection that is ending. QoS 0 messages will
// not come again, so they are taken if that needs no waiting: ended is done. It
// returns the broker's reason for disconnecting, if that was in the inbox.
func (s *session) salvage(ended context.Context) (reason error) {
	var unrepeatable []packet
	for _, p := range s.inbox.take() {
		switch {
		case p.kind == publish && p.qos() == 0:
			unrepeatable = append(unrepeatable, p)
		case p.kind == publish:
			s.abandon(p.qos())
		case p.kind == disconnect:
			reason = s.control(&p)
		}
	}
	_ = s.handle(ended, unrepeatable) // it counts what finds no room
	return reason
}
