package pipeline

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// maxDepth is the deepest nesting that a payload may have. The validator recurses,
// so without a limit a payload could claim a stack many times its own size.
const maxDepth = 128

// path is a JSONPath that selects at most one value. The empty path is "$".
type path []step

// step selects a member of an object, or an element of an array if index >= 0.
type step struct {
	name  string
	index int
}

// The groups are a bare name, a name in either quotes, and an index.
var stepSyntax = regexp.MustCompile(`^(?:\.([\pL\pM\pN_][\pL\pM\pN_-]*)|\[ *(?:'([^'\\]*)'|"([^"\\]*)"|(0|[1-9][0-9]{0,8})) *\])`)

// parsePath reads the forms $, .name, ['name'] and [0], and refuses the rest of
// JSONPath. The leading "$." may be left out.
func parsePath(text string) (path, error) {
	if text == "" {
		return nil, errors.New("it is empty; use a JSONPath such as $.value, or $ for the whole payload")
	}
	rest, rooted := strings.CutPrefix(text, "$")
	if !rooted && rest[0] != '[' {
		rest = "." + rest
	}
	var p path
	for rest != "" {
		groups := stepSyntax.FindStringSubmatch(rest)
		if groups == nil {
			return nil, fmt.Errorf("%q is not supported; a path is made of .name, ['any name'] and [0], "+
				"without wildcards, .., slices, negative indexes, filters, functions or escapes", rest)
		}
		s := step{name: groups[1] + groups[2] + groups[3], index: -1}
		if groups[4] != "" {
			s.index, _ = strconv.Atoi(groups[4]) // nine digits always fit
		}
		p, rest = append(p, s), rest[len(groups[0]):]
	}
	return p, nil
}

// find returns the JSON text that p selects, as a part of payload. It finds
// nothing unless the whole payload is valid JSON.
func (p path) find(payload string) (value string, found bool) {
	if !utf8.ValidString(payload) || tooDeep(payload) || !gjson.Valid(payload) {
		return "", false
	}
	value = strings.TrimSpace(payload)
	for _, s := range p {
		if value = s.find(value); value == "" {
			return "", false
		}
	}
	return value, true
}

// find walks the children itself because gjson's path language gives names such
// as "0", "#" and "@this" other meanings.
func (s step) find(parent string) (child string) {
	inArray := s.index >= 0
	if inArray && parent[0] != '[' || !inArray && parent[0] != '{' {
		return ""
	}
	index := 0
	gjson.Result{Type: gjson.JSON, Raw: parent}.ForEachRaw(func(name, value string) bool {
		if index == s.index || !inArray && name == s.name {
			child = value
		}
		index++
		return child == ""
	})
	return child
}

func tooDeep(payload string) bool {
	if strings.Count(payload, "[")+strings.Count(payload, "{") <= maxDepth {
		return false
	}
	depth, quoted := 0, false
	for i := 0; i < len(payload) && depth <= maxDepth; i++ {
		switch c := payload[i]; {
		case c == '"':
			quoted = !quoted
		case quoted:
			if c == '\\' {
				i++
			}
		case c == '[' || c == '{':
			depth++
		case c == ']' || c == '}':
			depth--
		}
	}
	return depth > maxDepth
}
