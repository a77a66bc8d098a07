package buffer

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/spillway-edge/spillway/bench/ledger"
	"github.com/spillway-edge/spillway/ingest"
)

// readings returns batches of the benchmark's JSON readings, and their payloads' size.
func readings(batches, size int) (all []ingest.Batch, raw int64) {
	source := ledger.New(ledger.Options{Seed: 1})
	var ids ingest.IDSource
	now := time.Now()
	for i := range batches {
		now = now.Add(time.Millisecond + time.Duration(i*7919%100_000))
		messages := make([]ingest.Message, size)
		for j := range messages {
			r := source.Next()
			messages[j] = ingest.Message{Topic: r.Topic, Payload: r.Payload, QoS: 1, ID: ids.Next(now), ReceivedAt: now.UnixNano() + int64(j)}
			raw += int64(len(r.Payload))
		}
		all = append(all, ingest.Batch{Messages: messages})
	}
	return all, raw
}

// measure runs step, which handles size messages, and reports CPU time, which
// means more than the wall clock's when there is a disk to wait for.
func measure(b *testing.B, size int, step func(i int)) {
	cpu := func() int64 {
		var usage syscall.Rusage
		check(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return usage.Utime.Nano() + usage.Stime.Nano()
	}
	b.ReportAllocs()
	b.ResetTimer()
	start := cpu()
	for i := range b.N {
		step(i)
	}
	b.ReportMetric(float64(cpu()-start)/float64(b.N*size), "cpu-ns/msg")
}

func BenchmarkHealthy(b *testing.B) {
	for _, durable := range []bool{false, true} {
		for _, size := range []int{1, 20, 450} {
			b.Run(fmt.Sprintf("durable=%t/batch=%d", durable, size), func(b *testing.B) {
				batches, _ := readings(100, size)
				cfg := defaults(b)
				cfg.Durable = durable
				buf := open(b, cfg)
				measure(b, size, func(i int) {
					buf.putBatch(batches[i%len(batches)])
					buf.Settle(len(buf.Lease(5000, 8<<20).Messages))
				})
			})
		}
	}
}

func BenchmarkDrainBacklog(b *testing.B) {
	const size = 450
	batches, raw := readings(100, size)
	cfg := durable(b)
	cfg.Log.Sync, cfg.Log.MaxBytes = SyncInterval, 100<<30
	buf := open(b, cfg)
	for i := range b.N {
		buf.putBatch(batches[i%len(batches)])
	}
	buf.restart()
	stored := buf.Status().LogBytes
	measure(b, size, func(int) { buf.Settle(len(buf.Lease(size, 8<<20).Messages)) })
	b.ReportMetric(float64(stored)/float64(b.N)/(float64(raw)/float64(len(batches))), "stored/payload")
}
