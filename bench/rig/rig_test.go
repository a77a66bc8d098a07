package rig

import (
	"crypto/tls"
	"slices"
	"testing"
)

func TestClientDeliversAtEveryQoS(t *testing.T) {
	t.Parallel()
	b := StartBroker(t, BrokerOptions{MaxQueued: 10_000, Users: map[string]string{"gateway": "secret"}, ACL: "user gateway\ntopic a"})
	subscriber, err := Dial(b.Addr, ClientOptions{ID: "reader", Username: "gateway", Password: "secret"})
	Check(t, err)
	defer subscriber.Close()
	Check(t, subscriber.Subscribe("a", 2))
	for qos := range byte(3) {
		b.Publish(slices.Repeat([]Message{{Topic: "a", QoS: qos}}, 500)...)
		Eventually(t, "every message", func() bool { return len(subscriber.Received()) == 500*int(qos+1) })
	}
	if got := b.Subscriptions(); !slices.Equal(got, []string{"reader 2 a"}) {
		t.Errorf("subscriptions: %q", got)
	}
	if _, err := Dial(b.Addr, ClientOptions{}); err == nil {
		t.Error("an anonymous client got in")
	}
}

func TestBrokerKeepsItsPortsAndSessions(t *testing.T) {
	t.Parallel()
	b := StartBroker(t, BrokerOptions{Persistence: true, TLS: true})
	b.Publish(Message{Topic: "a", Payload: []byte("kept"), Retain: true})
	b.Stop()
	if Listening(b.Addr) {
		t.Fatal("the reserved port accepts connections")
	}
	b.Start()
	c := b.Client()
	Check(t, c.Subscribe("a", 0))
	Eventually(t, "the retained message", func() bool { return len(c.Received()) == 1 })
	conn, err := tls.Dial("tcp", b.TLSAddr, b.Certs.Trust)
	Check(t, err)
	Check(t, conn.Close())
	if b.CPU() <= 0 || b.PeakRSS() < 1<<20 {
		t.Errorf("CPU %v, peak memory %d", b.CPU(), b.PeakRSS())
	}
}

func TestProxyHoldsAndCuts(t *testing.T) {
	t.Parallel()
	b := StartBroker(t, BrokerOptions{})
	watcher := b.Client()
	Check(t, watcher.Subscribe("#", 0))
	p := StartProxy(t, b.Addr)
	c, err := Dial(p.Addr, ClientOptions{})
	Check(t, err)
	defer c.Close()

	p.BlackHole()
	Check(t, c.Publish(Message{Topic: "held"}))
	Check(t, c.Flush())
	b.Publish(Message{Topic: "direct"})
	p.Heal()
	Check(t, c.Sync())

	p.HoldRequests()
	Check(t, c.Publish(Message{Topic: "lost"}))
	Check(t, c.Flush())
	p.Down()
	if Listening(p.Addr) {
		t.Error("a link that is down accepts connections")
	}
	p.Heal()
	if c.Sync() == nil {
		t.Error("a connection survived the cut")
	}

	Check(t, watcher.Sync())
	if got := watcher.Received(); len(got) != 2 || got[0].Topic != "direct" || got[1].Topic != "held" {
		t.Errorf("received %v", got)
	}
}
