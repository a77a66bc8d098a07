package broker

import (
	"bytes"
	"context"
	"hash/crc32"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	v5 "github.com/eclipse/paho.golang/packets"
	"go.uber.org/goleak"
	"go.uber.org/zap"

	"github.com/spillway-edge/spillway/ingest"
	"github.com/spillway-edge/spillway/ingest/health"
	"github.com/spillway-edge/spillway/ingest/topic"
)

// These tests script a broker, for exchanges that Mosquitto cannot be made to show
// on demand. The end-to-end tests cover the rest against the real one.

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const patience = 20 * time.Second

type delivery struct {
	payloads   []string
	unreleased []uint16
	// take is answered with how many messages to acknowledge. Fewer than all blocks
	// the handler until the connection ends.
	take chan int
}

type script struct {
	*testing.T
	mon        *health.Monitor
	listener   *net.TCPListener
	conn       net.Conn
	deliveries chan delivery
}

func (s *script) Linked(bool) {}

func (s *script) Deliver(ctx context.Context, batch ingest.Batch, acknowledge func(int)) error {
	d := delivery{take: make(chan int, 1)}
	for _, e := range batch.Unreleased {
		d.unreleased = append(d.unreleased, e.ID)
	}
	for _, m := range batch.Messages {
		d.payloads = append(d.payloads, string(m.Payload))
	}
	s.deliveries <- d
	select {
	case n := <-d.take:
		if acknowledge(n); n == len(batch.Messages) {
			return nil
		}
	case <-ctx.Done():
	}
	<-ctx.Done()
	return ctx.Err()
}

func start(t *testing.T, storage Storage, adjust func(*Options)) *script {
	t.Parallel()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	s := &script{T: t, listener: listener, mon: health.NewMonitor(zap.NewNop()), deliveries: make(chan delivery, 16)}
	var o Options
	o.SetDefaults()
	o.URL, o.ClientID, o.Reconnect.InitialDelay = "tcp://"+listener.Addr().String(), "gw", 1
	if adjust != nil {
		adjust(&o)
	}
	if storage.Dir == "" {
		storage.Dir = t.TempDir()
	}
	client := New(Config{Options: o, Storage: &storage}, s, s.mon)
	var running sync.WaitGroup
	running.Go(func() { client.Run(t.Context()) })
	t.Cleanup(func() {
		_ = listener.Close()
		_ = s.conn.Close()
		running.Wait()
	})
	return s
}

// accept takes the next connection and returns the protocol level of its CONNECT.
func (s *script) accept() byte {
	s.Helper()
	if s.conn != nil {
		_ = s.conn.Close()
	}
	_ = s.listener.SetDeadline(time.Now().Add(patience))
	conn, err := s.listener.Accept()
	if err != nil {
		s.Fatal(err)
	}
	s.conn = conn
	_ = conn.SetDeadline(time.Now().Add(patience))
	return s.read()[8]
}

func (s *script) welcome(sessionPresent bool) {
	s.accept()
	s.send(encode5(&v5.Connack{SessionPresent: sessionPresent, Properties: &v5.Properties{}}))
}

func (s *script) send(packets ...[]byte) {
	s.Helper()
	if _, err := s.conn.Write(slices.Concat(packets...)); err != nil {
		s.Fatal(err)
	}
}

// read returns the client's next packet. All are shorter than 128 bytes.
func (s *script) read() []byte {
	s.Helper()
	packet := make([]byte, 2, 130)
	_, err := io.ReadFull(s.conn, packet)
	if err == nil {
		packet = packet[:2+packet[1]]
		_, err = io.ReadFull(s.conn, packet[2:])
	}
	if err != nil {
		s.Fatal(err)
	}
	return packet
}

func (s *script) expect(packets ...[]byte) {
	s.Helper()
	for _, want := range packets {
		if got := s.read(); !bytes.Equal(got, want) {
			s.Fatalf("the client sent % x, want % x", got, want)
		}
	}
}

func (s *script) delivered(take int, unreleased []uint16, payloads ...string) {
	s.Helper()
	select {
	case d := <-s.deliveries:
		if !slices.Equal(d.payloads, payloads) || !slices.Equal(d.unreleased, unreleased) {
			s.Fatalf("delivered %q with ids %v, want %q with %v", d.payloads, d.unreleased, payloads, unreleased)
		}
		d.take <- take
	case <-time.After(patience):
		s.Fatal("nothing was delivered")
	}
}

func (s *script) awaitProblem(code string) {
	s.Helper()
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if slices.ContainsFunc(s.mon.Problems(), func(p health.Problem) bool { return p.Code == code }) {
			return
		}
	}
	s.Fatalf("no %s among %v", code, s.mon.Problems())
}

func message(qos byte, id uint16, dup bool, payload string) []byte {
	return encode5(&v5.Publish{Topic: "t", QoS: qos, PacketID: id, Duplicate: dup, Payload: []byte(payload)})
}

