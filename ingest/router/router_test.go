package router

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/VictoriaMetrics/metrics"
	"pgregory.net/rapid"

	"github.com/spillway-edge/spillway/ingest"
	"github.com/spillway-edge/spillway/ingest/topic"
)

// sippingBuffer takes a drawn number of messages at a time.
type sippingBuffer struct {
	Buffer
	t     *rapid.T
	taken []uint32
}

func (b *sippingBuffer) Put(_ context.Context, batch ingest.Batch) (int, error) {
	n := rapid.IntRange(1, len(batch.Messages)).Draw(b.t, "room")
	for _, m := range batch.Messages[:n] {
		b.taken = append(b.taken, m.Oversize)
	}
	return n, nil
}

func TestNothingIsAcknowledgedBeforeItIsBuffered(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		stored := rapid.SliceOf(rapid.Bool()).Draw(t, "stored")
		var batch ingest.Batch
		for i := range stored {
			batch.Messages = append(batch.Messages, ingest.Message{Oversize: uint32(i + 1)}) // stubs, which need no hub
		}
		buffer := &sippingBuffer{t: t}
		side := storageSide{
			Router: &Router{received: new(metrics.Counter), storedSet: &topic.Set{}}, buffer: buffer,
			wants: func(m *ingest.Message) bool { return stored[m.Oversize-1] },
		}
		acknowledged := -1
		err := side.Deliver(context.Background(), batch, func(n int) {
			var due []uint32
			for i, wanted := range stored[:n] {
				if wanted {
					due = append(due, uint32(i+1))
				}
			}
			if acknowledged = n; !slices.Equal(buffer.taken, due) {
				t.Fatalf("acknowledged %d with %v buffered, want %v", n, buffer.taken, due)
			}
		})
		if err != nil || acknowledged != len(stored) {
			t.Fatalf("acknowledged %d of %d: %v", acknowledged, len(stored), err)
		}
	})
}

func TestReliefLastsUntilTheBacklogIsCaughtUp(t *testing.T) {
	var f relief
	var waited time.Duration
	for _, phase := range []struct {
		name          string
		wait          time.Duration
		storage, live int64
		storageUp, on bool
	}{
		{"flat out", tickEvery * 6 / 10, 25000, 0, true, false},
		{"buffer full", tickEvery, 0, 0, true, true},
		{"catching up", 0, 25000, 250, true, true},
		{"broker away", 0, 0, 0, false, true},
		{"falling behind", 0, 100, 250, true, true},
		{"level", 0, 252, 250, true, false},
	} {
		for range settleTicks {
			waited += phase.wait
			f.onStorage.Add(phase.storage)
			f.onLive.Add(phase.live)
			f.tick(waited, tickEvery, phase.storageUp)
			f.liveFeeds.Store(f.on.Load())
		}
		if f.on.Load() != phase.on {
			t.Fatalf("%s: relief is %v", phase.name, f.on.Load())
		}
	}
}
