package api

import (
	"fmt"
	"maps"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/crypto/bcrypt"

	"github.com/spillway-edge/spillway/api/pipeline"
	"github.com/spillway-edge/spillway/ingest/setting"
	"github.com/spillway-edge/spillway/ingest/topic"
)

// Options are the top-level keys that concern HTTP. Reload applies Users,
// Authorizer, SSE.Pipeline and the two files of HTTPS; the rest needs a restart.
type Options struct {
	HTTP        HTTPListener   `yaml:"http-listener"`
	HTTPS       *HTTPSListener `yaml:"https-listener"`
	CORSOrigins []string       `yaml:"cors-origins"`
	Users       []User         `yaml:"users"`
	Authorizer  Authorizer     `yaml:"mqtt-topic-authorizer"`
	REST        Switch         `yaml:"mqtt-rest"`
	Stats       Switch         `yaml:"mqtt-stats"`
	SSE         SSEOptions     `yaml:"mqtt-sse"`
}

// Validate implements setting.Validator.
func (o *Options) Validate() []setting.Fault {
	var faults []setting.Fault
	fault := func(key string, i int, reason string) {
		faults = append(faults, setting.Fault{Key: fmt.Sprintf(key, i), Reason: reason})
	}
	for i, origin := range o.CORSOrigins {
		if origin != anyOrigin && !validOrigin(origin) {
			fault("cors-origins[%d]", i, `write an origin as a browser sends it, such as https://hmi.example:8443, with no path or default port; or "*"`)
		}
	}
	userids, tokens := map[string]bool{}, map[setting.Secret]bool{}
	for i, u := range o.Users {
		if u.UserID != "" && userids[u.UserID] {
			fault("users[%d].userid", i, "an earlier user has this userid; use another")
		}
		if u.Token != "" && tokens[u.Token] {
			fault("users[%d].token", i, "an earlier user has this token; make a new one with `spillway user --token`")
		}
		userids[u.UserID], tokens[u.Token] = true, true
	}
	if o.HTTP.Enabled && o.HTTPS != nil && o.HTTP.Port != 0 && o.HTTP.Port == o.HTTPS.Port && o.HTTP.Host == o.HTTPS.Host {
		faults = append(faults, setting.Fault{Key: "https-listener.port", Reason: "http-listener has this port; use another"})
	}
	return faults
}

func validOrigin(origin string) bool {
	u, err := url.Parse(origin)
	if err != nil || u.Host == "" || strings.Contains(u.Host, "*") {
		return false
	}
	defaultPort := u.Scheme == "http" && u.Port() == "80" || u.Scheme == "https" && u.Port() == "443"
	return !defaultPort && strings.EqualFold(origin, u.Scheme+"://"+u.Host)
}

// HTTPListener is the http-listener block. Port 0 takes any free port.
type HTTPListener struct {
	Enabled bool   `yaml:"enabled"`
	Host    string `yaml:"host"`
	Port    int    `yaml:"port" max:"65535"`
}

// SetDefaults implements setting.Defaulter.
func (l *HTTPListener) SetDefaults() { *l = HTTPListener{Enabled: true, Host: "127.0.0.1", Port: 8080} }

// Validate implements setting.Validator.
func (l *HTTPListener) Validate() []setting.Fault { return hostFaults(l.Host) }

// hostFaults refuses what can be neither an address nor a name, without asking DNS.
func hostFaults(host string) []setting.Fault {
	if _, err := netip.ParseAddr(host); err == nil || !strings.ContainsAny(host, ":/[]*, ") {
		return nil
	}
	return []setting.Fault{{Key: "host", Reason: "write one address or host name alone, such as 127.0.0.1, 0.0.0.0 or ::1; the port has its own key"}}
}

// HTTPSListener is the https-listener block.
type HTTPSListener struct {
	Host     string `yaml:"host"`
	Port     int    `yaml:"port" max:"65535"`
	CertFile string `yaml:"cert-file" required:"true"`
	KeyFile  string `yaml:"key-file" required:"true"`
}

// SetDefaults implements setting.Defaulter.
func (l *HTTPSListener) SetDefaults() { *l = HTTPSListener{Host: "127.0.0.1", Port: 4443} }