func ack(kind byte, id byte) []byte { return []byte{kind << 4, 2, 0, id} }

func TestOnlyAResentHeldIDIsSuppressed(t *testing.T) {
	s := start(t, Storage{Unreleased: []ingest.Exchange{exchange(1, "taken before"), exchange(2, "id reused"), exchange(5, "forgotten")}}, nil)
	s.welcome(true)
	s.send(message(2, 1, true, "taken before"), message(2, 2, false, "id reused"), message(2, 3, true, "never seen"),
		message(1, 4, true, "qos 1"), message(2, 5, true, "another"))
	s.delivered(4, []uint16{1, 2, 3, 5}, "id reused", "never seen", "qos 1", "another")
	s.expect(ack(pubrec, 1), ack(pubrec, 2), ack(pubrec, 3), ack(puback, 4), ack(pubrec, 5))

	s.send(ack(pubrel, 1), ack(pubrel, 99))
	s.delivered(0, []uint16{2, 3, 5})
	s.expect(ack(pubcomp, 1), ack(pubcomp, 99))
}

// exchange is what the log holds for message(2, id, _, payload), as docs/log-format.md says.
func exchange(id uint16, payload string) ingest.Exchange {
	return ingest.Exchange{ID: id, Digest: uint16(crc32.ChecksumIEEE([]byte("t" + payload)))}
}

func TestAMessageThatReusedAHeldIDAndWasNotTakenComesAgain(t *testing.T) {
	s := start(t, Storage{Unreleased: []ingest.Exchange{exchange(1, "forgotten")}}, nil)
	s.welcome(true)
	s.send(message(2, 1, false, "no room"))
	s.delivered(0, []uint16{1}, "no room")

	s.welcome(true)
	s.delivered(0, nil)
	s.send(message(2, 1, true, "no room"))
	s.delivered(1, []uint16{1}, "no room")
}

func TestAMessageThatWasNotTakenComesAgain(t *testing.T) {
	s := start(t, Storage{}, nil)
	s.welcome(false)
	s.send(message(2, 1, false, "a"), message(2, 2, false, "b"), message(0, 0, false, "c"))
	s.delivered(1, []uint16{1, 2}, "a", "b", "c")
	s.expect(ack(pubrec, 1))

	s.welcome(true)
	s.delivered(0, []uint16{1}) // what a stop must save, or "a" would be stored twice
	s.send(message(2, 1, true, "a"), message(2, 2, true, "b"))
	s.delivered(1, []uint16{1, 2}, "b")
	s.expect(ack(pubrec, 1), ack(pubrec, 2))
	if n := s.mon.Metrics.GetOrCreateCounter("spillway_broker_abandoned_total").Get(); n != 1 {
		t.Errorf("%d messages counted as lost, want the one at QoS 0", n)
	}
}

// A logged id whose message was not taken would suppress that message after a restart.
func TestSalvagedMessagesCarryOnlyTheIDsThatWereTaken(t *testing.T) {
	s := start(t, Storage{}, nil)
	s.welcome(false)
	s.send(message(2, 1, false, "no room"))
	s.delivered(0, []uint16{1}, "no room")
	s.send(message(0, 0, false, "small"))

	s.welcome(true)
	s.delivered(0, nil)
	s.delivered(1, nil, "small")
}

// The broker may have made a new, empty session for a CONNECT whose answer we missed.
func TestAMissedAnswerMakesAResumedSessionSubscribeAgain(t *testing.T) {
	sink := topic.Subscription{Filter: "t", QoS: 1}
	s := start(t, Storage{Sinks: []topic.Subscription{sink}}, nil)
	s.welcome(false)
	s.expect(mqtt5{}.subscribe(1, request{Subscription: sink}))
	s.send([]byte{suback << 4, 4, 0, 1, 0, 1})
	s.expect(pingPacket)

	s.accept()
	s.send(encode5(&v5.Connack{ReasonCode: byte(refusedUnavailable), Properties: &v5.Properties{}}))
	s.welcome(true)
	s.send(message(1, 1, false, "a"))
	s.delivered(1, nil, "a")
	s.expect(ack(puback, 1)) // and no SUBSCRIBE before it

	s.accept()
	s.welcome(true)
	s.expect(mqtt5{}.subscribe(2, request{Subscription: sink}))
}

func TestReceiptsStayWithinTheBrokersReceiveMaximum(t *testing.T) {
	s := start(t, Storage{Durable: true}, nil)
	s.accept()
	s.send(encode5(&v5.Connack{Properties: &v5.Properties{ReceiveMaximum: new(uint16(2))}}))
	s.send(message(2, 1, false, "a"), message(2, 2, false, "b"), message(2, 3, false, "c"), message(1, 4, false, "d"))
	s.delivered(4, []uint16{1, 2, 3}, "a", "b", "c", "d")
	s.expect(ack(pubrec, 1), ack(pubrec, 2), ack(puback, 4))

	s.send(ack(pubrel, 1))
	s.delivered(0, []uint16{2, 3})
	s.expect(ack(pubcomp, 1), ack(pubrec, 3))
}

