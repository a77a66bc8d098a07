package config

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// unknownKey reports a key that the block at path does not have. Its value is
// never shown: it may be a secret under a misspelt name.
func (r *reader) unknownKey(path string, e entry, siblings []entry, fields []field) {
	if end := strings.IndexAny(e.key, ":= "); end > 0 {
		key := join(path, printable(e.key[:end]))
		r.failAt(e.line, key, "needs a colon and a space before its value")
		r.failed[key] = true
		return
	}
	key := join(path, printable(e.key))
	if instead, ok := restheartKeys[key]; ok {
		if !isNull(e.value) {
			r.failAt(e.line, key, restheartOnly+instead)
		}
		return
	}

	if block, _, _ := strings.Cut(strings.TrimPrefix(strings.ReplaceAll(e.key, "/", "."), "."), "."); block != e.key &&
		slices.ContainsFunc(fields, func(f field) bool { return f.key == block }) {
		r.failAt(e.line, key, `a key cannot be a path; write "`+block+`:", and indent its keys on the lines below`)
		return
	}

	var advice []string
	if near := nearest(e.key, fields); near != "" {
		advice = append(advice, "did you mean "+near+"?")
		if indexOfKey(siblings, near) < 0 {
			r.failed[join(path, near)] = true // so that it is not also reported as missing
		}
	}
	if homes := homesOf(e.key); len(homes) > 0 {
		advice = append(advice, "it belongs "+oneOf(homes))
	}
	r.failAt(e.line, key, "unknown key; "+cmp.Or(strings.Join(advice, " or "), acceptedKeys(fields)))
}

// nearest returns the key that typed is most likely meant to be, or "".
func nearest(typed string, fields []field) string {
	const longest = 64
	if len(typed) > longest {
		return ""
	}
	letters := strings.NewReplacer("-", "", "_", "")
	typed = letters.Replace(strings.ToLower(typed))
	best, bestDistance := "", longest
	for _, f := range fields {
		key := letters.Replace(f.key)
		distance := levenshtein.ComputeDistance(typed, key)
		similar := distance <= max(2, len(key)/3) || len(typed) >= 3 && (strings.Contains(key, typed) || strings.Contains(typed, key))
		if similar && distance < bestDistance {
			best, bestDistance = f.key, distance
		}
	}
	return best
}

// homesOf names the blocks that have the given key, for one that is misplaced or
// wrongly indented.
func homesOf(key string) []string {
	var homes []string
	for _, declared := range declaredKeys("", reflect.TypeFor[Config]()) {
		if declared == key {
			homes = append(homes, "at the top level")
		} else if block, ok := strings.CutSuffix(declared, "."+key); ok && key != "enabled" {
			homes = append(homes, "under "+strings.ReplaceAll(block, "[]", ""))
		}
	}
	return homes
}

func acceptedKeys(fields []field) string {
	keys := make([]string, len(fields))
	for i, f := range fields {
		keys[i] = f.key
	}
	if len(keys) == 0 {
		return "this block takes no keys"
	}
	slices.Sort(keys)
	return "the keys here are " + strings.Join(keys, ", ")
}

func cannotSwitchOff(path string) string {
	switch {
	case path == "mqtt-topic-authorizer":
		return "the ACL cannot be switched off; to open topics to anyone, grant them to the role $unauthenticated"
	case path == "mqtt-router":
		return "every message passes the router; to run without a broker, switch off mqtt-client"
	case path == "mclient":
		return "this block cannot be switched off; to run without MongoDB, switch off mqtt-mongo-writer"
	case strings.HasSuffix(path, "]"):
		return "an entry of a list cannot be switched off; remove it or comment it out"
	default:
		return "this block cannot be switched off; remove this line"
	}
}
