package api

import (
	"crypto/tls"
	"net"
	"time"
)

// deadlineSlack is how much too early a deadline may pass.
const deadlineSlack = 50 * time.Millisecond

// coarseConn does not move a deadline by less than deadlineSlack. Three are set for
// each request, and each moves a timer of the runtime. Only the goroutine that
// reads or writes may set the deadline for that; others use socket.
type coarseConn struct {
	*net.TCPConn
	read, write time.Time
}

type coarseListener struct{ net.Listener }

func (l coarseListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &coarseConn{TCPConn: conn.(*net.TCPConn)}, nil
}

func (c *coarseConn) SetDeadline(t time.Time) error {
	c.read, c.write = t, t
	return c.TCPConn.SetDeadline(t)
}

func (c *coarseConn) SetReadDeadline(t time.Time) error {
	if !move(&c.read, t) {
		return nil
	}
	return c.TCPConn.SetReadDeadline(t)
}

func (c *coarseConn) SetWriteDeadline(t time.Time) error {
	if !move(&c.write, t) {
		return nil
	}
	return c.TCPConn.SetWriteDeadline(t)
}

// move sets deadline to t, unless t is only a little later.
func move(deadline *time.Time, t time.Time) bool {
	if by := t.Sub(*deadline); by >= 0 && by < deadlineSlack {
		return false
	}
	*deadline = t
	return true
}

// socket returns the TCP connection under conn, which one of our listeners accepted.
func socket(conn net.Conn) *net.TCPConn {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	return conn.(*coarseConn).TCPConn
}

// abort closes conn at once, and has the kernel discard what it has not sent.
func abort(conn net.Conn) {
	_ = socket(conn).SetLinger(0)
	_ = socket(conn).Close()
}
