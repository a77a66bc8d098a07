package buffer

import (
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/spillway-edge/spillway/ingest"
	"github.com/spillway-edge/spillway/ingest/health"
	"github.com/spillway-edge/spillway/ingest/setting"
	"github.com/spillway-edge/spillway/wal"
)

// watcher counts a buffer's operations on segments, and fails the kind that it is told to.
type watcher struct {
	reads, writes, syncs, all atomic.Int64
	failing                   atomic.Pointer[wal.Op]
	err                       error
}

func watch(cfg *Config, err error) *watcher {
	w := &watcher{err: err}
	cfg.hook = func(op wal.Op, path string) error {
		w.all.Add(1)
		if counter := map[wal.Op]*atomic.Int64{wal.OpRead: &w.reads, wal.OpWrite: &w.writes, wal.OpSync: &w.syncs}[op]; counter != nil && strings.Contains(path, "/0000") {
			counter.Add(1)
		}
		if failing := w.failing.Load(); failing != nil && *failing == op {
			return w.err
		}
		return nil
	}
	return w
}

func (s *subject) segments() []string {
	paths, err := filepath.Glob(filepath.Join(s.cfg.logDir(), "0*"))
	check(s.t, err)
	return paths
}

func withIDs(batch ingest.Batch, ids ...uint16) ingest.Batch {
	batch.Unreleased, batch.QoS2 = exchanges(ids...), true
	return batch
}

func exchanges(ids ...uint16) (held []ingest.Exchange) {
	for _, id := range ids {
		held = append(held, ingest.Exchange{ID: id, Digest: ^id})
	}
	return held
}

func TestASecondBufferIsRefused(t *testing.T) {
	t.Parallel()
	s := open(t, defaults(t))
	_, err := Open(s.cfg, health.NewMonitor(zap.NewNop()))
	want(t, "locked", errors.Is(err, ErrLocked), true)
	s.restart()
	want(t, "the notice after an orderly stop", s.problem("unclean-stop"), "")
}

func TestAnUncleanStopSaysWhatItCost(t *testing.T) {
	t.Parallel()
	s := open(t, defaults(t))
	s.cfg.Durable = true
	s.crash()
	s.wantProblem("unclean-stop", "memory buffer are lost")
	s.cfg.Log.Sync = SyncInterval
	s.crash()
	s.wantProblem("unclean-stop", "every acknowledged message")
	s.crash()
	s.wantProblem("unclean-stop", "sync-interval-ms")
	s.restart()
	want(t, "the notice after an orderly stop", s.problem("unclean-stop"), "")
}

func TestAnUnwritableStateDirIsNamed(t *testing.T) {
	t.Parallel()
	cfg := defaults(t)
	// Permissions would not stop root, but nobody can write a file over a directory.
	check(t, os.Mkdir(filepath.Join(cfg.Dir, markTelemetry), 0o750))
	open(t, cfg).wantProblem("state-dir-unwritable", markTelemetry)
}

func TestAHealthyRunSparesTheDisk(t *testing.T) {
	t.Parallel()
	for _, profile := range []string{"durable", Spill, BlockingQueue} {
		synctest.Test(t, func(t *testing.T) {
			cfg := defaults(t)
			cfg.Durable, cfg.Strategy = profile == "durable", profile
			disk := watch(&cfg, nil)
			s := open(t, cfg)
			defer s.run()()
			before := disk.all.Load()
			for n := 0; n < 1000; n += 100 {
				s.put(n, n+100)
				wantAll(t, "drained", s.drain(), upTo(n, n+100))
				time.Sleep(upkeepEvery)
			}
			want(t, "reads of the log", disk.reads.Load(), 0)
			if cfg.Durable {
				want(t, "writes", disk.writes.Load(), 10)
				want(t, "fsyncs", disk.syncs.Load(), 10)
				synctest.Wait()
				before = disk.all.Load()
			}
			s.putBatch(ingest.Batch{})
			time.Sleep(time.Minute)
			want(t, "other disk operations", disk.all.Load(), before)
		})
	}
}

func TestSyncInterval(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		cfg := durable(t)
		cfg.Log.Sync = SyncInterval
		disk := watch(&cfg, syscall.EIO)
		s := open(t, cfg)
		defer s.run()()
		for n := range 9 {
			s.put(n, n+1)
			time.Sleep(100 * time.Millisecond)
		}
		want(t, "fsyncs within the interval", disk.syncs.Load(), 0)
		time.Sleep(time.Minute)
		want(t, "fsyncs after it", disk.syncs.Load(), 1)
		s.putBatch(withIDs(numbered(9, 10), 7))
		s.putBatch(withIDs(ingest.Batch{}))
		want(t, "fsyncs after a QoS 2 exchange", disk.syncs.Load(), 3)

		disk.failing.Store(new(wal.OpSync))
		s.put(10, 11)
		time.Sleep(2 * time.Second)
		s.wantProblem("wal-disk-error", "input/output error")
		_, ok := s.offer(numbered(11, 12))
		want(t, "taking more after a failed fsync", ok, false)
		disk.failing.Store(nil)
		s.put(11, 12)
		time.Sleep(2 * time.Second)
		want(t, "the problem afterwards", s.problem("wal-disk-error"), "")
		wantAll(t, "drained", s.drain(), upTo(0, 12))
	})
}

