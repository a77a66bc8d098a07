package broker

import (
	"bufio"
	"net"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	socketBufferBytes = 64 << 10
	// A read below smallRead that hardly had to wait shows a
	// busy stream that is being sipped.
	smallRead   = socketBufferBytes * 3 / 4
	gatherPause = 2 * time.Millisecond
)

// socket is the TCP connection below TLS and WebSocket. Those layers hand out one
// MQTT packet at a time, so only here can we tell where a burst ends.
type socket struct {
	*net.TCPConn
	buffered *bufio.Reader

	// patience is how long a read or write may block. It is measured for each call,
	// so no timeout runs while backpressure keeps us from reading.
	patience atomic.Int64
	// drained is called when all that was received has been consumed.
	drained func()
	// mayPause allows a pause before a read: a wake-up costs more than a message.
	mayPause atomic.Bool
	sipping  bool
}

func newSocket(conn *net.TCPConn, patience time.Duration) *socket {
	s := &socket{TCPConn: conn, drained: func() {}}
	s.buffered = bufio.NewReaderSize(readerFunc(s.receive), socketBufferBytes)
	s.patience.Store(int64(patience))
	return s
}

func (s *socket) Read(p []byte) (int, error) { return s.buffered.Read(p) }

func (s *socket) Write(p []byte) (int, error) {
	if err := s.SetWriteDeadline(time.Now().Add(time.Duration(s.patience.Load()))); err != nil {
		return 0, err
	}
	return s.TCPConn.Write(p)
}

// acknowledgeNow sends the TCP acknowledgement that a write would have carried. A
// broker that uses Nagle's algorithm, as Mosquitto does, would wait 40 ms for it.
func (s *socket) acknowledgeNow() { s.setOption(syscall.IPPROTO_TCP, syscall.TCP_QUICKACK, 1) }

// setOption fails only on a closed socket, which the next read reports.
func (s *socket) setOption(level, option, value int) {
	if raw, err := s.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = syscall.SetsockoptInt(int(fd), level, option, value) })
	}
}

func (s *socket) receive(p []byte) (int, error) {
	s.drained()
	if s.sipping && s.mayPause.Load() {
		// Without the low-water mark, each segment would still wake the poller.
		s.setOption(syscall.SOL_SOCKET, syscall.SO_RCVLOWAT, socketBufferBytes)
		time.Sleep(gatherPause)
		s.setOption(syscall.SOL_SOCKET, syscall.SO_RCVLOWAT, 1)
	}
	start := time.Now()
	if err := s.SetReadDeadline(start.Add(time.Duration(s.patience.Load()))); err != nil {
		return 0, err
	}
	n, err := s.TCPConn.Read(p)
	s.sipping = n < smallRead && time.Since(start) < gatherPause/4
	return n, err
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }
