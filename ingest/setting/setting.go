// Package setting is the vocabulary in which each package declares its options,
// and which appliance/config reads.
//
// An options struct names its keys with `yaml` tags. A number may carry `min` and
// `max` tags, and a string a `oneof:"a,b"` tag, which is matched ignoring case.
// `required:"true"` marks a key without a default. A pointer is nil unless its
// key is present.
package setting

import "time"

// Defaulter is an options struct with defaults. The reader calls SetDefaults on
// each struct before it reads keys into it, on inner structs before outer ones.
type Defaulter interface{ SetDefaults() }

// Validator is an options struct with rules that tags cannot express. The reader
// calls Validate on each struct, so an outer one does not call those inside it.
type Validator interface{ Validate() []Fault }

// Fault is one wrong setting.
type Fault struct {
	// Key is the path below the struct that reports it, as in "mongo-sink[2].topic".
	// It is empty when the struct as a whole is wrong.
	Key string
	// Reason says what is wrong and what to use instead. The reader adds the line,
	// the key and the value.
	Reason string
}

// Bytes is a size, written as a number of bytes or as 64MB.
type Bytes int64

// The units of Bytes are powers of 1024.
const (
	KB Bytes = 1 << (10 * (iota + 1))
	MB
	GB
)

// Millis is the value of a key that ends in -ms.
type Millis int64

// Duration converts m.
func (m Millis) Duration() time.Duration { return time.Duration(m) * time.Millisecond }

// Seconds is the value of a key that ends in -seconds.
type Seconds int64

// Duration converts s.
func (s Seconds) Duration() time.Duration { return time.Duration(s) * time.Second }

// Secret is a value that must not reach a log, a status or an error.
// Convert it to a string to use it.
type Secret string

// String hides the value.
func (Secret) String() string { return "(secret)" }

// MarshalText hides the value.
func (s Secret) MarshalText() ([]byte, error) { return []byte(s.String()), nil }