func TestReceiptsStayWithinMosquittosDefaultWindowOn311(t *testing.T) {
	s := start(t, Storage{Durable: true}, func(o *Options) { o.ProtocolVersion = "3" })
	s.accept()
	s.send([]byte{0x20, 2, 0, 0})
	var held []uint16
	for id := byte(1); id <= 21; id++ {
		held = append(held, uint16(id))
		s.send([]byte{0x34, 6, 0, 1, 't', 0, id, 'x'})
		if s.delivered(1, held, "x"); id <= 20 {
			s.expect(ack(pubrec, id))
		}
	}
	s.send(ack(pubrel, 1))
	s.delivered(0, held[1:])
	s.expect(ack(pubcomp, 1), ack(pubrec, 21))
}

func TestANewSessionDropsHeldIDsFirst(t *testing.T) {
	s := start(t, Storage{Unreleased: []ingest.Exchange{exchange(1, "new")}}, nil)
	s.welcome(false)
	s.delivered(0, nil)
	s.send(message(2, 1, true, "new"))
	s.delivered(1, []uint16{1}, "new")
}

func TestAutoFallsBackTo311(t *testing.T) {
	for name, answer := range map[string][]byte{"old refusal": {0x20, 2, 0, 1}, "new refusal": {0x20, 3, 0, 0x84, 0}, "hang-up": nil} {
		t.Run(name, func(t *testing.T) {
			s := start(t, Storage{}, nil)
			first := s.accept()
			s.send(answer)
			if second := s.accept(); first != 5 || second != 4 {
				t.Fatalf("tried protocol levels %d and %d", first, second)
			}
			s.send([]byte{0x20, 2, 0, 0}, []byte{0x32, 6, 0, 1, 't', 0, 9, 'x'})
			s.delivered(1, nil, "x")
			s.expect(ack(puback, 9))
		})
	}
}

func TestAnUnansweredPingCausesAnOrderlyReconnect(t *testing.T) {
	s := start(t, Storage{}, func(o *Options) { o.KeepAlive = 2 })
	s.welcome(false)
	s.expect(pingPacket)
	s.send(ack(unsuback, 9)) // the link is alive, but the ping's answer was discarded
	for p := s.read(); !bytes.Equal(p, disconnectPacket); p = s.read() {
		s.send([]byte{pingresp << 4, 0})
	}
	s.accept()
}

func TestARefusedSubscriptionIsNamedAndRetried(t *testing.T) {
	s := start(t, Storage{Sinks: []topic.Subscription{{Filter: "a/#", QoS: 1}}}, func(o *Options) { o.KeepAlive = 2 })
	s.welcome(false)
	answer := func(code byte) {
		p := s.read()
		for ; bytes.Equal(p, pingPacket); p = s.read() {
			s.send([]byte{pingresp << 4, 0})
		}
		s.send([]byte{suback << 4, 4, p[2], p[3], 0, code})
	}
	answer(0x87)
	s.awaitProblem("broker-subscription-refused")
	answer(0)
	s.awaitProblem("broker-qos-lowered")
}

// testdata/session-v1.json is a released format: it must keep opening.
func TestSessionFileVersion1(t *testing.T) {
	dir := t.TempDir()
	fixture, err := os.ReadFile("testdata/session-v1.json")
	if err == nil {
		err = os.WriteFile(filepath.Join(dir, memoryFile), fixture, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	sinks := []topic.Subscription{{Filter: "sensors/#"}, {Filter: "sensors/new"}}
	if fresh := loadMemory(dir, "gw", sinks, health.NewMonitor(zap.NewNop())).fresh.Matching("sensors/new"); !slices.Equal(fresh, []string{"sensors/new"}) {
		t.Errorf("new to the session: %v", fresh)
	}
	s := start(t, Storage{Dir: dir, Sinks: sinks}, nil)
	s.welcome(true)
	s.expect(mqtt5{}.subscribe(1, request{Subscription: sinks[0]}), mqtt5{}.unsubscribe(2, "alarms/#"), mqtt5{}.unsubscribe(3, "old/#"))
}

func TestAChangeIsRememberedUntilTheBrokerHasHadTimeToSaveIt(t *testing.T) {
	dir := t.TempDir()
	load := func() *memory { return loadMemory(dir, "gw", nil, health.NewMonitor(zap.NewNop())) }
	m := load()
	m.connected(true)
	m.subscribing([]request{{Subscription: topic.Subscription{Filter: "t"}}})
	if m.stopped(savedWithin / 2); !slices.Equal(load().Changed, []string{"t"}) {
		t.Errorf("after a short connection: %v", load().Changed)
	}
	if m.stopped(savedWithin); len(load().Changed) > 0 {
		t.Errorf("after a long connection: %v", load().Changed)
	}
}
