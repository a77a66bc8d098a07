package sink

import (
	"regexp"
	"testing"

	"github.com/spillway-edge/spillway/bench/rig"
	"github.com/spillway-edge/spillway/ingest/sink/document"
)

// newPair returns a leader, and a follower for which no message is ever overdue by age.
func newPair(t *testing.T, strategy string) (leader, follower *gateway) {
	leader = newGateway(t)
	follower = gatewayOn(t, leader.db)
	leader.Gateway, follower.Gateway = "$one", "two"
	for _, g := range []*gateway{leader, follower} {
		g.IDStrategy, g.SingleWriter.Enabled, g.SingleWriter.LockTTL, g.SingleWriter.HeartbeatInterval = strategy, true, 3_600_000, 100
		g.Drain.ShutdownTimeout = 60_000
		g.start()
		g.await("a leader", func() bool { return g.Status().Leader == "$one" })
	}
	if leader.Role() != roleLeader || follower.Role() != roleFollower {
		t.Fatalf("the roles are %s and %s", leader.Role(), follower.Role())
	}
	return leader, follower
}

func TestTheLeaseFormatAndItsHandOver(t *testing.T) {
	t.Parallel()
	leader, follower := newPair(t, document.ContentHash)
	// Gateways of different versions must understand each other's lease.
	format := regexp.MustCompile(`^\{"_id": "writer","holder": "\$one","instance": "\w+","expiresAt": \{"\$date":\{"\$numberLong":"\d+"\}\}\}$`)
	if lease := leader.find("mqtt-leader"); len(lease) != 1 || !format.MatchString(lease[0].String()) {
		t.Errorf("the lease is %v", lease)
	}
	leader.await("the TTL index", func() bool {
		return !leader.command(`{"listIndexes": "mqtt-leader"}`).Lookup("cursor", "firstBatch", "1", "expireAfterSeconds").IsZero()
	})
	leader.stop()
	follower.await("the lease, an hour before it runs out", func() bool { return follower.Role() == roleLeader })
}

func TestAFollowerDropsWhatIsStoredAndKeepsTheRest(t *testing.T) {
	t.Parallel()
	for _, strategy := range []string{document.PayloadField, document.ContentHash} {
		leader, follower := newPair(t, strategy)
		payloads := append(numbered(0, 10), version(0, "changed"))
		leader.receive(payloads[:10]...)
		follower.receive(payloads...)
		follower.await("ten to be dropped", func() bool { return follower.buffer.Len() == 1 })
		if rig.Poll(2*lookInterval, func() bool { return follower.buffer.Len() == 0 }) || follower.Status().Written > 0 {
			t.Errorf("%s: the follower has not waited: %+v", strategy, follower.Status())
		}
		leader.stop()
		if strategy == document.PayloadField {
			payloads = payloads[1:]
		}
		follower.want("events", payloads...)
	}
}

func TestAFollowerIsNotFooledByAnOlderDocumentWithTheSameContent(t *testing.T) {
	t.Parallel()
	leader, follower := newPair(t, document.PayloadField)
	for _, g := range []*gateway{leader, follower} {
		g.receive(version(1, "off"))
		g.awaitEmpty()
	}
	follower.receive(version(1, "on"), version(1, "off"))
	rig.Poll(2*lookInterval, func() bool { return follower.buffer.Len() == 0 }) // a chance to be fooled
	leader.receive(version(1, "on"))
	leader.awaitEmpty()
	leader.stop()
	follower.want("events", version(1, "off"))
}

func TestAFollowerWritesWhenItsBufferFillsOrItStops(t *testing.T) {
	t.Parallel()
	leader, follower := newPair(t, document.PayloadField)
	payloads := numbered(0, 5000)
	leader.receive(payloads[100:200]...)
	leader.awaitEmpty()
	follower.receive(payloads...)
	follower.want("events", payloads...)

	follower.receive(`{"messageId":"last"}`)
	follower.stop()
	follower.want("events", append(payloads, `{"messageId":"last"}`)...)
	if s := follower.Status(); s.Written != 4901 || s.Duplicates != 0 || leader.Role() != roleLeader {
		t.Errorf("%+v", s)
	}
}
