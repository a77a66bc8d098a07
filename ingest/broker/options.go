package broker

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"math"
	"net"
	"net/url"
	"os"
	"strconv"
	"strings"

	"github.com/spillway-edge/spillway/ingest/setting"
	"github.com/spillway-edge/spillway/ingest/topic"
)

// Options is the mqtt-client block.
type Options struct {
	Enabled         bool            `yaml:"enabled"`
	URL             string          `yaml:"broker-url"`
	ProtocolVersion string          `yaml:"protocol-version" oneof:"auto,5,3"`
	ClientID        string          `yaml:"client-id"`
	Username        string          `yaml:"username"`
	Password        setting.Secret  `yaml:"password"`
	CleanSession    bool            `yaml:"clean-session"`
	SessionExpiry   setting.Seconds `yaml:"session-expiry-seconds" min:"0" max:"4294967295"`
	KeepAlive       setting.Seconds `yaml:"keep-alive-seconds" min:"0" max:"65535"`
	ConnectTimeout  setting.Seconds `yaml:"connect-timeout-seconds" min:"1" max:"3600"`
	ReceiveMaximum  int             `yaml:"receive-maximum" min:"1" max:"65535"`
	// MaxMessageBytes stops short of MongoDB's 16 MB only by default: a larger
	// message can still be served live.
	MaxMessageBytes setting.Bytes `yaml:"max-message-bytes" min:"1" max:"268435456"`
	TLS             bool          `yaml:"tls"`
	CAFile          string        `yaml:"tls-ca-file"`
	CertFile        string        `yaml:"tls-cert-file"`
	KeyFile         string        `yaml:"tls-key-file"`
	Reconnect       Reconnect     `yaml:"reconnect"`
	Will            *Will         `yaml:"will"`
}

// Reconnect says how soon a lost connection is tried again.
type Reconnect struct {
	Enabled      bool           `yaml:"enabled"`
	InitialDelay setting.Millis `yaml:"initial-delay-ms" min:"1" max:"3600000"`
	MaxDelay     setting.Millis `yaml:"max-delay-ms" min:"1" max:"3600000"`
}

// Will is what the broker publishes when the daemon vanishes without a DISCONNECT.
type Will struct {
	Topic         string          `yaml:"topic" required:"true"`
	Payload       string          `yaml:"payload"`
	QoS           int             `yaml:"qos" min:"0" max:"2"`
	Retain        bool            `yaml:"retain"`
	Delay         setting.Seconds `yaml:"delay-seconds" min:"0" max:"4294967295"`
	MessageExpiry setting.Seconds `yaml:"message-expiry-seconds" min:"0" max:"4294967295"`
}

// SetDefaults implements setting.Defaulter.
func (o *Options) SetDefaults() {
	*o = Options{
		Enabled:         true,
		URL:             "tcp://localhost:1883",
		ProtocolVersion: "auto",
		SessionExpiry:   math.MaxUint32,
		KeepAlive:       60,
		ConnectTimeout:  10,
		// Above Mosquitto's max_queued_messages, 1000, messages get stranded.
		ReceiveMaximum:  900,
		MaxMessageBytes: 15 * setting.MB,
		Reconnect:       Reconnect{Enabled: true, InitialDelay: 1000, MaxDelay: 30000},
	}
}

// Validate implements setting.Validator.
func (o *Options) Validate() []setting.Fault {
	var faults []setting.Fault
	fault := func(key, reason string) { faults = append(faults, setting.Fault{Key: key, Reason: reason}) }

	if at, err := o.endpoint(); err != nil {
		fault("broker-url", err.Error())
	} else if !at.secure && o.CAFile+o.CertFile != "" {
		fault("broker-url", "TLS files are set but the connection would be plain text; use mqtts:// or wss://, or set tls: true")
	}
	if _, err := o.roots(); err != nil {
		fault("tls-ca-file", err.Error())
	}
	if _, err := o.certificates(); err != nil {
		fault("tls-cert-file", err.Error())
	}
	if o.Password != "" && o.Username == "" {
		fault("username", "a password needs a username")
	}
	return faults
}

// Validate implements setting.Validator.
func (w *Will) Validate() []setting.Fault {
	var faults []setting.Fault
	if err := topic.ValidateName(w.Topic); err != nil {
		faults = append(faults, setting.Fault{Key: "topic", Reason: err.Error()})
	}
	if len(w.Payload) > math.MaxUint16 {
		faults = append(faults, setting.Fault{Key: "payload", Reason: "MQTT allows a will of at most 65535 bytes"})
	}
	return faults
}

// endpoint is where and how the broker is reached.
type endpoint struct {
	url       *url.URL // with a port
	secure    bool
	websocket bool
}

func (o *Options) endpoint() (endpoint, error) {
	const form = "use scheme://host[:port] with tcp, mqtt, ssl, mqtts, ws or wss"
	u, err := url.Parse(o.URL)
	if err != nil || u.Hostname() == "" { // err would quote the URL, and any password in it
		return endpoint{}, errors.New(form)
	}
	// A # or ? in a password ends the host early, so url.Parse finds no user.
	if u.User != nil || strings.Contains(u.Fragment, "@") || strings.Contains(o.URL, "@") && !strings.HasPrefix(u.Scheme, "ws") {
		return endpoint{}, errors.New("put the credentials in username and password, not in the URL")
	}
	if strings.Contains(u.Host, ",") || strings.Contains(u.Hostname(), ":") && u.Host[0] != '[' {
		return endpoint{}, errors.New("name one broker, and put an IPv6 address in brackets")
	}
	at := endpoint{url: u, secure: o.TLS}
	switch u.Scheme {
	case "tcp", "mqtt":
	case "ssl", "mqtts":
		at.secure = true
	case "ws":
		at.websocket = true
	case "wss":
		at.secure, at.websocket = true, true
	default:
		return endpoint{}, errors.New(form)
	}
	if u.Port() == "" {
		u.Host = net.JoinHostPort(u.Hostname(), at.defaultPort())
	} else if port, err := strconv.ParseUint(u.Port(), 10, 16); err != nil || port == 0 {
		return endpoint{}, errors.New("the port must be from 1 to 65535")
	}
	return at, nil
}

func (e endpoint) defaultPort() string {
	switch {
	case e.websocket && e.secure:
		return "443"
	case e.websocket:
		return "80"
	case e.secure:
		return "8883"
	default:
		return "1883"
	}
}

// roots returns the CAs to trust, or nil for the system's.
func (o *Options) roots() (*x509.CertPool, error) {
	if o.CAFile == "" {
		return nil, nil
	}
	pem, err := os.ReadFile(o.CAFile)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("%s holds no PEM certificate", o.CAFile)
	}
	return roots, nil
}

// certificates returns the client's certificate for mutual TLS, if it has one.
func (o *Options) certificates() ([]tls.Certificate, error) {
	if o.CertFile == "" && o.KeyFile == "" {
		return nil, nil
	}
	if o.CertFile == "" || o.KeyFile == "" {
		return nil, errors.New("mutual TLS needs both tls-cert-file and tls-key-file")
	}
	pair, err := tls.LoadX509KeyPair(o.CertFile, o.KeyFile)
	return []tls.Certificate{pair}, err
}
