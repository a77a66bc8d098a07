package api

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"testing"

	"golang.org/x/crypto/bcrypt"

	"github.com/spillway-edge/spillway/bench/rig"
	"github.com/spillway-edge/spillway/ingest/setting"
)

func withHashedUser(password string) func(*Options) {
	hash, _ := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
	return func(o *Options) {
		o.Users = append(o.Users, User{UserID: "hashed", PasswordHash: setting.Secret(hash)})
	}
}

func TestOnlyRightCredentialsPass(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("p", maxHashedPassword)
	s := newSite(t, withHashedUser(long))
	for range 2 { // before and after the right ones were seen
		for _, wrong := range []string{
			"X-None: 1", "Authorization: Basic", "Authorization: Basic !!!", "Authorization: Bearer", "Authorization: Digest " + adminToken,
			"Authorization: Bearer " + hmiPassword, basic("", ""), basic("nobody", hmiPassword), basic("hmi", ""), basic("hmi", "pass"),
			basic("root", ""), basic("root", adminToken), basic("hashed", ""), basic("hashed", "wrong"), basic("hashed", long+"more"),
		} {
			s.want(401, "/mqtt/stats", wrong)
		}
		for _, right := range []string{asAdmin, "authorization: bearer  " + adminToken, asHMI, basic("hashed", long)} {
			s.want(200, "/mqtt/stats", right)
		}
	}
	s.want(400, "/healthz", asHMI, "bad header "+adminToken)
	if log := fmt.Sprint(s.log.All()); strings.Contains(log, adminToken) || strings.Contains(log, asHMI[21:]) {
		t.Errorf("a secret is in the log: %s", log)
	}
}

func TestTokenInTheQueryIsOnlyForStreams(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.open("/mqtt-sse?access_token=admin+token")
	s.open("/mqtt-sse?access_token=admin%2Btoken", basic("remembered", "by the browser"))
	s.want(401, "/mqtt-sse?access_token=wrong")
	s.want(401, "/mqtt-sse?access_token=")
	s.want(401, "/mqtt?topic=a&access_token=admin+token")
}

func TestOnlyAPersonAtABrowserGetsItsDialog(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for header, scheme := range map[string]string{
		"User-Agent: curl": "Basic", "Sec-Fetch-Mode: navigate": "Basic", "Sec-Fetch-Mode: cors": "Bearer", "X-Requested-With: fetch": "Bearer",
	} {
		got, _, _ := strings.Cut(s.want(401, "/metrics", header).header.Get("WWW-Authenticate"), " ")
		wantText(t, got, scheme)
	}
}

func TestACLGrantsOnlyWhatItContains(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for _, path := range []string{"/mqtt", "/mqtt-sse"} {
		for value, filter := range map[string]string{
			"sensors/%23": "sensors/#", "sensors/a/b": "sensors/a/b", "+/a": "+/a", "sensors": "sensors", "%22<%26>": `\"<&>`,
		} {
			wantText(t, s.want(403, path+"?topic="+value, asHMI).body, `{"msg":"Not authorized for topic: `+filter+`"}`)
		}
		s.want(403, path+"?topic=$SYS/x", asAdmin)
		s.want(401, path+"?topic=sensors/a")
	}
	s.want(403, "/mqtt-sse", asHMI) // the default topic
	s.want(403, "/mqtt-sse?topic=sensors/a&topic=other", asHMI)
	if demand := s.hub.Demand(); len(demand) > 0 {
		t.Errorf("the hub has heard of %v", demand)
	}
	s.open("/mqtt-sse?topic=sensors/+&topic=alarms", asHMI)

	newSite(t, func(o *Options) { o.Authorizer.ACL = nil }).want(403, "/mqtt?topic=a", asAdmin)
}

func TestPublicTopics(t *testing.T) {
	t.Parallel()
	s := newSite(t, func(o *Options) { o.Authorizer.ACL[publicRole] = []string{"public/#"} })
	s.publish("public/a", "1")
	s.want(200, "/mqtt?topic=public/a")
	s.want(200, "/mqtt?topic=public/a", asHMI)
	s.open("/mqtt-sse?topic=public/%23").want("1")
	wantText(t, s.want(200, "/mqtt/me").body, `{"userid":"","roles":[],"filters":["public/#"]}`)
	s.want(401, "/mqtt?topic=public/a", basic("hmi", "wrong"))
	for _, path := range []string{"/mqtt?topic=sensors/a", "/mqtt-sse", "/mqtt/stats", "/mqtt/status", "/metrics"} {
		s.want(401, path)
	}
}

