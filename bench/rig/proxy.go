package rig

import (
	"net"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Proxy is a TCP link to a server, with the faults of a real network. A new one is healthy.
type Proxy struct {
	Addr string

	t      T
	target string
	wg     sync.WaitGroup

	mu       sync.Mutex
	changed  sync.Cond
	listener net.Listener // nil while the link is down
	conns    map[net.Conn]struct{}
	held     [2]bool // by direction
	delay    time.Duration
}

const toServer, toClient = 0, 1

// StartProxy forwards a new loopback port to target until t ends.
func StartProxy(t T, target string) *Proxy {
	t.Helper()
	p := &Proxy{Addr: Loopback(Port(t)), t: t, target: target, conns: map[net.Conn]struct{}{}}
	p.changed.L = &p.mu
	p.Heal()
	t.Cleanup(func() {
		p.Down()
		p.wg.Wait()
	})
	return p
}

// Heal ends every fault. What was held on a connection that is still open now arrives.
func (p *Proxy) Heal() {
	p.t.Helper()
	var err error
	p.change(func() {
		p.held, p.delay = [2]bool{}, 0
		if p.listener != nil {
			return
		}
		if p.listener, err = net.Listen("tcp", p.Addr); err == nil {
			listener := p.listener
			p.wg.Go(func() { p.accept(listener) })
		}
	})
	Check(p.t, err)
}

// Down closes every connection and refuses new ones, as a stopped server does.
func (p *Proxy) Down() {
	p.change(func() {
		if p.listener != nil {
			stopListening(p.listener)
			p.listener = nil
		}
	})
	p.Cut()
}

// stopListening takes effect at once. Close alone would not while a child that is
// being started holds a copy of the descriptor.
func stopListening(listener net.Listener) {
	if raw, err := listener.(*net.TCPListener).SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.Shutdown(int(fd), unix.SHUT_RD) })
	}
	_ = listener.Close()
}

// Cut closes every connection, and what was held on it is lost. New ones are accepted.
func (p *Proxy) Cut() {
	p.change(func() {
		for conn := range p.conns {
			_ = conn.Close()
		}
		clear(p.conns)
	})
}

// BlackHole lets nothing through and closes nothing, on new connections too.
func (p *Proxy) BlackHole() { p.change(func() { p.held = [2]bool{true, true} }) }

// HoldRequests is BlackHole for what clients send, such as an MQTT acknowledgement.
func (p *Proxy) HoldRequests() { p.change(func() { p.held[toServer] = true }) }

// HoldReplies is BlackHole for what the server sends, such as the result of a write.
func (p *Proxy) HoldReplies() { p.change(func() { p.held[toClient] = true }) }

// Delay makes all data arrive d later, in each direction.
func (p *Proxy) Delay(d time.Duration) { p.change(func() { p.delay = d }) }

func (p *Proxy) change(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	f()
	p.changed.Broadcast()
}

func (p *Proxy) accept(listener net.Listener) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		server, err := net.Dial("tcp", p.target)
		if err != nil {
			_ = client.Close()
			continue
		}
		p.wg.Go(func() { p.link(listener, client, server) })
	}
}

func (p *Proxy) link(listener net.Listener, client, server net.Conn) {
	p.change(func() {
		if p.listener == listener {
			p.conns[client], p.conns[server] = struct{}{}, struct{}{}
		} else { // the link went down meanwhile
			_, _ = client.Close(), server.Close()
		}
	})
	var wg sync.WaitGroup
	wg.Go(func() { p.forward(toServer, client, server) })
	p.forward(toClient, server, client)
	wg.Wait()
	p.change(func() {
		delete(p.conns, client)
		delete(p.conns, server)
	})
	_, _ = client.Close(), server.Close()
}

// forward copies one direction, and its end too, which is held and delayed like data.
func (p *Proxy) forward(direction int, from, to net.Conn) {
	type chunk struct {
		data []byte // empty at the end
		at   time.Time
	}
	chunks := make(chan chunk, 64) // of up to 64 KB; lets a delay cost time, not throughput
	p.wg.Go(func() {
		defer close(chunks)
		buf := make([]byte, 64<<10)
		for n := 1; n > 0; {
			n, _ = from.Read(buf)
			chunks <- chunk{append([]byte(nil), buf[:n]...), time.Now()}
		}
	})
	for c := range chunks {
		time.Sleep(time.Until(c.at.Add(p.pass(direction, from))))
		// As across a network, a write to a peer that is gone still succeeds for the sender.
		_, _ = to.Write(c.data)
	}
	_ = to.(*net.TCPConn).CloseWrite()
}

// pass waits until data may go on or conn has been cut, and returns the delay.
func (p *Proxy) pass(direction int, conn net.Conn) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	for {
		if _, open := p.conns[conn]; !open {
			return 0
		}
		if !p.held[direction] {
			return p.delay
		}
		p.changed.Wait()
	}
}