// Validate implements setting.Validator. It reads the two files.
func (l *HTTPSListener) Validate() []setting.Fault {
	faults := hostFaults(l.Host)
	if l.CertFile == "" || l.KeyFile == "" {
		return faults // the reader reports these
	}
	if _, err := l.certificate(); err != nil {
		faults = append(faults, setting.Fault{Key: "cert-file", Reason: err.Error()})
	}
	return faults
}

// User is an entry of users.
type User struct {
	UserID       string         `yaml:"userid" required:"true"`
	Password     setting.Secret `yaml:"password"`
	PasswordHash setting.Secret `yaml:"password-hash"`
	Token        setting.Secret `yaml:"token"`
	Roles        []string       `yaml:"roles"`
}

// Validate implements setting.Validator.
func (u *User) Validate() []setting.Fault {
	var faults []setting.Fault
	fault := func(key, reason string) { faults = append(faults, setting.Fault{Key: key, Reason: reason}) }
	if strings.Contains(u.UserID, ":") || strings.ContainsFunc(u.UserID, unicode.IsControl) {
		fault("userid", "a userid cannot contain a colon or control characters")
	}
	if secrets := slices.DeleteFunc([]setting.Secret{u.Password, u.PasswordHash, u.Token}, func(s setting.Secret) bool { return s == "" }); len(secrets) != 1 {
		fault("", "give exactly one of password, password-hash and token, and do not leave it empty")
	}
	if u.PasswordHash != "" && !IsBcrypt(u.PasswordHash) {
		fault("password-hash", "it is not a bcrypt hash; make one with `spillway user`")
	}
	if strings.ContainsFunc(string(u.Token), func(r rune) bool { return r <= ' ' || r > '~' }) {
		fault("token", "a token is printable ASCII without spaces; make one with `spillway user --token`")
	}
	return faults
}

// IsBcrypt reports whether s has the form of a bcrypt hash.
func IsBcrypt(s setting.Secret) bool {
	_, err := bcrypt.Cost([]byte(s))
	return err == nil && len(s) == bcryptLength
}

// Authorizer is the mqtt-topic-authorizer block.
type Authorizer struct {
	// ACL lists for each role the filters that it may read.
	ACL map[string][]string `yaml:"acl"`
}

// Validate implements setting.Validator.
func (a *Authorizer) Validate() []setting.Fault {
	var faults []setting.Fault
	for _, role := range slices.Sorted(maps.Keys(a.ACL)) {
		for i, filter := range a.ACL[role] {
			if err := topic.ValidateFilter(filter); err != nil {
				faults = append(faults, setting.Fault{Key: fmt.Sprintf("acl.%s[%d]", role, i), Reason: err.Error()})
			}
		}
	}
	return faults
}

// Switch is a block that can only be switched off.
type Switch struct {
	Enabled bool `yaml:"enabled"`
}

// SetDefaults implements setting.Defaulter.
func (s *Switch) SetDefaults() { s.Enabled = true }

// SSEOptions is the mqtt-sse block.
type SSEOptions struct {
	Enabled                bool               `yaml:"enabled"`
	DefaultTopic           string             `yaml:"default-topic"`
	DefaultQoS             int                `yaml:"default-qos" max:"2"`
	Envelope               bool               `yaml:"payload-envelope"`
	Replay                 bool               `yaml:"last-message-cache"`
	QueueCapacity          int                `yaml:"per-connection-queue-capacity" min:"1"`
	MaxConnections         int                `yaml:"max-connections" min:"1"`
	MaxConnectionsPerTopic int                `yaml:"max-connections-per-topic"`
	KeepAlive              setting.Millis     `yaml:"keep-alive-ms" max:"86400000"`
	WriteTimeout           setting.Millis     `yaml:"write-timeout-ms" min:"100" max:"86400000"`
	Pipeline               []pipeline.Options `yaml:"pipeline"`
}

// SetDefaults implements setting.Defaulter.
func (o *SSEOptions) SetDefaults() {
	*o = SSEOptions{
		Enabled: true, DefaultTopic: "sensors/#", DefaultQoS: 1, Replay: true,
		QueueCapacity: 8192, MaxConnections: 10_000, KeepAlive: 20_000, WriteTimeout: 20_000,
	}
}

// Validate implements setting.Validator.
func (o *SSEOptions) Validate() []setting.Fault {
	faults := pipeline.Repeats(o.Pipeline)
	if err := topic.ValidateFilter(o.DefaultTopic); err != nil {
		faults = append(faults, setting.Fault{Key: "default-topic", Reason: err.Error()})
	}
	return faults
}
