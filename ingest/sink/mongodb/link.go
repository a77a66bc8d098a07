package mongodb

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/connstring"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/description"

	"github.com/spillway-edge/spillway/ingest/health"
)

const (
	// The server is pinged every pingUp while it answers, and every pingDown while it does not.
	pingUp, pingDown = 3 * time.Second, 250 * time.Millisecond
	// maxDoublings bounds how far the patience with a ping grows.
	maxDoublings = 4
)

var errNotConnected = errors.New("not connected yet")

// Link watches the server and runs commands while it answers. While it does not,
// commands fail at once, those in flight included. It is safe for concurrent use.
//
// Pings on a connection of their own tell a dead link from a slow one, so a large
// write may take as long as it needs, yet an outage is noticed within seconds.
type Link struct {
	// Patience is how long a ping may take. Change it only before Run.
	Patience time.Duration

	uri     string
	parsed  *connstring.ConnString
	peer    health.Peer
	mon     *health.Monitor
	recheck chan struct{}
	// doublings of Patience: a saturated uplink can hold a ping up behind a write.
	doublings atomic.Int32
	reached   atomic.Bool // the server has answered at some time

	mu      sync.Mutex
	up      *period       // nil while down
	cause   error         // why it is down
	returns chan struct{} // closed when the next period starts
}

// period is a stretch of time during which the server answers.
type period struct {
	client *client
	over   context.Context
	end    context.CancelCauseFunc
}

// NewLink returns a link that is down until Run connects it.
func NewLink(uri string, mon *health.Monitor) (*Link, error) {
	parsed, err := parseOffline(uri)
	if err != nil {
		return nil, err
	}
	l := &Link{
		Patience: 5 * time.Second, uri: uri, parsed: parsed, mon: mon,
		recheck: make(chan struct{}, 1), cause: errNotConnected, returns: make(chan struct{}),
	}
	l.peer = health.Peer{Code: "mongo", Name: "MongoDB at " + l.Server(), AddressKey: "mclient.connection-string"}
	return l, nil
}

// Server returns the hosts of the connection string.
func (l *Link) Server() string { return strings.Join(l.parsed.Hosts, ",") }

// Run keeps the link connected until ctx ends, and its problem raised while it is not.
func (l *Link) Run(ctx context.Context) {
	var c *client
	defer func() {
		l.setDown(context.Canceled)
		if c != nil {
			c.close()
		}
	}()
	for {
		var err error
		c, err = l.ping(ctx, c)
		if ctx.Err() != nil {
			return
		}
		pause, recheck := pingUp, l.recheck
		if err == nil {
			l.setUp(c)
		} else {
			l.mon.Raise("mongo", l.Diagnose(err))
			l.setDown(err)
			pause, recheck = pingDown, nil
			if isAuth(err) {
				pause = 4 * pingDown // each attempt costs both sides a key derivation
			}
			if c != nil && (errors.Is(err, context.DeadlineExceeded) || errors.Is(err, errWrongSet)) {
				c.close() // its connections are probably dead, or it has forgotten the servers
				c = nil
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-recheck:
		case <-time.After(pause):
		}
	}
}

// ping dials first if c is nil, and returns the client to use from now on.
func (l *Link) ping(ctx context.Context, c *client) (*client, error) {
	patience := l.Patience << l.doublings.Load()
	if !l.Connected() {
		patience = 3 * l.Patience // DNS, TLS and signing in take a dozen round trips
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if c == nil {
		var err error
		if c, err = dial(ctx, l.uri, l.parsed, l.checkSoon); err != nil {
			return nil, err
		}
	}
	return c, c.execute(ctx, driver.Operation{
		Database: "admin",
		CommandFn: func(dst []byte, _ description.SelectedServer) ([]byte, error) {
			return bsoncore.AppendInt32Element(dst, "ping", 1), nil
		},
	})
}

func (l *Link) checkSoon() {
	select {
	case l.recheck <- struct{}{}:
	default:
	}
}

func (l *Link) setUp(c *client) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.up != nil {
		return
	}
	l.reached.Store(true)
	l.mon.Clear("mongo")
	l.mon.Log.Info("connected to " + l.peer.Name)
	l.up = &period{client: c}
	l.up.over, l.up.end = context.WithCancelCause(context.Background())
	close(l.returns)
	l.returns = make(chan struct{})
}

func (l *Link) setDown(cause error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.cause = cause; l.up != nil {
		l.up.end(cause)
		l.up = nil
	}
}

// Connected reports whether the server answered the last ping.
func (l *Link) Connected() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.up != nil
}

// RoundTrip is the driver's average for the primary, or 0 while the link is down.
func (l *Link) RoundTrip() time.Duration { return l.primary().AverageRTT }

// primary is what the driver knows of the server that takes writes. It is zero if there is none.
func (l *Link) primary() description.Server {
	l.mu.Lock()
	up := l.up
	l.mu.Unlock()
	if up != nil {
		for _, server := range up.client.topology.Description().Servers {
			if takesWrites(server) {
				return server
			}
		}
	}
	return description.Server{}
}

// Returns is closed when the link next comes up.
func (l *Link) Returns() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.returns
}

// Await returns once the link is up, or with ctx's error.
func (l *Link) Await(ctx context.Context) error {
	if returns := l.Returns(); !l.Connected() {
		select {
		case <-returns:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// Once connects, calls use, and disconnects. It is the alternative to Run.
func (l *Link) Once(ctx context.Context, use func() error) error {
	c, err := l.ping(ctx, nil)
	if c != nil {
		defer c.close()
	}
	if err != nil {
		return err
	}
	l.setUp(c)
	defer l.setDown(context.Canceled)
	return use()
}

// execute runs op for at most timeout, or until the link goes down.
func (l *Link) execute(ctx context.Context, timeout time.Duration, op driver.Operation) error {
	l.mu.Lock()
	up, cause := l.up, l.cause
	l.mu.Unlock()
	if up == nil {
		return fmt.Errorf("%w: %w", ErrDown, cause)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	defer context.AfterFunc(up.over, cancel)()

	err := up.client.execute(ctx, op)
	switch {
	case err == nil:
	case up.over.Err() != nil:
		return fmt.Errorf("%w: %w", ErrDown, context.Cause(up.over))
	case !IsRefused(err):
		l.checkSoon()
	}
	return err
}
