package rig

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"golang.org/x/sys/unix"
)

// Message is an MQTT message.
type Message struct {
	Topic      string
	Payload    []byte
	QoS        byte
	Retain     bool
	Properties *packets.Properties
}

// ClientOptions are all optional.
type ClientOptions struct{ ID, Username, Password string }

// Client is a pipelined MQTT 5 client with a clean session. One goroutine at a time
// may send; any may call Confirmed, Received and Close.
type Client struct {
	conn       *net.TCPConn
	readerDone chan struct{}
	qos2Window int

	writeMu sync.Mutex
	out     *bufio.Writer

	mu              sync.Mutex
	changed         sync.Cond
	err             error
	sent, confirmed int // messages at QoS 1 and 2
	replies         int // PINGRESPs and SUBACKs
	received        []Message
}

// qos1Window ignores the broker's Receive Maximum. Mosquitto answers QoS 1 as it
// reads, so it never sees more than one message in flight.
const qos1Window = 4096

// Dial connects to the broker at addr.
func Dial(addr string, o ClientOptions) (*Client, error) {
	conn, err := net.DialTimeout("tcp", addr, Patience)
	if err != nil {
		return nil, err
	}
	c := &Client{conn: conn.(*net.TCPConn), out: bufio.NewWriterSize(conn, 64<<10), readerDone: make(chan struct{})}
	c.changed.L = &c.mu
	in := bufio.NewReaderSize(conn, 64<<10)
	if err := c.handshake(in, o); err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("connect to %s: %w", addr, err)
	}
	go func() {
		defer close(c.readerDone)
		err := c.read(in)
		c.change(func() { c.err = cmp.Or(c.err, err) })
	}()
	return c, nil
}

func (c *Client) handshake(in *bufio.Reader, o ClientOptions) error {
	err := errors.Join(c.conn.SetDeadline(time.Now().Add(Patience)), c.write(&packets.Connect{
		ProtocolName: "MQTT", ProtocolVersion: 5, CleanStart: true, ClientID: o.ID,
		UsernameFlag: o.Username != "", Username: o.Username, PasswordFlag: o.Password != "", Password: []byte(o.Password),
	}), c.Flush())
	if err != nil {
		return err
	}
	reply, err := packets.ReadPacket(in)
	if err != nil {
		return err
	}
	ack, ok := reply.Content.(*packets.Connack)
	if !ok || ack.ReasonCode != 0 {
		return fmt.Errorf("refused: %v", reply)
	}
	c.qos2Window = qos1Window
	if limit := ack.Properties.ReceiveMaximum; limit != nil {
		c.qos2Window = int(*limit)
	}
	return c.conn.SetDeadline(time.Time{})
}

// Publish queues m, and waits only if too many are unconfirmed. Follow it with Flush or Sync.
func (c *Client) Publish(m Message) error {
	p := &packets.Publish{Topic: m.Topic, Payload: m.Payload, QoS: m.QoS, Retain: m.Retain, Properties: m.Properties}
	if m.QoS > 0 {
		window := qos1Window
		if m.QoS == 2 {
			window = c.qos2Window
		}
		// Only this goroutine changes sent. Waiting for half the window keeps writes large.
		if c.sent-c.Confirmed() >= window {
			if err := c.await(func() bool { return c.sent-c.confirmed <= window/2 }); err != nil {
				return err
			}
		}
		p.PacketID = uint16(c.sent%60000 + 1)
		c.sent++
	}
	return c.write(p)
}

// Flush sends what is queued, without waiting for the broker.
func (c *Client) Flush() error {
	c.writeMu.Lock()
	defer c.writeMu.Unlock()
	return c.out.Flush()
}

// Sync waits until the broker has taken everything published, QoS 0 included.
func (c *Client) Sync() error {
	if err := c.await(func() bool { return c.confirmed == c.sent }); err != nil {
		return err
	}
	return c.ask(&packets.Pingreq{})
}

// Subscribe returns once the broker has granted filter. See Received.
func (c *Client) Subscribe(filter string, qos byte) error {
	return c.ask(&packets.Subscribe{PacketID: 65535, Subscriptions: []packets.SubOptions{{Topic: filter, QoS: qos}}})
}

