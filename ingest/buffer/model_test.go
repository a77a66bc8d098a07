package buffer

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"github.com/spillway-edge/spillway/ingest"
	"github.com/spillway-edge/spillway/ingest/setting"
	"github.com/spillway-edge/spillway/wal"
)

// model is the buffer as its users are told it works: a list on disk, then one in memory.
type model struct {
	cfg            Config
	logged, memory []ingest.Message
	// earlier is how many of logged an earlier run wrote.
	earlier int
	lease   []ingest.Message
	// gone are leased messages that ring-buffer pushed out.
	gone    []int
	dropped int
}

func (m *model) all() []ingest.Message { return slices.Concat(m.logged, m.memory) }

func (m *model) over(messages []ingest.Message) bool {
	return len(messages) > m.cfg.Capacity || len(messages) > 1 && sizeOf(messages) > int64(m.cfg.MaxBytes)
}

func (m *model) put(messages []ingest.Message) (taken int) {
	for i, message := range messages {
		with := append(slices.Clone(m.memory), message)
		switch {
		case m.cfg.Durable:
			m.logged = append(m.logged, message)
		case !m.over(with):
			m.memory = with
		case m.cfg.Strategy == BlockingQueue:
			return i
		case m.cfg.Strategy == DropIncoming:
			m.dropped += len(messages) - i
			return len(messages)
		case m.cfg.Strategy == Spill:
			m.logged, m.memory = m.all(), []ingest.Message{message}
		default:
			for m.memory = with; m.over(m.memory); m.memory = m.memory[1:] {
				if n := numbersOf(m.memory)[0]; slices.Contains(numbersOf(m.lease), n) {
					m.gone = append(m.gone, n)
				} else {
					m.dropped++
				}
			}
		}
	}
	return len(messages)
}

func (m *model) lend(maxMessages int, maxBytes int64) {
	m.lease = m.all()
	for len(m.lease) > maxMessages || len(m.lease) > 1 && sizeOf(m.lease) > maxBytes {
		m.lease = m.lease[:len(m.lease)-1]
	}
}

func (m *model) settle(n int) {
	stored := numbersOf(m.lease[:n])
	isStored := func(message ingest.Message) bool {
		return slices.Contains(stored, numbersOf([]ingest.Message{message})[0])
	}
	m.logged, m.memory = slices.DeleteFunc(m.logged, isStored), slices.DeleteFunc(m.memory, isStored)
	m.dropped += len(slices.DeleteFunc(m.gone, func(n int) bool { return slices.Contains(stored, n) }))
	m.lease, m.gone, m.earlier = nil, nil, max(0, m.earlier-n)
}

