package broker

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"

	"github.com/coder/websocket"

	"github.com/spillway-edge/spillway/ingest/health"
)

// link is one connection that the broker has accepted.
type link struct {
	socket  *socket
	packets packetReader
	dialect dialect
	welcome welcome

	writing sync.Mutex
	stream  io.Writer
}

// dial connects in the configured protocol version. Under "auto" it falls back
// to 3.1.1, unless the broker is known to speak MQTT 5.
func dial(ctx context.Context, o *Options, speaks5 bool) (*link, error) {
	if o.ProtocolVersion == "3" {
		return dialAs(ctx, o, mqtt311{})
	}
	l, err := dialAs(ctx, o, mqtt5{})
	// Some old brokers just hang up on a version that they do not know.
	hungUp := !speaks5 && health.HungUp(err)
	if o.ProtocolVersion == "auto" && (hungUp || errors.Is(err, refusedVersion)) {
		return dialAs(ctx, o, mqtt311{})
	}
	return l, err
}

func dialAs(ctx context.Context, o *Options, d dialect) (*link, error) {
	at, err := o.endpoint()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, o.ConnectTimeout.Duration())
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", at.url.Host)
	if err != nil {
		return nil, err
	}
	l := &link{socket: newSocket(conn.(*net.TCPConn), o.ConnectTimeout.Duration()), dialect: d}
	keep := context.AfterFunc(ctx, l.close)
	err = l.handshake(ctx, o, at)
	if !keep() {
		err = fmt.Errorf("waiting for CONNACK: %w", ctx.Err())
	}
	if err == nil {
		return l, nil
	}
	l.close()
	if _, refused := errors.AsType[refusal](err); l.stream != nil && !refused {
		return nil, unanswered{err}
	}
	return nil, err
}

// unanswered is a failure after CONNECT was sent, which the broker may have accepted.
type unanswered struct{ error }

func (u unanswered) Unwrap() error { return u.error }

func (l *link) handshake(ctx context.Context, o *Options, at endpoint) error {
	var stream net.Conn = l.socket
	var err error
	if at.secure {
		if stream, err = secure(ctx, stream, o, at); err != nil {
			return err
		}
	}
	if at.websocket {
		if stream, err = upgrade(ctx, stream, at); err != nil {
			return err
		}
	}
	l.stream = stream
	l.packets = packetReader{in: bufio.NewReader(stream), hasProperties: l.dialect.version() == 5, maxMessage: int(o.MaxMessageBytes)}

	// A server that rejects our certificate says why before it hangs up, so the
	// read has the better error.
	_ = l.write(l.dialect.connect(o))
	p, err := l.packets.next()
	if err != nil {
		return err
	}
	if p.kind != connack {
		return fmt.Errorf("%w: expected CONNACK", errMalformed)
	}
	l.welcome, err = l.dialect.connack(p.body)
	return err
}

// secure reads the TLS files for each connection, so that renewed ones are used.
func secure(ctx context.Context, conn net.Conn, o *Options, at endpoint) (net.Conn, error) {
	roots, rootsErr := o.roots()
	certificates, certificatesErr := o.certificates()
	if err := errors.Join(rootsErr, certificatesErr); err != nil {
		return nil, fmt.Errorf("%w: %w", errTLSFiles, err)
	}
	client := tls.Client(conn, &tls.Config{ServerName: at.url.Hostname(), RootCAs: roots, Certificates: certificates})
	if err := client.HandshakeContext(ctx); err != nil {
		return nil, fmt.Errorf("%w: %w", errTLSHandshake, err)
	}
	return client, nil
}

// upgrade opens a WebSocket over conn, which is already encrypted if it should be.
func upgrade(ctx context.Context, conn net.Conn, at endpoint) (net.Conn, error) {
	client := &http.Client{
		Transport:     &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return conn, nil }},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	plain := *at.url
	plain.Scheme = "ws"
	ws, _, err := websocket.Dial(ctx, plain.String(), &websocket.DialOptions{HTTPClient: client, Subprotocols: []string{"mqtt"}}) //nolint:bodyclose // Dial owns the body
	if err != nil {
		return nil, err
	}
	return websocket.NetConn(context.WithoutCancel(ctx), ws, websocket.MessageBinary), nil
}

func (l *link) write(packets []byte) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	_, err := l.stream.Write(packets)
	return err
}

func (l *link) close() { _ = l.socket.Close() }