// Confirmed returns how many messages at QoS 1 or 2 the broker has fully
// acknowledged. Within one QoS, those are the first that were published.
func (c *Client) Confirmed() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.confirmed
}

// Received returns every message that has arrived so far.
func (c *Client) Received() []Message {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.received)
}

// Close drops the connection. It may be called twice.
func (c *Client) Close() {
	_ = c.conn.Close()
	<-c.readerDone
}

func (c *Client) write(p packets.Packet) error {
	c.writeMu.Lock()
	defer c.writeMu.Unlock()
	_, err := p.WriteTo(c.out)
	return err
}

func (c *Client) ask(request packets.Packet) error {
	var before int
	c.change(func() { before = c.replies })
	if err := c.write(request); err != nil {
		return err
	}
	return c.await(func() bool { return c.replies > before })
}

// await flushes, then waits for done, which it calls with mu held.
func (c *Client) await(done func() bool) error {
	if err := c.Flush(); err != nil {
		return err
	}
	timeout := time.AfterFunc(Patience, func() {
		c.change(func() { c.err = errors.New("the broker does not answer") })
	})
	defer timeout.Stop()
	c.mu.Lock()
	defer c.mu.Unlock()
	for !done() {
		if c.err != nil {
			return c.err
		}
		c.changed.Wait()
	}
	return nil
}

func (c *Client) change(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f()
	c.changed.Broadcast()
}

func (c *Client) read(in *bufio.Reader) error {
	raw, err := c.conn.SyscallConn()
	if err != nil {
		return err
	}
	var answers bytes.Buffer
	for {
		packet, err := packets.ReadPacket(in)
		if err != nil {
			return err
		}
		if err := c.handle(packet, &answers); err != nil {
			return err
		}
		if in.Buffered() > 0 {
			continue
		}
		if answers.Len() > 0 {
			c.writeMu.Lock()
			_, _ = answers.WriteTo(c.out) // a failure shows in Flush
			c.writeMu.Unlock()
			if err := c.Flush(); err != nil {
				return err
			}
		}
		// Mosquitto leaves Nagle's algorithm on, so a delayed TCP ACK would hold its next replies for 40 ms.
		_ = raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_QUICKACK, 1) })
	}
}

// handle takes note of a packet, and adds the answer that it needs to answers.
func (c *Client) handle(packet *packets.ControlPacket, answers *bytes.Buffer) error {
	var (
		answer packets.Packet
		reason byte
	)
	switch p := packet.Content.(type) {
	case *packets.Puback:
		reason = p.ReasonCode
		c.confirm(reason)
	case *packets.Pubrec:
		reason, answer = p.ReasonCode, &packets.Pubrel{PacketID: p.PacketID}
	case *packets.Pubcomp:
		reason = p.ReasonCode
		c.confirm(reason)
	case *packets.Pubrel:
		answer = &packets.Pubcomp{PacketID: p.PacketID}
	case *packets.Publish:
		c.change(func() { c.received = append(c.received, Message{p.Topic, p.Payload, p.QoS, p.Retain, p.Properties}) })
		answer = [...]packets.Packet{nil, &packets.Puback{PacketID: p.PacketID}, &packets.Pubrec{PacketID: p.PacketID}}[p.QoS]
	case *packets.Suback:
		if reason = p.Reasons[0]; reason < firstFailure {
			c.change(func() { c.replies++ })
		}
	case *packets.Pingresp:
		c.change(func() { c.replies++ })
	case *packets.Disconnect:
		reason = p.ReasonCode
	}
	if reason >= firstFailure {
		return fmt.Errorf("the broker sent %s with reason %#x", packet.PacketType(), reason)
	}
	if answer == nil {
		return nil
	}
	_, err := answer.WriteTo(answers)
	return err
}

// firstFailure is the lowest MQTT 5 reason code that means failure.
const firstFailure = 0x80

func (c *Client) confirm(reason byte) {
	if reason < firstFailure {
		c.change(func() { c.confirmed++ })
	}
}