func TestAgainstAModel(t *testing.T) {
	t.Parallel()
	large := make([]byte, frontBytes/3) // so that the front overflows
	rapid.Check(t, func(t *rapid.T) {
		cfg := defaults(t)
		cfg.Log.MaxBytes = 32 * setting.KB
		draw := func() Config {
			cfg.Durable = rapid.IntRange(0, 3).Draw(t, "durable") == 0
			cfg.Strategy = rapid.SampledFrom([]string{BlockingQueue, RingBuffer, DropIncoming, Spill}).Draw(t, "strategy")
			cfg.Capacity = rapid.IntRange(1, 12).Draw(t, "capacity")
			cfg.MaxBytes = setting.Bytes(rapid.SampledFrom([]int{100, 1000, 1 << 30}).Draw(t, "max-bytes"))
			cfg.SaveOnStop = rapid.IntRange(0, 3).Draw(t, "save-on-stop") > 0
			cfg.Log.Sync = rapid.SampledFrom([]string{SyncAlways, SyncInterval}).Draw(t, "sync")
			return cfg
		}
		s := open(t, draw())
		m, next := &model{cfg: cfg}, 0
		put := func(t *rapid.T) {
			batch := numbered(next, next+rapid.IntRange(0, 8).Draw(t, "messages"))
			if next += len(batch.Messages); len(batch.Messages) > 0 && rapid.IntRange(0, 9).Draw(t, "large") == 9 {
				batch.Messages[0].Payload = large
			}
			taken, _ := s.offer(batch)
			want(t, "taken", taken, m.put(batch.Messages))
		}
		lease := func(t *rapid.T) {
			messages, bytes := rapid.IntRange(1, 15).Draw(t, "messages"), rapid.SampledFrom([]int{1, 500, 1 << 30}).Draw(t, "bytes")
			m.settle(0)
			m.lend(messages, int64(bytes))
			got := s.Lease(messages, bytes)
			wantAll(t, "the lease", numbersOf(got.Messages), numbersOf(m.lease))
			want(t, "recovered", got.Recovered, m.earlier > 0)
		}
		t.Repeat(map[string]func(*rapid.T){
			"put": put, "put more": put, "lease": lease, "lease again": lease,
			"settle": func(t *rapid.T) {
				n := len(m.lease) - rapid.IntRange(0, len(m.lease)).Draw(t, "not stored")
				s.Settle(n)
				m.settle(n)
			},
			"upkeep": func(*rapid.T) { s.upkeep() },
			"restart": func(t *rapid.T) {
				m.settle(0)
				if rapid.Bool().Draw(t, "killed") {
					s.upkeep() // without it, some are delivered again
					s.kill()
				} else {
					check(t, s.Close())
					if m.cfg.SaveOnStop {
						m.logged, m.memory = m.all(), nil
					}
					want(t, "dropped, the stop included", int(s.Status().Dropped), m.dropped+len(m.memory))
				}
				s.start(draw())
				*m = model{cfg: cfg, logged: m.logged, earlier: len(m.logged)}
			},
			"": func(t *rapid.T) {
				status := s.Status()
				want(t, "size", status.Size, len(m.logged)+len(m.memory))
				want(t, "messages in the log", status.LogMessages, len(m.logged))
				want(t, "dropped", int(status.Dropped), m.dropped)
				want(t, "damage", status.DamagedBytes+status.LostToDamage, 0)
				if !cfg.Durable {
					want(t, "bytes", status.Bytes, sizeOf(m.memory))
				}
			},
		})
		wantAll(t, "the rest", s.drain(), numbersOf(m.all()))
	})
}

// TestIntakeAndDrainTogether has the three goroutines race, on a small disk that often fails.
func TestIntakeAndDrainTogether(t *testing.T) {
	t.Parallel()
	for _, strategy := range []string{"durable", Spill, BlockingQueue, RingBuffer, DropIncoming} {
		t.Run(strategy, func(t *testing.T) {
			t.Parallel()
			const total = 10_000
			cfg := defaults(t)
			cfg.Durable, cfg.Strategy, cfg.Capacity = strategy == "durable", strategy, 100
			cfg.Log.MaxBytes, cfg.Log.Sync, cfg.Log.SyncInterval = 16*setting.KB, SyncInterval, 1
			var operations atomic.Int64
			cfg.hook = func(op wal.Op, _ string) error {
				if op != wal.OpRead && operations.Add(1)%293 == 0 {
					return syscall.EIO
				}
				return nil
			}
			s := open(t, cfg)
			defer s.run()()

			var wg sync.WaitGroup
			taking, done := context.WithCancel(t.Context())
			wg.Go(func() {
				defer done()
				for n := 0; n < total; {
					taken, _ := s.Put(t.Context(), numbered(n, min(total, n+1+n%67)))
					n += taken
				}
			})
			var stored []int
			random := rand.New(rand.NewPCG(1, 1))
			for s.Wait(taking, 1) == nil {
				lease := s.Lease(1+random.IntN(80), 1<<20)
				n := random.IntN(len(lease.Messages) + 1)
				stored = append(stored, numbersOf(lease.Messages[:n])...)
				if random.IntN(4) == 0 {
					_ = s.log.Checkpoint() // more often than Run would
				}
				s.Settle(n)
			}
			wg.Wait()

			status := s.Status()
			want(t, "in order", slices.IsSorted(stored), true)
			want(t, "stored, waiting or dropped", len(slices.Compact(stored))+status.Size+int(status.Dropped), total)
			want(t, "damage", status.DamagedBytes+status.LostToDamage, 0)
			if strategy != RingBuffer && strategy != DropIncoming {
				wantAll(t, "stored", append(stored, s.drain()...), upTo(0, total))
			}
		})
	}
}
