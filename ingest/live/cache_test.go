package live

import (
	"bytes"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/spillway-edge/spillway/ingest"
	"github.com/spillway-edge/spillway/ingest/setting"
)

func TestCacheIsAnLRUOfLastValues(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.IntRange(1, 5).Draw(t, "size")
		h := newHub(func(o *Options) { o.CacheSize = size })
		values, byUse := map[string]string{}, []string{}
		forget := func(name string) { byUse = slices.DeleteFunc(byUse, func(n string) bool { return n == name }) }
		names := rapid.SampledFrom([]string{"a", "b", "c/d", "e", "a/long/er/topic", "f", "g"})
		t.Repeat(map[string]func(*rapid.T){
			"publish": func(t *rapid.T) {
				name := names.Draw(t, "topic")
				payload := strings.Repeat(rapid.StringN(1, 1, -1).Draw(t, "rune"), rapid.SampledFrom([]int{0, 1, 2, 9, 300}).Draw(t, "length"))
				publish(h, name, payload)
				forget(name)
				if delete(values, name); payload != "" {
					values[name], byUse = payload, append(byUse, name)
				}
				if len(byUse) > size {
					delete(values, byUse[0])
					byUse = byUse[1:]
				}
			},
			"read": func(t *rapid.T) {
				name := names.Draw(t, "topic")
				m, found := h.Last(name, nil)
				if want, cached := values[name]; found != cached || m.Text() != want || found && m.Topic != name {
					t.Fatalf("Last(%s) = %s %q, %v; want %q, %v", name, m.Topic, m.Payload, found, want, cached)
				}
				if found {
					forget(name)
					byUse = append(byUse, name)
				}
			},
			"": func(t *rapid.T) {
				if got, want := h.Topics("#"), slices.Sorted(slices.Values(byUse)); !slices.Equal(got, want) {
					t.Fatalf("cached %q, want %q", got, want)
				}
				var cost int64
				for _, e := range h.cache.entries {
					cost += int64(e.cost)
				}
				if cost != h.cache.small.bytes {
					t.Fatalf("the entries cost %d, but %d is counted", cost, h.cache.small.bytes)
				}
			},
		})
	})
}

func TestCacheKeepsTheWholeMessageButNotItsBatch(t *testing.T) {
	for _, size := range []int{5, LargePayload + 1} {
		h := newHub()
		l := listen(h, "a")
		m := ingest.Message{
			Topic: "a", Payload: bytes.Repeat([]byte{'x'}, size), QoS: 2, Retain: true, ReceivedAt: 7,
			MQTT5: &ingest.Properties{ContentType: "text/plain"},
		}
		want := m.AppendJSON(nil)
		h.Publish([]ingest.Message{m})
		clear(m.Payload)
		cached, _ := h.Last("a", nil)
		publish(h, "a", strings.Repeat("y", size))
		for _, got := range []ingest.Message{cached, l.drain()[0].Message} {
			if !bytes.Equal(got.AppendJSON(nil), want) {
				t.Errorf("got %.100s, want %.100s", got.AppendJSON(nil), want)
			}
		}
	}
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestEverNewTopicsStayWithinTheBoundInBytes(t *testing.T) {
	const bound = 2 * setting.MB
	before := liveHeap()
	h := newHub(func(o *Options) { o.CacheMaxBytes = bound })
	for i := range 100_000 {
		publish(h, fmt.Sprintf("devices/%d/state", i), strings.Repeat("x", 20+i%200))
	}
	if used := liveHeap() - before; used > int64(bound)*5/4 {
		t.Errorf("the cache occupies %d bytes, with a bound of %d", used, bound)
	}
	if _, found := h.Last("devices/99999/state", nil); !found {
		t.Error("the newest topic is not cached")
	}
	if cached := h.Stats().CachedMessages; uint64(cached)+h.cache.evicted.Get() != 100_000 {
		t.Errorf("%d cached and %d evicted", cached, h.cache.evicted.Get())
	}
}

func TestLargeValuesDoNotPushOutSmallOnes(t *testing.T) {
	h := newHub(func(o *Options) { o.CacheMaxBytes = setting.MB })
	publish(h, "reading", "1")
	publish(h, "too-large", "small at first", strings.Repeat("x", 2<<20))
	for _, name := range []string{"camera/1", "camera/2"} {
		publish(h, name, strings.Repeat("x", 900<<10))
	}
	if got, want := h.Topics("#"), []string{"camera/2", "reading"}; !slices.Equal(got, want) {
		t.Errorf("cached %q, want %q", got, want)
	}
}

func TestCacheCanBeSwitchedOff(t *testing.T) {
	h := newHub(func(o *Options) { o.Cache = false })
	publish(h, "a", "1")
	l := listen(h, "#")
	publish(h, "a", "2")
	l.want(t, "a=2")
	if _, found := h.Last("a", nil); found {
		t.Error("a value is cached")
	}
}

func TestTopicsThatAreNoLongerCarriedAreForgotten(t *testing.T) {
	h := newHub()
	publish(h, "a/1", "x")
	publish(h, "b/1", "x")
	h.Carry(subs("a/#"))
	if got := h.Topics("#"); !slices.Equal(got, []string{"a/1"}) {
		t.Errorf("cached %q", got)
	}
}

func TestWildcardReadMissesNoTopicThatChangesMeanwhile(t *testing.T) {
	h := newHub()
	batch := readings(3*scanStep, 3*scanStep)
	h.Publish(batch)
	done := make(chan struct{})
	go func() {
		defer close(done)
		for i := range 10 * len(batch) {
			at := i * 7919 % len(batch)
			h.Publish(batch[at : at+1])
		}
	}()
	for !signalled(done) {
		if got := len(h.Topics("sensors/#")); got != len(batch) {
			t.Fatalf("%d topics of %d", got, len(batch))
		}
	}
}