func TestQoS2State(t *testing.T) {
	t.Parallel()
	s := open(t, durable(t))
	s.putBatch(withIDs(numbered(0, 3), 1, 2, 3, 65535))
	s.putBatch(withIDs(ingest.Batch{}, 3, 65535))
	s.crash()
	wantAll(t, "the ids after a kill", s.Unreleased(), exchanges(3, 65535))
	wantAll(t, "drained", s.drain(), upTo(0, 3))
	s.restart()
	want(t, "segments after a full drain", len(s.segments()), 0)
	wantAll(t, "the ids after a full drain", s.Unreleased(), exchanges(3, 65535))

	check(t, s.Close())
	s.cfg.Durable, s.cfg.Capacity = false, 2
	s.start(s.cfg)
	s.restart()
	wantAll(t, "the ids after an idle run under telemetry", s.Unreleased(), exchanges(3, 65535))
	s.crash()
	wantAll(t, "the ids after that was killed", s.Unreleased(), nil)

	s.putBatch(withIDs(numbered(0, 1), 8))
	s.restart()
	wantAll(t, "the ids after an orderly stop", s.Unreleased(), exchanges(8))
	taken, _ := s.offer(withIDs(numbered(1, 4), 9, 10, 11))
	want(t, "taken", taken, 2)
	s.restart()
	wantAll(t, "the ids after a batch was taken in part", s.Unreleased(), nil)

	s.cfg.SaveOnStop = false
	s.putBatch(withIDs(numbered(4, 5), 12))
	s.drain()
	s.restart()
	wantAll(t, "the ids without save-on-stop, when all was stored", s.Unreleased(), exchanges(12))
}

func TestNothingIsAnsweredUntilRecoveryIsSynced(t *testing.T) {
	t.Parallel()
	cfg := durable(t)
	disk := watch(&cfg, syscall.EIO)
	s := open(t, cfg)
	s.putBatch(withIDs(numbered(0, 1), 5))
	disk.failing.Store(new(wal.OpSync))
	s.crash()
	duplicate := ingest.Batch{Unreleased: s.Unreleased()}
	_, ok := s.offer(duplicate)
	want(t, "answering a duplicate", ok, false)
	disk.failing.Store(nil)
	s.putBatch(duplicate)
}

func TestAFailingDiskIsBackpressure(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		op   wal.Op
		err  error
		code string
	}{
		{wal.OpWrite, syscall.ENOSPC, "wal-disk-full"},
		{wal.OpWrite, syscall.EIO, "wal-disk-error"},
		{wal.OpSync, syscall.EIO, "wal-disk-error"},
	} {
		synctest.Test(t, func(t *testing.T) {
			cfg := durable(t)
			disk := watch(&cfg, c.err)
			s := open(t, cfg)
			s.put(0, 10)
			disk.failing.Store(&c.op)
			s.crash() // it starts on such a disk too
			defer s.run()()
			var taken atomic.Int64
			go func() {
				n, _ := s.Put(t.Context(), numbered(10, 20))
				taken.Store(int64(n))
			}()
			time.Sleep(time.Minute)
			want(t, "taken", taken.Load(), 0)
			want(t, "waited", s.Waited(), time.Minute)
			s.wantProblem(c.code, c.err.Error())
			wantAll(t, "drained meanwhile", s.drain(), upTo(0, 10))

			disk.failing.Store(nil)
			time.Sleep(3 * retryDelay)
			want(t, "taken once the disk is well", taken.Load(), 10)
			want(t, "the problem afterwards", s.problem(c.code), "")
			wantAll(t, "drained afterwards", s.drain(), upTo(10, 20))
		})
	}
}

func TestWhatCannotBeSavedIsCounted(t *testing.T) {
	t.Parallel()
	cfg := defaults(t)
	cfg.Log.MinFreeBytes = math.MaxInt64 / 2
	s := open(t, cfg)
	s.wantProblem("wal-low-space", "wal.min-free-bytes")
	s.put(0, 42)
	check(t, s.Close())
	want(t, "log lines", s.logs.FilterMessageSnippet("42 messages are lost").Len(), 1)
}

func TestADiskTooSmallForTheBufferIsNamedBeforeTheStop(t *testing.T) {
	t.Parallel()
	s := open(t, defaults(t))
	want(t, "the problem of an empty buffer", s.problem("wal-low-space"), "")
	s.back.bytes = math.MaxInt64 / 2 // no disk is small enough for real messages
	s.upkeep()
	s.wantProblem("wal-low-space", "room to grow")
}

func TestAnUnreadableLogPausesTheDrain(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		cfg := defaults(t)
		cfg.Capacity, cfg.Strategy = 5, Spill
		disk := watch(&cfg, syscall.EMFILE)
		s := open(t, cfg)
		s.put(0, 8)
		disk.failing.Store(new(wal.OpRead))
		wantAll(t, "drained out of order", s.drain(), nil)
		s.wantProblem("wal-read-error", "too many open files")
		disk.failing.Store(nil)
		start := time.Now()
		check(t, s.Wait(t.Context(), 1))
		want(t, "the pause", time.Since(start), retryDelay)
		wantAll(t, "drained", s.drain(), upTo(0, 8))
	})
}

