// Package topic is the algebra of MQTT topic filters: what they match, contain
// and overlap, and the smallest set that covers many.
//
// A filter that starts with a wildcard matches no topic that starts with '$'.
package topic

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	maxBytes = 65535
	// maxFilterLevels is Mosquitto's limit. It disconnects a client that exceeds it.
	maxFilterLevels = 200
)

// Subscription is a filter with the QoS to ask the broker for.
type Subscription struct {
	Filter string `json:"topic"`
	QoS    byte   `json:"qos"`
}

// ValidateName says why name cannot be the topic of a message.
func ValidateName(name string) error {
	switch {
	case HasWildcard(name):
		return errors.New("a topic cannot contain the wildcards + or #")
	case strings.ContainsRune(name, 0):
		return errors.New("a topic cannot contain NUL")
	}
	return validateText(name)
}

// ValidateFilter says why filter cannot be subscribed to. It refuses all that a
// broker may answer with a disconnect.
func ValidateFilter(filter string) error {
	if err := validateText(filter); err != nil {
		return err
	}
	switch {
	case strings.ContainsFunc(filter, unprintable):
		return errors.New("a filter cannot contain control characters or noncharacters")
	case filter == "$share" || strings.HasPrefix(filter, "$share/"):
		return errors.New("a filter cannot start with $share/")
	case strings.Count(filter, "/") >= maxFilterLevels:
		return fmt.Errorf("a filter has at most %d levels", maxFilterLevels)
	}
	for rest, more := filter, true; more; {
		var level string
		level, rest, more = strings.Cut(rest, "/")
		if level == "#" && more {
			return errors.New("# must be the last level")
		}
		if len(level) > 1 && HasWildcard(level) {
			return errors.New("+ and # must fill a whole level")
		}
	}
	return nil
}

func validateText(s string) error {
	switch {
	case s == "":
		return errors.New("it is empty")
	case len(s) > maxBytes:
		return fmt.Errorf("it is longer than %d bytes", maxBytes)
	case !utf8.ValidString(s):
		return errors.New("it is not UTF-8")
	}
	return nil
}

func unprintable(r rune) bool {
	return unicode.IsControl(r) || unicode.Is(unicode.Noncharacter_Code_Point, r)
}

// HasWildcard reports whether filter can match more than one topic.
func HasWildcard(filter string) bool { return strings.ContainsAny(filter, "+#") }

// Match reports whether filter matches the topic name.
func Match(filter, name string) bool { return Contains(filter, name) }

// Contains reports whether outer matches every topic that inner matches.
func Contains(outer, inner string) bool {
	if hidden(outer, inner) {
		return false
	}
	inner = nonEmpty(inner)
	for {
		o, outerRest, outerMore := strings.Cut(outer, "/")
		i, innerRest, innerMore := strings.Cut(inner, "/")
		switch {
		case o == "#":
			return true
		case i == "#", o != "+" && o != i:
			return false
		case !innerMore:
			return !outerMore || outerRest == "#"
		case !outerMore:
			return false
		}
		outer, inner = outerRest, innerRest
	}
}

// Overlaps reports whether some topic may match both filters.
func Overlaps(a, b string) bool {
	if hidden(a, b) || hidden(b, a) {
		return false
	}
	a, b = nonEmpty(a), nonEmpty(b)
	for {
		x, aRest, aMore := strings.Cut(a, "/")
		y, bRest, bMore := strings.Cut(b, "/")
		switch {
		case x == "#" || y == "#":
			return true
		case x != y && x != "+" && y != "+":
			return false
		case !aMore || !bMore:
			return aMore == bMore || aRest == "#" || bRest == "#"
		}
		a, b = aRest, bRest
	}
}

// hidden reports whether other is a '$' topic that filter's leading wildcard skips.
func hidden(filter, other string) bool {
	return strings.HasPrefix(other, "$") && (strings.HasPrefix(filter, "+") || strings.HasPrefix(filter, "#"))
}

// nonEmpty spells out the two filters whose # would match the empty topic as its
// parent level. That topic does not exist.
func nonEmpty(filter string) string {
	switch filter {
	case "#":
		return "+/#"
	case "/#":
		return "/+/#"
	}
	return filter
}
