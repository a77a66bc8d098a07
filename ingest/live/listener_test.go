package live

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/VictoriaMetrics/metrics"
	"pgregory.net/rapid"

	"github.com/spillway-edge/spillway/ingest/topic"
)

// Against a list of all that was published: a client that comes and goes gets every
// matching message once and in order, or else a gap where it missed some.
func TestListenerMissesNothingWithoutAGap(t *testing.T) {
	names := []string{"a", "a/x", "a/y", "b/x", "b/y", "$SYS/x"}
	rapid.Check(t, func(t *rapid.T) {
		h := newHub()
		filters := rapid.SliceOfN(rapid.SampledFrom(append([]string{"#", "a/#", "+/x", "+/+", "b/+"}, names...)), 1, 4).Draw(t, "filters")
		request := Request{Subscriptions: subs(filters...), Capacity: rapid.SampledFrom([]int{2, 1000}).Draw(t, "capacity")}
		l := subscribe(h, request)
		var (
			owed        []string
			away, aware bool
			sent        int
		)
		read := func(events []*Event) {
			for _, e := range events {
				if e.Kind == Gap && request.Capacity == 1000 {
					t.Fatalf("a gap (%s) although everything fits", e.Reason)
				}
				if aware = aware || e.Kind == Gap; e.Kind != Message {
					continue
				}
				i := slices.Index(owed, describe(e))
				if i < 0 || i > 0 && !aware {
					t.Fatalf("got %s while owed %q", describe(e), owed)
				}
				owed = owed[i+1:]
			}
			aware = aware && len(owed) > 0
		}
		t.Repeat(map[string]func(*rapid.T){
			"publish": func(t *rapid.T) {
				name := rapid.SampledFrom(names).Draw(t, "topic")
				sent++
				publish(h, name, strconv.Itoa(sent))
				if slices.ContainsFunc(filters, func(f string) bool { return topic.Match(f, name) }) {
					owed = append(owed, name+"="+strconv.Itoa(sent))
				}
			},
			"read": func(t *rapid.T) {
				if away {
					t.Skip()
				}
				if read(l.drain()); len(owed) > 0 {
					t.Fatalf("never got %q", owed)
				}
			},
			"leave or return": func(*rapid.T) {
				if away = !away; away {
					l.Close()
					return
				}
				request.Resume = &l.at
				l = subscribe(h, request)
			},
			"trim": func(*rapid.T) { h.trim() },
		})
	})
}

func TestReplayComesFirstAndOldestFirst(t *testing.T) {
	for _, filters := range [][]string{{"s/#"}, {"s/a", "s/b", "s/c"}, {"s/+", "+/a", "s/b"}} {
		h := newHub()
		publish(h, "s/b", "1")
		publish(h, "s/c", "2")
		publish(h, "s/a", "3")
		publish(h, "s/b", "4")
		publish(h, "other", "5")
		h.Last("s/c", nil) // a read does not make a value younger
		l := listen(h, filters...)
		publish(h, "s/d/e", "")
		publish(h, "s/a", "6")
		want := []string{"last s/c=2", "last s/b=4", "s/a=6"}
		if filters[0] == "s/#" {
			want = slices.Insert(want, 2, "s/d/e=")
		}
		l.want(t, want...)
	}
}

func TestReplayJoinsLiveEventsWithoutHoleOrRepeat(t *testing.T) {
	const topics, rounds = 2 * scanStep, 4
	h := newHub()
	round := func(n int) {
		for i := range topics {
			publish(h, fmt.Sprint("s/", i*(2*n+1)%topics), strconv.Itoa(n))
		}
	}
	round(0)
	done := make(chan struct{})
	go func() {
		defer close(done)
		for n := 1; n < rounds; n++ {
			round(n)
		}
	}()
	l := listen(h, "s/#")
	events := l.drain()
	<-done
	last := map[string]int{}
	for _, e := range append(events, l.drain()...) {
		n, _ := strconv.Atoi(e.Message.Text())
		if before, seen := last[e.Message.Topic]; e.Kind == Gap || seen && n != before+1 {
			t.Fatalf("%s after %d", describe(e), before)
		}
		last[e.Message.Topic] = n
	}
	for i := range topics {
		if n := last[fmt.Sprint("s/", i)]; n != rounds-1 {
			t.Fatalf("s/%d ends at %d", i, n)
		}
	}
}

func TestResumeInTheMiddleOfAReplay(t *testing.T) {
	h := newHub()
	publish(h, "s/a", "1")
	publish(h, "s/b", "2")
	l := listen(h, "s/#")
	at, _ := l.Start().After(l.Take(nil)[0])
	l.Close()
	publish(h, "s/a", "3")
	resume(h, at, "s/#").want(t, "last s/b=2", "s/a=3")
}

