// Package mongodb is the daemon's connection to MongoDB: commands, the meaning
// of their errors, and whether the server is there.
//
// It runs commands on the driver's topology directly. The driver's collection API
// would marshal and copy each document again, which doubles the daemon's CPU,
// and its retries cannot outlast an outage. Nothing here retries: the caller
// knows what is safe to repeat.
package mongodb

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/event"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/connstring"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/description"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/topology"
)

const (
	// selectFor is how long a command waits for the driver to find a primary.
	selectFor = 500 * time.Millisecond
	// idleFor gives the server back the connections that a backlog needed.
	idleFor = 10 * time.Minute
)

var (
	errNoPrimary = errors.New("no member is primary")
	errWrongSet  = errors.New("no server belongs to the replica set that the connection string names")
)

// client is one generation of connections.
type client struct {
	topology *topology.Topology
	alive    context.Context
	hangUp   context.CancelFunc
}

// dial starts to connect. It calls changed whenever the driver learns something about a server.
func dial(ctx context.Context, uri string, parsed *connstring.ConnString, changed func()) (*client, error) {
	if strings.HasPrefix(uri, srvScheme) {
		// The driver's own lookup cannot be cancelled, so find out first whether DNS answers.
		if _, _, err := net.DefaultResolver.LookupSRV(ctx, parsed.SRVServiceName, "tcp", parsed.Hosts[0]); err != nil {
			return nil, err
		}
	}
	c := new(client)
	c.alive, c.hangUp = context.WithCancel(context.Background())
	opts := options.Client().SetAppName("spillway").SetMaxConnIdleTime(idleFor).ApplyURI(uri).SetDialer(dialer{c.alive}).
		SetServerMonitor(&event.ServerMonitor{ServerDescriptionChanged: func(e *event.ServerDescriptionChangedEvent) {
			if e.NewDescription.Kind != e.PreviousDescription.Kind {
				changed()
			}
		}})
	if err := opts.Validate(); err != nil {
		return nil, err
	}
	config, err := topology.NewConfig(opts, nil)
	if err != nil {
		return nil, err
	}
	if c.topology, err = topology.New(config); err != nil {
		return nil, err
	}
	return c, c.topology.Connect()
}

func (c *client) close() {
	c.hangUp()
	_ = c.topology.Disconnect(c.alive) // which has ended, so it waits for nothing; it fails only if called twice
}

// execute runs op on the primary.
func (c *client) execute(ctx context.Context, op driver.Operation) error {
	if err := c.awaitPrimary(ctx); err != nil {
		return err
	}
	op.Deployment, op.Selector = c.topology, writable{}
	return op.Execute(ctx)
}

// awaitPrimary fails as soon as the reason why there is no primary is known. The
// driver would wait 30 s and then call every reason a timeout.
func (c *client) awaitPrimary(ctx context.Context) error {
	for !slices.ContainsFunc(c.topology.Description().Servers, takesWrites) {
		attempt, cancel := context.WithTimeout(ctx, selectFor)
		_, err := c.topology.SelectServer(attempt, writable{}) // it makes the driver check the servers again
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
		if certain, cause := whyNoPrimary(c.topology.Description().Servers); certain || ctx.Err() != nil {
			return cause
		}
	}
	return nil
}

// whyNoPrimary is certain once every server has answered or failed.
func whyNoPrimary(servers []description.Server) (certain bool, cause error) {
	if len(servers) == 0 {
		return true, errWrongSet
	}
	cause, certain = fmt.Errorf("no reply to the handshake: %w", context.DeadlineExceeded), true
	for _, s := range servers {
		switch {
		case s.Kind != description.Unknown:
			cause = errNoPrimary
		case s.LastError == nil:
			certain = false
		case !errors.Is(cause, errNoPrimary):
			cause = s.LastError
		}
	}
	return certain, cause
}

// writable selects the servers that take writes. Reads go there too, since
// they decide what is written.
type writable struct{}

func (writable) SelectServer(_ description.Topology, servers []description.Server) ([]description.Server, error) {
	return slices.DeleteFunc(slices.Clone(servers), func(s description.Server) bool { return !takesWrites(s) }), nil
}

func takesWrites(s description.Server) bool {
	return s.Kind == description.ServerKindStandalone || s.Kind == description.ServerKindRSPrimary ||
		s.Kind == description.ServerKindMongos || s.Kind == description.ServerKindLoadBalancer
}

// dialer makes connections that end with its context. Left to itself, the driver
// may wait out a handshake with a silent server before it disconnects.
type dialer struct{ alive context.Context }

func (d dialer) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(d.alive, cancel)()
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	if tcp, ok := conn.(*net.TCPConn); ok {
		// Discard unsent data on closing, or the kernel could deliver an abandoned write long after its retry.
		_ = tcp.SetLinger(0) // it fails only on a dead connection, which its first use reports
	}
	return &connection{conn, context.AfterFunc(d.alive, func() { conn.Close() })}, nil
}

type connection struct {
	net.Conn
	forget func() bool
}

func (c *connection) Close() error {
	c.forget()
	return c.Conn.Close()
}
