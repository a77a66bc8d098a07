package sink

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spillway-edge/spillway/bench/ledger"
	"github.com/spillway-edge/spillway/bench/rig"
	"github.com/spillway-edge/spillway/ingest"
	"github.com/spillway-edge/spillway/ingest/setting"
	"github.com/spillway-edge/spillway/ingest/sink/document"
)

func TestAMessageGoesOnceToEachCollection(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	g.addSink("sensors/+", "events").GatewayField = "unused"
	g.addSink("+/a", "copies")
	g.start()
	g.put(g.message("sensors/a", "both"), g.message("sensors/b/c", "one"), g.message("other/a", "other"))
	g.want("events", "both", "one")
	g.want("copies", "both", "other")
	if doc := g.find("events")[0]; !doc.Lookup("meta").IsZero() {
		t.Errorf("the second sink has shaped %s", doc)
	}
	if s := g.Status(); s.Written != 4 || s.Duplicates != 0 || g.Wants(&ingest.Message{Topic: "other/b"}) {
		t.Errorf("%+v", s)
	}
}

func TestStoreRetained(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	g.addSink("sensors/+", "always").StoreRetained = "always"
	g.addSink("#", "never").StoreRetained = "never"
	g.start()
	first, again, deep := g.message("sensors/a", "first"), g.message("sensors/a", "again"), g.message("sensors/a/b", "imported")
	first.Retain, again.Retain, deep.Retain, first.FirstFor = true, true, true, []string{"sensors/#", "#"}
	if !g.Wants(&first) || !g.Wants(&again) || g.Wants(&deep) {
		t.Error("Wants is wrong")
	}
	g.put(first, again, g.message("sensors/a", "live"))
	g.want("events", "first", "live")
	g.want("always", "first", "again", "live")
	g.want("never", "live")
	g.put(deep)
	g.want("events", "first", "live", "imported")
}

func TestARetryAddsNoCopy(t *testing.T) {
	t.Parallel()
	for strategy, twice := range map[string]bool{document.Auto: true, document.TopicTimestampHash: true, document.PayloadField: false, document.ContentHash: false} {
		t.Run(strategy, func(t *testing.T) {
			t.Parallel()
			g := newGateway(t)
			g.IDStrategy = strategy
			g.start()
			payloads := numbered(0, 20)
			g.leaveUnconfirmed(func() { g.receive(payloads...) })
			g.want("events", payloads...)
			if s := g.Status(); s.Duplicates != 20 || s.DeadLetters != 0 {
				t.Errorf("%+v", s)
			}

			g.receive(payloads[0]) // as the broker would redeliver it
			if twice {
				payloads = append(payloads, payloads[0])
			}
			g.want("events", payloads...)
		})
	}
}

func TestAnOutageIsReportedWhileIdleAndItsEndCutsTheWaitShort(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	g.Drain.RetryDelay = 3_600_000
	g.start()
	g.failCommand(`"failCommands": ["insert"], "errorCode": 8`, func() {
		g.receive("waits")
		g.awaitProblem("mongo-error", "failpoint")
	})
	g.proxy.Down()
	g.awaitProblem("mongo-refused", g.proxy.Addr)
	if g.Status().Connected || time.Since(g.Beat()) > rig.Patience {
		t.Errorf("%+v; the beat is at %v", g.Status(), g.Beat())
	}
	g.proxy.Heal()
	g.want("events", "waits")
	g.await("no problems", func() bool { return len(g.mon.Problems()) == 0 })
}

func TestAWriteThatHangsIsReportedAndRetried(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	g.open().link.Patience = 300 * time.Millisecond
	g.run()
	g.failCommand(`"failCommands": ["insert"], "blockConnection": true, "blockTimeMS": 4000`, func() {
		g.receive("slow")
		g.awaitProblem("mongo-slow", "300ms")
		g.await("a retry", func() bool { return g.Status().Retries > 0 })
	})
	g.want("events", "slow")
}