func TestResumeBacklogIsNotHeldAgainstTheCapacity(t *testing.T) {
	h := newHub()
	l := listen(h, "a")
	l.Close()
	publish(h, "a", "1", "2", "3")
	subscribe(h, Request{Subscriptions: subs("a"), Capacity: 1, Resume: &l.at}).want(t, "a=1", "a=2", "a=3")
}

func TestResumeFromAnotherRunOrNonsenseHasAGap(t *testing.T) {
	h := newHub()
	publish(h, "a", "1")
	future := listen(h, "a").at
	future.horizon += 100
	for _, id := range []string{string(listen(newHub(), "a").at.Append(nil)), string(future.Append(nil)), "7", "x-y", "-1-2", "\x00"} {
		l := subscribe(h, Request{Subscriptions: subs("a"), Replay: true, Resume: new(ParsePosition(id))})
		l.want(t, "connected", "gap resume", "last a=1")
	}
}

func TestResumePastTheHistoryHasAGapAndWhatChanged(t *testing.T) {
	h := newHub()
	publish(h, "s/still", "0")
	l, quiet := listen(h, "s/#"), listen(h, "quiet")
	l.drain()
	l.Close()
	quiet.Close()
	publish(h, "s/changed", "1")
	publish(h, "quiet", "2")
	for range 1000 {
		publish(h, "s/noisy", strings.Repeat("x", 10_000))
	}
	if held := h.feeds.eventBytes; held > historyBytes+2*trimEvery {
		t.Errorf("the history has %d bytes", held)
	}
	events := resume(h, l.at, "s/#").drain()
	if got := []string{describe(events[0]), describe(events[1]), events[2].Message.Topic}; !slices.Equal(got, []string{"gap resume", "last s/changed=1", "s/noisy"}) {
		t.Errorf("got %q", got)
	}
	resume(h, quiet.at, "quiet").want(t, "quiet=2")
}

func TestResumeAcrossATimeWithoutSubscriptionHasAGap(t *testing.T) {
	h := newHub()
	l := listen(h, "a")
	l.Close()
	h.Carry(nil)
	resume(h, l.at, "a").want(t, "gap resume", "gap subscription")
	h.Carry(subs("a"))
	publish(h, "a", "1")
	resume(h, l.at, "a").want(t, "gap subscription", "a=1")
}

func TestSlowListenerLosesItsOldestAndNobodyElseDoes(t *testing.T) {
	h := newHub()
	slow, other := subscribe(h, Request{Subscriptions: subs("a"), Capacity: 2}), listen(h, "a")
	publish(h, "a", "1", "2", "3", "4", "5")
	if h.Stats(); slow.dropped.Get() != 3 {
		t.Errorf("%d drops are counted before it reads, want 3", slow.dropped.Get())
	}
	slow.want(t, "gap slow-client", "a=4", "a=5")
	other.want(t, "a=1", "a=2", "a=3", "a=4", "a=5")
}

func TestStuckListenersTogetherAreBoundedAndALargeMessageGetsThrough(t *testing.T) {
	h := newHub()
	healthy := listen(h, "camera")
	var stuck []*reader
	for i := range 50 {
		stuck = append(stuck, listen(h, fmt.Sprint("stuck/", i)))
	}
	const each = 40
	payload := strings.Repeat("x", 30_000)
	for i := range each * len(stuck) {
		publish(h, fmt.Sprint("stuck/", i%len(stuck)), payload)
		if h.feeds.eventBytes > maxEventBytes+2*trimEvery {
			t.Fatalf("%d bytes are held", h.feeds.eventBytes)
		}
	}
	publish(h, "camera", strings.Repeat("x", 15<<20), "after")
	if events := healthy.drain(); len(events) != 2 || len(events[0].Message.Payload) != 15<<20 {
		t.Errorf("the healthy listener got %d events", len(events))
	}
	for _, l := range stuck {
		if events := l.drain(); events[0].Kind != Gap || len(events) < 2 || uint64(len(events)-1)+l.dropped.Get() != each {
			t.Fatalf("%d events and %d counted drops of %d", len(events), l.dropped.Get(), each)
		}
	}
}

func TestFiltersAreBoundedAndIdleOnesGiveWay(t *testing.T) {
	h := newHub()
	deep := func(i int) Request {
		return Request{Subscriptions: subs(strconv.Itoa(i) + strings.Repeat("/x", 190)), Capacity: 1, Dropped: new(metrics.Counter)}
	}
	var open []*Listener
	for {
		l, err := h.Subscribe(deep(len(open)))
		if errors.Is(err, ErrTooManyFilters) {
			break
		}
		if open = append(open, l); len(open) > 1000 {
			t.Fatal("no listener is refused")
		}
	}
	open[0].Close()
	if _, err := h.Subscribe(deep(-1)); err != nil {
		t.Errorf("after one left: %v", err)
	}
}

