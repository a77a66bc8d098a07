package api

import (
	"crypto/rand"
	"errors"

	"golang.org/x/crypto/bcrypt"
)

const (
	bcryptLength = 60
	// maxHashedPassword is where bcrypt stops reading.
	maxHashedPassword = 72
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