func TestDamageFoundWhileDraining(t *testing.T) {
	t.Parallel()
	cfg := durable(t)
	cfg.Log.MaxBytes = 2 * setting.KB // an entry a segment
	s := open(t, cfg)
	for n := 0; n < 25; n += 5 {
		s.put(n, n+5)
	}
	s.restart()
	check(t, os.WriteFile(s.segments()[2], []byte("rubbish"), 0))
	wantAll(t, "drained", s.drain(), append(upTo(0, 10), upTo(15, 25)...))
	want(t, "size", s.Len(), 0)
	s.wantProblem("wal-damaged", "7 damaged bytes, and 5 messages")
	want(t, "damaged bytes", s.Status().DamagedBytes, 7)
}

func TestWait(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		cfg := defaults(t)
		cfg.Capacity = 10
		s := open(t, cfg)
		over := func(n int, meanwhile func()) bool {
			ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
			defer cancel()
			time.AfterFunc(time.Minute, meanwhile)
			defer synctest.Wait()
			return s.Wait(ctx, n) == nil
		}
		want(t, "1 of 2", over(2, func() { s.put(0, 1) }), false)
		want(t, "2 of 2", over(2, func() { s.put(1, 2) }), true)
		want(t, "4 of 100", over(100, func() { s.put(2, 4) }), false)
		want(t, "5 of 100, and half full", over(100, func() { s.put(4, 5) }), true)
	})
}

func TestTheWarningGivesTheTimeLeft(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		cfg := defaults(t)
		cfg.Capacity = 100
		s := open(t, cfg)
		each := func(from, to int, step func(n int)) {
			for n := from; n < to; n++ {
				time.Sleep(time.Second)
				step(n)
				s.upkeep()
			}
		}
		put := func(n int) { s.put(n, n+1) }
		each(0, 79, put)
		want(t, "the warning at 79%", s.problem("buffer-filling"), "")
		each(79, 81, put)
		s.wantProblem("buffer-filling", "81% full with 81 messages, about 19s left")
		want(t, "the age", s.Status().OldestAgeSeconds, 80)
		each(81, 100, put)
		s.wantProblem("buffer-full", "stays at the broker")
		each(0, 40, func(int) { s.Settle(len(s.Lease(2, 1<<20).Messages)) })
		want(t, "problems", len(s.mon.Problems()), 0)
		want(t, "the time until drained", *s.Status().SecondsUntilDrained, 10)
	})
}

func TestAgesIgnoreTheWallClock(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		cfg := defaults(t)
		cfg.Capacity, cfg.Strategy = 1, Spill
		s := open(t, cfg)
		start := time.Now()
		for _, jump := range []time.Duration{-time.Hour, 1000 * time.Hour, 0} {
			batch := numbered(0, 1)
			batch.Messages[0].ReceivedAt += int64(jump)
			s.putBatch(batch)
			time.Sleep(time.Second)
		}
		want(t, "the age of a spilled message", s.Status().OldestAgeSeconds, 3)
		want(t, "the second arrival", s.Lease(2, 1<<20).Arrived.Sub(start), time.Second)

		// Across runs there is only the wall clock, but no age is negative.
		s.restart()
		want(t, "the age after a restart", s.Status().OldestAgeSeconds, 3603)
		s.Settle(len(s.Lease(1, 1).Messages))
		s.Lease(1, 1)
		want(t, "the age of a message from the future", s.Status().OldestAgeSeconds, 0)
	})
}

func TestABacklogOfJSONTakesUnderHalfItsSize(t *testing.T) {
	t.Parallel()
	for _, size := range []int{1, 20, 500} {
		batches, raw := readings(5000/size, size)
		cfg := durable(t)
		cfg.Log.Sync, cfg.Log.MaxBytes = SyncInterval, setting.MB
		s := open(t, cfg)
		for _, batch := range batches {
			s.putBatch(batch)
		}
		for more := true; more; {
			var err error
			more, err = s.log.Pack()
			check(t, err)
		}
		stored := s.Status().LogBytes
		t.Logf("in batches of %d: %d bytes a message, %d%% of the payloads", size, stored/5000, 100*stored/raw)
		want(t, "under half", stored < raw/2, true)
		s.restart()
		want(t, "drained", len(s.drain()), 5000)
	}
}

func TestTheFrontIsBounded(t *testing.T) {
	t.Parallel()
	s := open(t, durable(t))
	batch := ingest.Batch{Messages: []ingest.Message{{Topic: "0", Payload: make([]byte, frontBytes/8)}}}
	for range 24 {
		s.putBatch(batch)
	}
	want(t, "messages in memory", s.front.len, 8)
	want(t, "drained", len(s.drain()), 24)
	want(t, "the backlog is caught up", s.hasMiddle(), false)
}