func TestGapAndStatusReachWhomTheyConcern(t *testing.T) {
	h := newHub()
	inside, outside := listen(h, "a/x", "+/y"), listen(h, "b/x")
	publish(h, "a/x", "1")
	h.Gap(subs("a/#"))
	publish(h, "a/x", "2")
	inside.want(t, "a/x=1", "gap subscription", "a/x=2")
	outside.want(t)

	h.SetConnected(false)
	h.SetConnected(false)
	outside.want(t, "disconnected")
	listen(h, "c").want(t, "disconnected")
	outside.Close()
	h.SetConnected(true)
	resume(h, outside.at, "b/x").want(t, "connected")
	listen(h, "c").want(t)
}

func TestRateLimitConcernsOnlyListeners(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHub(func(o *Options) { o.MaxMessagesPerSecond = 2 })
		l := listen(h, "a")
		publish(h, "unheard", "1", "2", "3")
		publish(h, "a", "1", "2", "3", "4", "5")
		if m, _ := h.Last("a", nil); m.Text() != "5" {
			t.Errorf("the cache has %q", m.Payload)
		}
		time.Sleep(time.Second / 2)
		publish(h, "a", "6", "7")
		l.want(t, "a=1", "a=2", "gap rate-limit", "a=6", "gap rate-limit")
		if dropped := h.Stats().MessagesDropped; dropped != 4 {
			t.Errorf("%d dropped, want 4", dropped)
		}
	})
}

func TestDemandFollowsListenersAndLingers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHub()
		wantDemand := func(changed bool, want ...topic.Subscription) {
			t.Helper()
			synctest.Wait()
			if got, signal := h.Demand(), signalled(h.DemandChanged()); !slices.Equal(got, want) || signal != changed {
				t.Fatalf("demand %v, changed %v; want %v, %v", got, signal, want, changed)
			}
		}
		low, high := topic.Subscription{Filter: "a/#"}, topic.Subscription{Filter: "a/#", QoS: 2}
		first := listen(h, "a/#")
		wantDemand(true, low)
		second := subscribe(h, Request{Subscriptions: []topic.Subscription{{Filter: "a/b", QoS: 2}, low}})
		wantDemand(true, high)
		second.Close()
		wantDemand(true, low)
		first.Close()
		wantDemand(false, low)
		if stats := h.Stats(); stats.TopicFilters != 0 || stats.TotalListeners != 0 {
			t.Errorf("%+v", stats)
		}
		publish(h, "a/b", "1")
		time.Sleep(lingerFor)
		wantDemand(true)

		time.Sleep(resumableFor)
		wantDemand(false)
		if f := &h.feeds; len(f.byFilter) != 0 || !f.tree.Empty() || f.eventBytes != 0 || f.filterBytes != 0 {
			t.Errorf("left over: %d feeds, %d and %d bytes", len(f.byFilter), f.eventBytes, f.filterBytes)
		}
	})
}

func TestWakeUpsArePacedExceptForALoneEventOrABurst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHub()
		l := subscribe(h, Request{Subscriptions: subs("a"), Capacity: 40})
		wantWoken := func(what string, want bool) {
			t.Helper()
			synctest.Wait()
			if got := signalled(l.Ready()); got != want {
				t.Fatalf("%s: woken is %v", what, got)
			}
			if want {
				l.drain()
			}
		}
		wantWoken("at the start", true)
		publish(h, "a", "1")
		wantWoken("a lone event", true)
		publish(h, "a", "2")
		wantWoken("the next one", false)
		time.Sleep(pace)
		wantWoken("after the pace", true)
		publish(h, "a", slices.Repeat([]string{"3"}, 11)...)
		wantWoken("a quarter of the capacity", true)
	})
}

func TestEventIsEncodedOnceForAllListeners(t *testing.T) {
	h := newHub()
	listeners := []*reader{listen(h, "a"), listen(h, "a"), listen(h, "#")}
	publish(h, "a", "1")
	calls := 0
	for _, l := range listeners {
		got := l.drain()[0].AppendEncoded([]byte("<"), 1, func(dst []byte) []byte { calls++; return append(dst, "event"...) })
		if string(got) != "<event" || calls != 1 {
			t.Fatalf("%q after %d calls", got, calls)
		}
	}
}

func FuzzParsePosition(f *testing.F) {
	f.Add("1z-20-7")
	f.Add("1z-20")
	f.Fuzz(func(t *testing.T, text string) {
		p := ParsePosition(text)
		if again := ParsePosition(string(p.Append(nil))); again != p || p.seq > p.horizon {
			t.Fatalf("%q is %+v, then %+v", text, p, again)
		}
	})
}
