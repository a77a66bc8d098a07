package live

import (
	"fmt"
	"testing"

	"github.com/spillway-edge/spillway/ingest"
)

// readings returns n messages of a usual size, spread over so many topics.
func readings(n, topics int) []ingest.Message {
	batch := make([]ingest.Message, n)
	for i := range batch {
		batch[i] = ingest.Message{Topic: fmt.Sprintf("sensors/line1/machine%07d", i%topics), Payload: make([]byte, 110)}
	}
	return batch
}

func TestPublishAllocatesNothingForAKnownTopicThatNobodyWatches(t *testing.T) {
	h, batch := newHub(), readings(100, 10)
	for range 2 {
		if allocations := testing.AllocsPerRun(10, func() { h.Publish(batch) }); allocations != 0 {
			t.Errorf("%v allocations a batch", allocations)
		}
		listen(h, "other/#")
	}
}

func BenchmarkPublish(b *testing.B) {
	const batchSize = 500
	for _, c := range []struct {
		name              string
		topics, listeners int
		filter            func(i int) string
	}{
		{name: "no listeners", topics: 100},
		{name: "ever new topics", topics: 300_000},
		{"10 other filters", 100, 10, func(i int) string { return fmt.Sprintf("sensors/line1/other%d", i) }},
		{"10000 other filters", 100, 10_000, func(i int) string { return fmt.Sprintf("sensors/line1/other%d", i) }},
		{"1 stuck listener", 100, 1, func(int) string { return "sensors/#" }},
		{"1000 stuck listeners", 100, 1000, func(int) string { return "sensors/#" }},
	} {
		b.Run(c.name, func(b *testing.B) {
			h, all := newHub(), readings(max(c.topics, batchSize), c.topics)
			for i := range c.listeners {
				listen(h, c.filter(i)).drain()
			}
			for at := 0; b.Loop(); at = (at + batchSize) % len(all) {
				h.Publish(all[at : at+batchSize])
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*batchSize), "ns/message")
		})
	}
}
