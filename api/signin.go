package api

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/VictoriaMetrics/metrics"
	"github.com/valyala/fasthttp"
	"golang.org/x/crypto/bcrypt"
	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"

	"github.com/spillway-edge/spillway/ingest/health"
)

const (
	// An address has attemptBurst tries at a user's password, then attemptsPerSecond.
	attemptBurst      = 20
	attemptsPerSecond = 2
	// bcryptWait is how long an attempt waits for its turn.
	bcryptWait = 5 * time.Second
	// bcryptRest is how many times its own length the pause after a failed check is.
	// Wrong passwords then take a quarter of one core at most.
	bcryptRest = 3
)

var (
	errNoCredentials    = errors.New("sign in with Basic authentication or a bearer token")
	errWrongCredentials = errors.New("wrong credentials")
	errTooManyAttempts  = errors.New("too many sign-in attempts; try again in a second")
)

// signIn checks credentials. A token, or a password from an address that has
// given it before, passes whatever anyone else does. All else is an attempt, and
// attempts are limited.
type signIn struct {
	mon              *health.Monitor
	failed, refused  *metrics.Counter
	same             singleflight.Group // a page's many first requests are one attempt
	bcryptTurn       chan struct{}
	bcryptRestsUntil time.Time // guarded by bcryptTurn

	mu       sync.Mutex
	attempts map[attempter]*rate.Limiter
}

type attempter struct {
	address netip.Addr
	userid  string // empty for a token or an unknown user
}

func newSignIn(mon *health.Monitor) *signIn {
	return &signIn{
		mon:        mon,
		failed:     mon.Metrics.NewCounter("spillway_http_sign_ins_failed"),
		refused:    mon.Metrics.NewCounter("spillway_http_sign_ins_refused"),
		bcryptTurn: make(chan struct{}, 1),
		attempts:   map[attempter]*rate.Limiter{},
	}
}

// identify returns the account of the request's credentials, or the anonymous one
// if it has none.
func (s *signIn) identify(r request, all *users, tokenInQuery bool) (*account, error) {
	scheme, credentials, _ := strings.Cut(r.header(fasthttp.HeaderAuthorization), " ")
	credentials = strings.TrimLeft(credentials, " ")
	if tokenInQuery {
		// It comes first: the page chose it, while the browser may add a password unasked.
		if value, given := r.query().first("access_token"); given {
			scheme = "Bearer"
			credentials, _ = url.PathUnescape(value) // empty if malformed
		}
	}
	switch {
	case scheme == "":
		return all.byID[""], nil
	case strings.EqualFold(scheme, "Bearer"):
		if a := all.byToken[digestOf(credentials)]; a != nil {
			return a, nil
		}
	case strings.EqualFold(scheme, "Basic"):
		var buf [128]byte
		pair, err := base64.StdEncoding.AppendDecode(buf[:0], []byte(credentials))
		userid, password, _ := strings.Cut(view(pair), ":")
		if a := all.byID[userid]; err == nil && a != nil && !a.anonymous() {
			address, d := addressOf(r), digestOf(password)
			if a.secret.matches(d) && a.secret.signedInFrom(address) {
				return a, nil
			}
			return a, s.attempt(address, a, strings.Clone(password))
		}
	}
	if !s.allow(attempter{address: addressOf(r)}) {
		return nil, s.count(errTooManyAttempts)
	}
	return nil, s.count(errWrongCredentials)
}

func addressOf(r request) netip.Addr { return r.RemoteAddr().(*net.TCPAddr).AddrPort().Addr().Unmap() }

func (s *signIn) attempt(address netip.Addr, a *account, password string) error {
	d := digestOf(password)
	_, err, _ := s.same.Do(fmt.Sprintf("%v %p %x", address, a.secret, d), func() (any, error) {
		if !s.allow(attempter{address, a.UserID}) {
			return nil, errTooManyAttempts
		}
		if err := s.learnPassword(a.secret, password); err != nil {
			return nil, err
		}
		if !a.secret.matches(d) {
			return nil, errWrongCredentials
		}
		a.secret.remember(address)
		return nil, nil
	})
	return s.count(err)
}

func (s *signIn) allow(who attempter) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	limit := s.attempts[who]
	if limit == nil {
		limit = rate.NewLimiter(attemptsPerSecond, attemptBurst)
		putBounded(s.attempts, who, limit)
	}
	if limit.Allow() {
		return true
	}
	s.mon.RaiseFor("sign-in", time.Minute, health.Problem{
		Code:    "http-sign-in-attempts",
		Message: fmt.Sprintf("%v keeps sending wrong credentials", who.address),
		Remedy:  "Correct that client's password or token, or keep it from the port. Users who have signed in are not affected.",
		Notice:  true,
	})
	return false
}

func (s *signIn) count(err error) error {
	switch {
	case errors.Is(err, errTooManyAttempts):
		s.refused.Inc()
	case err != nil:
		s.failed.Inc()
	}
	return err
}

// learnPassword records password in secret if that has only a hash so far, and it
// matches. One bcrypt runs at a time, and users take turns at it.
func (s *signIn) learnPassword(secret *secret, password string) error {
	// bcrypt would match a longer password by its start, and repeats a key after a NUL.
	if len(password) > maxHashedPassword || strings.Contains(password, "\x00") {
		return nil
	}
	wait, cancel := context.WithTimeout(context.Background(), bcryptWait)
	defer cancel()
	for _, turn := range []chan struct{}{secret.turn, s.bcryptTurn} {
		if !secret.needsBcrypt() {
			return nil
		}
		select {
		case turn <- struct{}{}:
			defer func() { <-turn }()
		case <-wait.Done():
			return errTooManyAttempts
		}
	}
	time.Sleep(time.Until(s.bcryptRestsUntil))
	start := time.Now()
	if bcrypt.CompareHashAndPassword([]byte(secret.configured.hash), []byte(password)) == nil {
		secret.password.Store(new(digestOf(password)))
	} else {
		s.bcryptRestsUntil = time.Now().Add(min(bcryptRest*time.Since(start), bcryptWait/2))
	}
	return nil
}