func TestPacing(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	g.Drain.FlushInterval, g.Drain.BatchSize, g.Drain.ShutdownTimeout = 3_600_000, 10, 3_600_000
	g.start()
	payloads := numbered(0, 16)
	g.receive(payloads[0]) // after a quiet spell
	g.want("events", payloads[:1]...)
	for _, payload := range payloads[1:11] { // a full batch
		g.receive(payload)
	}
	g.want("events", payloads[:11]...)
	g.receive(payloads[11:]...)
	if rig.Poll(200*time.Millisecond, func() bool { return g.buffer.Len() == 0 }) {
		t.Error("a part of a batch went before its time")
	}
	g.stop() // it drains, and then does not wait out the hour
	g.want("events", payloads...)
}

func TestStopInAnOutage(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	g.proxy.BlackHole()
	g.Drain.ShutdownTimeout = 3_600_000
	g.open().run()
	g.stop() // with nothing to write, at once

	g.Drain.ShutdownTimeout = 50
	g.open().run()
	g.receive("saved")
	g.stop()
	g.proxy.Heal()
	g.start()
	g.want("events", "saved")
}

func TestMissingRightsAreNamedAndWaitedOut(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	g.signInWith(`"find"`)
	if p := Probe(t.Context(), g.Config); p == nil || p.Code != "mongo-rights" {
		t.Errorf("the probe says %+v", p)
	}
	g.start()
	g.awaitProblem("mongo-rights", "insert on "+g.db.Name()+".events") // while idle
	g.receive("waits")
	g.await("a retry", func() bool { return g.Status().Retries > 1 })
	g.command(`{"grantPrivilegesToRole": "r", "privileges": [{"resource": {"db": "$DB", "collection": ""}, "actions": ["insert"]}]}`)
	g.want("events", "waits")
	g.want("mqtt-dead-letter")
	g.await("no problems", func() bool { return len(g.mon.Problems()) == 0 })
}

func TestProbe(t *testing.T) {
	t.Parallel()
	for want, edit := range map[string][2]string{
		"":                  {},
		"mongo-credentials": {"root:", "root:x"},
		"mongo-rights":      {"root:" + rig.ReplicaSetPassword + "@", ""},
		"mongo-tls":         {"tlsCAFile", "ignored"},
	} {
		g := newGateway(t)
		g.Sinks[0].Timeseries, g.Sinks[0].ExpireAfter = true, 60
		g.editURI(edit[0], edit[1])
		p := Probe(t.Context(), g.Config)
		if (p == nil) != (want == "") || p != nil && (p.Code != want || strings.Contains(p.Message, rig.ReplicaSetPassword)) {
			t.Errorf("the probe says %+v, want %q", p, want)
		}
		if created := g.command(`{"listCollections": 1}`).Lookup("cursor", "firstBatch", "0"); !created.IsZero() {
			t.Errorf("the probe has created %s", created)
		}
	}
}

func TestLargePayloadsGoInSmallBatches(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	large := strings.Repeat("x", maxLeaseBytes/3)
	g.open().receive(large, large, large, large)
	if n := len(g.lease(g.Drain.BatchSize).Messages); n != 2 {
		t.Errorf("a batch has %d", n)
	}
	g.run()
	g.want("events", large, large, large, large)
}

// BenchmarkStore is for profiles and allocations. Its time is mostly MongoDB's.
func BenchmarkStore(b *testing.B) {
	for _, strategy := range []string{document.Auto, document.PayloadField} {
		b.Run(strategy, func(b *testing.B) {
			g, l := newGateway(b), ledger.New(ledger.Options{})
			g.IDStrategy, g.IDField = strategy, "seq"
			g.Client.ConnectionString = setting.Secret(server.URI())
			messages := make([]ingest.Message, b.N)
			for i := range messages {
				r := l.Next()
				messages[i] = g.message(r.Topic, string(r.Payload))
			}
			g.start()
			b.ReportAllocs()
			b.ResetTimer()
			for chunk := range slices.Chunk(messages, 500) {
				g.put(chunk...)
			}
			g.awaitEmpty()
		})
	}
}
