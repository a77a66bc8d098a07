package api

import (
	"net"
	"time"

	"github.com/valyala/bytebufferpool"
	"golang.org/x/sys/unix"
)

const (
	// flushBytes is how much a wire gathers before it writes, and how much of a large
	// event must leave within its timeout.
	flushBytes = 64 << 10
	// unsentBytes is how much the kernel may hold back for a client. Left alone that
	// grows to megabytes, all of it events that a slow client would rather skip.
	unsentBytes = 32 << 10
	// chunkHead is a chunk's size, filled in later. Its digits suffice for any flush.
	chunkHead = "000000\r\n"
)

// scratch lends the buffers that events are gathered in.
var scratch bytebufferpool.Pool

// wire is the body of a stream's response. It holds a buffer only while it has
// something to send. After an error it sends nothing.
type wire struct {
	conn    net.Conn
	chunked bool // false for HTTP/1.0, which older nginx speaks to its upstream
	timeout time.Duration
	pending *bytebufferpool.ByteBuffer
	err     error
}

// limitUnsent applies unsentBytes. Unlike a small send buffer, it does not slow a long link.
func (w *wire) limitUnsent() {
	if raw, err := socket(w.conn).SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, unsentBytes)
		})
	}
}

// buffer returns what is to be sent, for the caller to append to and hand to gather.
func (w *wire) buffer() []byte {
	if w.pending == nil {
		if w.pending = scratch.Get(); w.chunked {
			w.pending.SetString(chunkHead)
		}
	}
	return w.pending.B
}

func (w *wire) gather(buffer []byte) {
	if w.pending.B = buffer; len(buffer) >= flushBytes {
		w.flush()
	}
}

// stream sends data a part at a time.
func (w *wire) stream(data []byte) {
	for len(data) > 0 && w.err == nil {
		n := min(len(data), flushBytes)
		w.gather(append(w.buffer(), data[:n]...))
		data = data[n:]
	}
}

// flush sends what was gathered, in one write.
func (w *wire) flush() {
	if w.pending == nil {
		return
	}
	if w.chunked {
		for i, size := len(chunkHead)-3, w.pending.Len()-len(chunkHead); size > 0; i, size = i-1, size/16 {
			w.pending.B[i] = "0123456789abcdef"[size%16]
		}
		w.pending.B = append(w.pending.B, "\r\n"...)
	}
	w.write(w.pending.B)
	scratch.Put(w.pending)
	w.pending = nil
}

// end tells the client that the response is over, rather than cut off.
func (w *wire) end() {
	if w.chunked {
		w.write([]byte("0\r\n\r\n"))
	}
}

func (w *wire) write(data []byte) {
	if w.err == nil {
		w.err = w.conn.SetWriteDeadline(time.Now().Add(w.timeout))
	}
	if w.err == nil {
		_, w.err = w.conn.Write(data)
	}
}
