package rig

import (
	"net"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// Port reserves a loopback port until t ends. Nothing listens on it yet.
//
// The reservation is a socket that is bound but does not listen. Linux then gives
// the port to nobody who asks for any free one, in this process or another, yet a
// server that names it (with SO_REUSEADDR, as all do) can come and go.
func Port(t T) int {
	t.Helper()
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	Check(t, err)
	t.Cleanup(func() { _ = unix.Close(fd) })
	Check(t, unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1))
	Check(t, unix.Bind(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	addr, err := unix.Getsockname(fd)
	Check(t, err)
	return addr.(*unix.SockaddrInet4).Port
}

// Loopback returns the host:port of a loopback port.
func Loopback(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }

// Listening reports whether something accepts connections at addr.
func Listening(addr string) bool {
	conn, err := net.DialTimeout("tcp", addr, time.Second)
	if err != nil {
		return false
	}
	_ = conn.Close()
	return true
}
