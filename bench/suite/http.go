package suite

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/spillway-edge/spillway/bench/rig"
)

const lastValuePath = "/mqtt?topic=sensors/line0/m000"

// httpConn is a signed-in HTTP client on one connection. It is lean, because it
// shares the machine with the server that it measures.
type httpConn struct {
	conn     net.Conn
	in       *bufio.Reader
	response fasthttp.Response
}

func dial(addr string) (*httpConn, error) {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return nil, err
	}
	return &httpConn{conn: conn, in: bufio.NewReader(conn)}, nil
}

func (c *httpConn) close() { _ = c.conn.Close() }

func (c *httpConn) request(path, accept string) error {
	if err := c.conn.SetDeadline(time.Now().Add(rig.Patience)); err != nil {
		return err
	}
	_, err := fmt.Fprintf(c.conn, "GET %s HTTP/1.1\r\nHost: localhost\r\nAccept: %s\r\nAuthorization: Bearer %s\r\n\r\n", path, accept, token)
	return err
}

func (c *httpConn) get(path string) (status int, err error) {
	if err := c.request(path, "*/*"); err != nil {
		return 0, err
	}
	err = c.response.Read(c.in)
	return c.response.StatusCode(), err
}

// openStream starts an SSE stream of a filter, which must be escaped for a query.
// Closing the connection ends it.
func openStream(addr, filter string) (*httpConn, *http.Response, error) {
	c, err := dial(addr)
	if err != nil {
		return nil, nil, err
	}
	var resp *http.Response
	if err = c.request("/mqtt-sse?topic="+filter, "text/event-stream"); err == nil {
		resp, err = http.ReadResponse(c.in, nil)
	}
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("the stream of %s: %s", filter, resp.Status)
	}
	if err != nil {
		c.close()
		return nil, nil, err
	}
	return c, resp, c.conn.SetDeadline(time.Time{})
}

// follow streams a filter until the run ends, and calls onData with each event's data.
func (t *trial) follow(addr, filter string, onData func([]byte)) {
	c, resp, err := openStream(addr, filter)
	rig.Check(t, err)
	t.background(func(context.Context) error {
		lines := bufio.NewScanner(resp.Body)
		for lines.Scan() {
			if data, ok := bytes.CutPrefix(lines.Bytes(), []byte("data:")); ok {
				onData(bytes.TrimSpace(data))
			}
		}
		return lines.Err()
	})
	t.Cleanup(c.close)
}
