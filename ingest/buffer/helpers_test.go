package buffer

import (
	"context"
	"flag"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/spillway-edge/spillway/ingest"
	"github.com/spillway-edge/spillway/ingest/health"
	"github.com/spillway-edge/spillway/ingest/setting"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line overrides it
	goleak.VerifyTestMain(m)
}

// fataler is a *testing.T, a *testing.B or a *rapid.T.
type fataler interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
}

func check(t fataler, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func want[T comparable](t fataler, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s is %v, want %v", what, got, want)
	}
}

func wantAll[T comparable](t fataler, what string, got, want []T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("%s is\n%v, want\n%v", what, got, want)
	}
}

func defaults(t fataler) Config {
	dir, err := os.MkdirTemp("", "buffer")
	check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	cfg := Config{Dir: dir}
	cfg.SetDefaults()
	cfg.Log.SetDefaults()
	cfg.Log.MinFreeBytes = setting.MB
	return cfg
}

func durable(t fataler) Config {
	cfg := defaults(t)
	cfg.Durable = true
	return cfg
}

// subject is a buffer under test, through any number of runs.
type subject struct {
	*Buffer
	t    fataler
	logs *observer.ObservedLogs
}

func open(t fataler, cfg Config) *subject {
	s := &subject{t: t}
	s.start(cfg)
	t.Cleanup(func() { s.kill() })
	return s
}

func (s *subject) start(cfg Config) {
	s.t.Helper()
	core, logs := observer.New(zap.InfoLevel)
	b, err := Open(cfg, health.NewMonitor(zap.New(core)))
	check(s.t, err)
	s.Buffer, s.logs = b, logs
}

// kill does what the death of the process would: it only drops the lock.
func (s *subject) kill() { _ = s.lock.Close() }

func (s *subject) restart() {
	s.t.Helper()
	check(s.t, s.Close())
	s.start(s.cfg)
}

func (s *subject) crash() {
	s.t.Helper()
	s.kill()
	s.start(s.cfg)
}

// run starts Run, and returns what stops it.
func (s *subject) run() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		s.Run(ctx)
	}()
	return func() {
		cancel()
		<-done
	}
}

var cancelled = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

// offer puts as much as goes in without waiting, and returns how much that was.
func (s *subject) offer(batch ingest.Batch) (taken int, ok bool) {
	for {
		n, err := s.Put(cancelled, batch)
		taken, batch.Messages = taken+n, batch.Messages[n:]
		if err != nil || len(batch.Messages) == 0 {
			return taken, err == nil
		}
	}
}

func (s *subject) putBatch(batch ingest.Batch) {
	if taken, ok := s.offer(batch); !ok {
		s.t.Helper()
		s.t.Fatalf("took %d of %d messages: %v", taken, len(batch.Messages), s.mon.Problems())
	}
}

func (s *subject) put(from, to int) { s.putBatch(numbered(from, to)) }

// drain settles all that can be leased, and returns its numbers.
func (s *subject) drain() (numbers []int) {
	for {
		lease := s.Lease(100, 1<<20)
		numbers = append(numbers, numbersOf(lease.Messages)...)
		if s.Settle(len(lease.Messages)); len(lease.Messages) == 0 {
			return numbers
		}
	}
}

// problem returns the message of the problem with this code, or nothing.
func (s *subject) problem(code string) string {
	for _, p := range s.mon.Problems() {
		if p.Code == code {
			return p.Message
		}
	}
	return ""
}

func (s *subject) wantProblem(code, text string) {
	s.t.Helper()
	if message := s.problem(code); message == "" || !strings.Contains(message, text) {
		s.t.Fatalf("no problem %s with %q in %v", code, text, s.mon.Problems())
	}
}

// numbered returns messages that have their number as their topic.
func numbered(from, to int) (batch ingest.Batch) {
	for n := from; n < to; n++ {
		batch.Messages = append(batch.Messages, ingest.Message{Topic: strconv.Itoa(n), Payload: []byte("payload"), ReceivedAt: time.Now().UnixNano()})
	}
	return batch
}

func numbersOf(messages []ingest.Message) (numbers []int) {
	for _, m := range messages {
		n, _ := strconv.Atoi(m.Topic)
		numbers = append(numbers, n)
	}
	return numbers
}

func upTo(from, to int) []int { return numbersOf(numbered(from, to).Messages) }
