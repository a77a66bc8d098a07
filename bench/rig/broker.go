package rig

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
)

// BrokerOptions configure Mosquitto. The zero value is Mosquitto's own defaults.
type BrokerOptions struct {
	Window      int               // max_inflight_messages (20)
	MaxQueued   int               // max_queued_messages (1000)
	Persistence bool              // sessions survive Stop, though not Kill
	Users       map[string]string // name to password; with any, nobody is anonymous
	ACL         string            // the text of an acl_file
	TLS         bool              // add the TLSAddr and MutualTLSAddr listeners
	WebSocket   bool              // add the WebSocketAddr listener, and with TLS WebSocketTLSAddr
	Verbose     bool              // log every packet
	Extra       string            // more lines of mosquitto.conf, ahead of the listeners
}

// Broker is a real Mosquitto. It keeps its ports from one run to the next.
type Broker struct {
	*Process
	// Addr is the plain listener. The others are empty unless asked for.
	Addr, TLSAddr, MutualTLSAddr, WebSocketAddr, WebSocketTLSAddr string
	Certs                                                         Certs

	publisher ClientOptions
}

// The rig's own account on a broker with Users or an ACL.
const rigUser, rigPassword = "rig", "rig-password"

// StartBroker starts Mosquitto and waits until it listens.
//
// Not every build has WebSocket listeners. If $MOSQUITTO_WEBSOCKETS names one that
// does, a broker that needs them runs that; else they are a bridge of ours.
func StartBroker(t T, o BrokerOptions) *Broker {
	t.Helper()
	dir := t.TempDir()
	b := &Broker{}
	var conf strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&conf, format+"\n", args...) }

	// Started as root it would change user, lose its files and forget to die with us.
	line("user root")
	line("log_dest stderr")
	for _, kind := range []string{"error", "warning", "notice", "information", "subscribe", "unsubscribe"} {
		line("log_type %s", kind)
	}
	if o.Verbose {
		line("log_type debug")
	}
	line("max_inflight_messages %d", cmp.Or(o.Window, 20))
	line("max_queued_messages %d", cmp.Or(o.MaxQueued, 1000))
	line("persistence %t\npersistence_location %s/", o.Persistence, dir)
	line("allow_anonymous %t", len(o.Users) == 0)
	if len(o.Users) > 0 || o.ACL != "" {
		b.publisher = ClientOptions{Username: rigUser, Password: rigPassword}
	}
	if len(o.Users) > 0 {
		line("password_file %s", passwordFile(t, dir, o.Users))
	}
	if o.ACL != "" {
		line("acl_file %s", WriteFile(t, dir, "acl", o.ACL+"\nuser "+rigUser+"\ntopic #\ntopic $SYS/#\n"))
	}
	line("%s", o.Extra)

	listener := func(settings ...string) string {
		port := Port(t)
		line("listener %d 127.0.0.1\n%s", port, strings.Join(settings, "\n"))
		return Loopback(port)
	}
	program := "mosquitto"
	webSocket := func(certs *Certs, _ string) string { return startWebSocket(t, b.Addr, certs) }
	if native := os.Getenv("MOSQUITTO_WEBSOCKETS"); native != "" && o.WebSocket {
		program = native
		webSocket = func(_ *Certs, tls string) string { return listener("protocol websockets", "socket_domain ipv4", tls) }
	}
	b.Addr = listener()
	if o.WebSocket {
		b.WebSocketAddr = webSocket(nil, "")
	}
	if o.TLS {
		b.Certs = NewCerts(t)
		tls := fmt.Sprintf("cafile %s\ncertfile %s\nkeyfile %s", b.Certs.CA, b.Certs.ServerCert, b.Certs.ServerKey)
		b.TLSAddr = listener(tls)
		b.MutualTLSAddr = listener(tls, "require_certificate true")
		if o.WebSocket {
			b.WebSocketTLSAddr = webSocket(&b.Certs, tls)
		}
	}
	b.Process = NewProcess(t, program, "-c", WriteFile(t, dir, "mosquitto.conf", conf.String()))
	b.Start()
	return b
}

func passwordFile(t T, dir string, users map[string]string) string {
	t.Helper()
	text := rigUser + ":" + rigPassword + "\n"
	for name, password := range users {
		text += name + ":" + password + "\n"
	}
	path := WriteFile(t, dir, "passwords", text)
	Run(t, "mosquitto_passwd", "-U", path)
	return path
}

// Start runs the broker again after Stop or Kill.
func (b *Broker) Start() {
	b.t.Helper()
	b.Launch()
	b.AwaitLog(" running\n")
}

// URL is the plain listener as a broker-url.
func (b *Broker) URL() string { return "tcp://" + b.Addr }

// Client connects a client, which may use any topic, until t ends.
func (b *Broker) Client() *Client {
	b.t.Helper()
	c, err := Dial(b.Addr, b.publisher)
	Check(b.t, err)
	b.t.Cleanup(c.Close)
	return c
}

// Publish sends messages over a connection of their own, and returns once the
// broker has them all.
func (b *Broker) Publish(messages ...Message) {
	b.t.Helper()
	c := b.Client()
	defer c.Close()
	for _, m := range messages {
		Check(b.t, c.Publish(m))
	}
	Check(b.t, c.Sync())
}

// Subscriptions returns the filters that clients have subscribed to during this
// run and not unsubscribed from, as "client-id qos filter", in order of arrival.
// It reads the broker's log, so it does not see a session end.
func (b *Broker) Subscriptions() []string {
	var all []string
	for line := range strings.Lines(b.Log()) {
		switch f := strings.Fields(line); {
		case len(f) == 4 && slices.Contains([]string{"0", "1", "2"}, f[2]):
			all = append(without(all, f[1], f[3]), strings.Join(f[1:], " "))
		case len(f) == 3:
			all = without(all, f[1], f[2])
		}
	}
	return all
}

func without(subscriptions []string, client, filter string) []string {
	return slices.DeleteFunc(subscriptions, func(s string) bool {
		return strings.HasPrefix(s, client+" ") && strings.HasSuffix(s, " "+filter)
	})
}
