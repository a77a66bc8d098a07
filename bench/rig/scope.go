// Package rig runs the real programs around the daemon, and the daemon itself,
// on loopback: for tests, benchmarks, drills and the demo. It needs Linux, and
// mosquitto, mosquitto_passwd and mongod on PATH.
//
// It imports no package of the product, so that it sees only what a user sees.
// Whatever it starts ends with the T that started it, and at the latest with this
// process. A failure of the rig is fatal to that T.
package rig

import (
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// Patience is how long the rig waits for anything. It is generous because it only
// passes when something is wrong, and machines are often busy.
const Patience = 60 * time.Second

// T is the part of testing.TB that the rig needs. A program gets one from Main.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
	TempDir() string
}

// Check fails t if err is not nil.
func Check(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Eventually polls until done reports true, and fails t if Patience runs out.
func Eventually(t T, what string, done func() bool) {
	t.Helper()
	if !Poll(Patience, done) {
		t.Fatalf("gave up waiting for %s", what)
	}
}

// Poll reports whether done became true within limit.
func Poll(limit time.Duration, done func() bool) bool {
	start := time.Now()
	for !done() {
		waited := time.Since(start)
		if waited > limit {
			return false
		}
		time.Sleep(min(2*time.Millisecond+waited/8, 100*time.Millisecond))
	}
	return true
}

// Scope is the T of a program, or of a TestMain.
type Scope struct {
	root    *Scope
	exiting atomic.Bool // of the root only

	mu       sync.Mutex
	cleanups []func()
}

// Main calls run and then cleans up. On Fatalf, SIGINT, SIGTERM or SIGHUP it cleans
// up and ends the process.
func Main(run func(*Scope)) {
	s := &Scope{}
	s.root = s
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer close(signals)
	defer signal.Stop(signals)
	go func() {
		if sig, ok := <-signals; ok {
			s.exit(128+int(sig.(syscall.Signal)), "")
		}
	}()
	s.Sub(run)
	if s.exiting.Load() {
		runtime.Goexit() // the exit status is not the caller's to choose
	}
}

// Sub calls run with a scope of its own, and cleans that up afterwards.
func (s *Scope) Sub(run func(*Scope)) {
	sub := &Scope{root: s.root}
	s.Cleanup(sub.close)
	run(sub)
	sub.close()
}

// Helper does nothing; it is part of T.
func (*Scope) Helper() {}

// Fatalf prints the message, cleans up every scope and exits with status 1.
func (s *Scope) Fatalf(format string, args ...any) {
	s.root.exit(1, fmt.Sprintf(format+"\n", args...))
}

// Cleanup registers f to run when the scope ends, last in first out.
func (s *Scope) Cleanup(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cleanups = append(s.cleanups, f)
}

// TempDir returns a new directory that is removed when the scope ends.
func (s *Scope) TempDir() string { return shortTempDir(s) }

// shortTempDir leaves room for the path of a Unix socket, which a test's TempDir may not.
func shortTempDir(t T) string {
	dir, err := os.MkdirTemp("", "spillway-")
	Check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func (s *Scope) exit(status int, message string) {
	if s.exiting.Swap(true) {
		runtime.Goexit() // this failure only follows from the first
	}
	fmt.Fprint(os.Stderr, message)
	s.close()
	os.Exit(status)
}

func (s *Scope) close() {
	for f := s.pop(); f != nil; f = s.pop() {
		var wg sync.WaitGroup
		wg.Go(f) // on its own goroutine, which a Fatalf may end
		wg.Wait()
	}
}

func (s *Scope) pop() func() {
	s.mu.Lock()
	defer s.mu.Unlock()
	last := len(s.cleanups) - 1
	if last < 0 {
		return nil
	}
	f := s.cleanups[last]
	s.cleanups = s.cleanups[:last]
	return f
}
