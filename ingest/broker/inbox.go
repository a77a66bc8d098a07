package broker

import (
	"bytes"
	"sync"
	"unsafe"
)

// inboxBytes bounds what is read but not yet handled, apart from one large message.
const inboxBytes = 256 << 10

// inbox carries packets from the reading goroutine to the session loop, which
// takes all of them at once. The slower a commit, the larger the next group.
type inbox struct {
	// ready is signalled at the end of a burst, and room when the packets are taken.
	ready, room chan struct{}

	mu      sync.Mutex
	packets []packet
	spare   []packet
	small   []byte // the small bodies, back to back
	size    int
}

func newInbox() *inbox {
	return &inbox{ready: make(chan struct{}, 1), room: make(chan struct{}, 1)}
}

// put adds p, and reports whether the inbox is then full.
func (in *inbox) put(p packet) (full bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if len(p.body) < ownBodyBytes {
		in.small = append(in.small, p.body...)
	}
	in.packets = append(in.packets, p)
	in.size += len(p.body) + int(unsafe.Sizeof(p))
	return in.size >= inboxBytes
}

// announce wakes the session loop if there is anything to take.
func (in *inbox) announce() {
	if in.len() > 0 {
		signal(in.ready)
	}
}

func (in *inbox) len() int {
	in.mu.Lock()
	defer in.mu.Unlock()
	return len(in.packets)
}

func (in *inbox) full() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.size >= inboxBytes
}

// take empties the inbox. The slice is valid until the next take; the bodies are
// the caller's to keep, and the small ones share one allocation.
func (in *inbox) take() []packet {
	clear(in.spare)
	in.mu.Lock()
	packets, small := in.packets, bytes.Clone(in.small)
	in.packets, in.spare, in.small, in.size = in.spare[:0], packets, in.small[:0], 0
	in.mu.Unlock()
	signal(in.room)

	for i := range packets {
		if n := len(packets[i].body); n < ownBodyBytes {
			packets[i].body, small = small[:n:n], small[n:]
		}
	}
	return packets
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