func TestManyFirstRequestsAtOnceAllPass(t *testing.T) {
	t.Parallel()
	s := newSite(t, withHashedUser("right"))
	var clients sync.WaitGroup
	for range 5 * attemptBurst {
		clients.Go(func() {
			if a := s.do(http.MethodGet, "/mqtt/me", basic("hashed", "right")); a.status != 200 {
				t.Errorf("%d %s", a.status, a.body)
			}
		})
	}
	clients.Wait()
}

func TestWrongPasswordsAreLimitedAndLockNobodyElseOut(t *testing.T) {
	t.Parallel()
	s := newSite(t, withHashedUser("right"))
	s.want(200, "/mqtt/me", asHMI)
	for _, wrong := range []string{basic("hmi", "wrong"), "Authorization: Bearer wrong"} {
		rig.Eventually(t, "429", func() bool { return s.do(http.MethodGet, "/mqtt/me", wrong).status == 429 })
	}
	s.want(200, "/mqtt/me", asHMI)
	s.want(200, "/mqtt/me", asAdmin)
	s.want(200, "/mqtt/me", basic("hashed", "right"))
	if problems := s.mon.Problems(); len(problems) != 1 || problems[0].Code != "http-sign-in-attempts" {
		t.Errorf("problems: %+v", problems)
	}

	// A guesser learns nothing past its limit, even from the right password.
	guesser, hmi := netip.MustParseAddr("192.0.2.1"), s.policy.Load().users.byID["hmi"]
	rig.Eventually(t, "the right password to be refused", func() bool {
		for !errors.Is(s.signIn.attempt(guesser, hmi, "wrong"), errTooManyAttempts) {
			continue
		}
		return errors.Is(s.signIn.attempt(guesser, hmi, hmiPassword), errTooManyAttempts)
	})
	rig.Check(t, s.signIn.attempt(guesser.Next(), hmi, hmiPassword))
}

func TestBcryptRunsOnceForAUserEvenAcrossAReload(t *testing.T) {
	t.Parallel()
	user := withHashedUser("right")
	s := newSite(t, user)
	s.want(200, "/mqtt/me", basic("hashed", "right"))
	s.signIn.bcryptTurn <- struct{}{} // no more can run
	rig.Check(t, s.Reload(testOptions(user)))
	s.want(200, "/mqtt/me", basic("hashed", "right"))
	s.want(401, "/mqtt/me", basic("hashed", "wrong"))
}

func TestMadeSecretsAreAccepted(t *testing.T) {
	t.Parallel()
	hash, err := HashPassword("secret")
	rig.Check(t, err)
	for _, u := range []User{{UserID: "a", PasswordHash: setting.Secret(hash)}, {UserID: "a", Token: setting.Secret(NewToken())}} {
		if faults := u.Validate(); len(faults) > 0 {
			t.Errorf("%+v", faults)
		}
	}
	if _, err := HashPassword(""); err == nil || NewToken() == NewToken() { //nolint:staticcheck // they must differ
		t.Error("an empty password or a repeated token")
	}
}

func TestBadOptionsAreNamed(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		key     string
		options setting.Validator
	}{
		{"", &User{UserID: "a"}},
		{"", &User{UserID: "a", Password: "x", Token: "y"}},
		{"userid", &User{UserID: "a:b", Password: "x"}},
		{"password-hash", &User{UserID: "a", PasswordHash: "plain"}},
		{"token", &User{UserID: "a", Token: "with space"}},
		{"users[1].userid", &Options{Users: []User{{UserID: "a"}, {UserID: "a"}}}},
		{"users[1].token", &Options{Users: []User{{UserID: "a", Token: "x"}, {UserID: "b", Token: "x"}}}},
		{"cors-origins[2]", &Options{CORSOrigins: []string{"*", "http://a:81", "http://a/"}}},
		{"cors-origins[0]", &Options{CORSOrigins: []string{"https://a:443"}}},
		{"cors-origins[0]", &Options{CORSOrigins: []string{"hmi.example"}}},
		{"https-listener.port", &Options{HTTP: HTTPListener{true, "a", 1}, HTTPS: &HTTPSListener{Host: "a", Port: 1}}},
		{"cert-file", &HTTPSListener{CertFile: "missing", KeyFile: "missing"}},
		{"acl.r[1]", &Authorizer{map[string][]string{"r": {"a", "a#"}}}},
		{"default-topic", &SSEOptions{DefaultTopic: "$share/g/a"}},
	} {
		if faults := c.options.Validate(); len(faults) != 1 || faults[0].Key != c.key {
			t.Errorf("%+v has the faults %+v, want one for %q", c.options, faults, c.key)
		}
	}
}
