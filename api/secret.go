package api

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"net/netip"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/crypto/bcrypt"

	"github.com/spillway-edge/spillway/ingest/setting"
)

const (
	bcryptLength = 60
	// maxHashedPassword is where bcrypt stops reading.
	maxHashedPassword = 72
	// maxAddresses bounds the addresses that are remembered for a user, and those
	// whose attempts are counted.
	maxAddresses = 4096
)

// HashPassword returns a value for a user's password-hash.
func HashPassword(password string) (string, error) {
	if password == "" || len(password) > maxHashedPassword {
		return "", errors.New("a password has 1 to 72 bytes")
	}
	hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.DefaultCost)
	return string(hash), err
}

// NewToken returns a value for a user's token, with at least 128 random bits.
func NewToken() string { return rand.Text() }

// digest stands for a password or token. Comparing digests, or looking one up,
// takes a time that says nothing about the secret.
type digest [sha256.Size]byte

func digestOf(s string) digest { return sha256.Sum256(unsafe.Slice(unsafe.StringData(s), len(s))) }

// secret is a user's credential and what has been learnt about it.
type secret struct {
	configured struct{ password, hash, token setting.Secret }
	// password is nil for a token, and for a hash until someone has matched it.
	// From then on bcrypt has no more to do, for right passwords or wrong.
	password atomic.Pointer[digest]
	turn     chan struct{} // held while bcrypt runs or waits to

	mu        sync.RWMutex
	addresses map[netip.Addr]struct{} // that have signed in
}

func newSecret(u *User) *secret {
	s := &secret{turn: make(chan struct{}, 1), addresses: map[netip.Addr]struct{}{}}
	s.configured.password, s.configured.hash, s.configured.token = u.Password, u.PasswordHash, u.Token
	if u.Password != "" {
		s.password.Store(new(digestOf(string(u.Password))))
	}
	return s
}

// matches reports whether d is of the password, as far as that is known.
func (s *secret) matches(d digest) bool {
	known := s.password.Load()
	return known != nil && subtle.ConstantTimeCompare(known[:], d[:]) == 1
}

func (s *secret) needsBcrypt() bool { return s.configured.hash != "" && s.password.Load() == nil }

func (s *secret) signedInFrom(address netip.Addr) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	_, known := s.addresses[address]
	return known
}

func (s *secret) remember(address netip.Addr) {
	s.mu.Lock()
	defer s.mu.Unlock()
	putBounded(s.addresses, address, struct{}{})
}

// putBounded adds to m, which loses an entry at random if it has maxAddresses.
func putBounded[K comparable, V any](m map[K]V, key K, value V) {
	for other := range m {
		if len(m) < maxAddresses {
			break
		}
		delete(m, other)
	}
	m[key] = value
}
