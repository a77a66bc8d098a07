package config

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// Error is everything that is wrong with one configuration, in the order of its lines.
type Error struct {
	// File is empty for a configuration that did not come from a file.
	File   string
	Faults []Fault
}

// Fault is one mistake in a configuration.
type Fault struct {
	// Line is 0 when no line is to blame.
	Line int
	// Key is the full path, as in "mqtt-mongo-writer.mongo-sink[0].qos".
	Key string
	// Value is quoted, as typed and before expansion. It is empty for a secret.
	Value  string
	Reason string
}

// Error returns one line for each fault.
func (e *Error) Error() string {
	lines := make([]string, len(e.Faults))
	for i, fault := range e.Faults {
		lines[i] = fault.String()
		if e.File != "" {
			lines[i] = e.File + ": " + lines[i]
		}
	}
	return strings.Join(lines, "\n")
}

func (f Fault) String() string {
	var parts []string
	if f.Line > 0 {
		parts = append(parts, fmt.Sprintf("line %d", f.Line))
	}
	switch {
	case f.Value != "":
		parts = append(parts, f.Key+" is "+f.Value)
	case f.Key != "":
		parts = append(parts, f.Key)
	}
	return strings.Join(append(parts, f.Reason), ": ")
}

func refuse(line int, reason string) *Error {
	return &Error{Faults: []Fault{{Line: line, Reason: reason}}}
}

// urlSecrets matches the parts of a URL that may hold credentials: its user and its query.
var urlSecrets = regexp.MustCompile(`(?s)^(\w[\w+]*://)?.*:.*@|(://[^?]*\?).*`)

// quote prepares text from the file for a message.
func quote(text string) string {
	const longest = 80
	text = urlSecrets.ReplaceAllString(text, "$1$2(secret)")
	if runes := []rune(text); len(runes) > longest {
		text = string(runes[:longest]) + "..."
	}
	return strconv.Quote(text)
}

// oneOf writes choices as "a, b or c".
func oneOf(choices []string) string {
	last := len(choices) - 1
	if last <= 0 {
		return strings.Join(choices, "")
	}
	return strings.Join(choices[:last], ", ") + " or " + choices[last]
}
