package pipeline

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
)

var (
	unsupportedPaths = []string{
		"", "$.", "$..v", "$.*", "$[*]", "$[-1]", "$[01]", "$[0:2]", "$[0,1]", "$['a','b']", "$[?(@.v>1)]", "$.a.length()",
		"$v", "$.a b", "@.v", "$[v]", "$['a\\'b']", "$[9999999999]", "$.a|b", "$.a[", ".v",
	}
	badConditions = []string{
		"", "30", ">", "= 1", "=== 1", "<> 1", "> nan", "> 1e999", "> 0x10", "> 1,5", "> 1 && < 5", "> 'a'", "== a b",
		"== 'a' || 'b'", "== 1x", "== $.other", "== 'open", "< true",
	}
)

func TestPathSyntax(t *testing.T) {
	for text, want := range map[string]path{
		"$":                nil,
		"value":            {{"value", -1}},
		"$.größe.set-to_1": {{"größe", -1}, {"set-to_1", -1}},
		`$[2]["a.b"]['']`:  {{"", 2}, {"a.b", -1}, {"", -1}},
		"$.0":              {{"0", -1}},
	} {
		if got, err := parsePath(text); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
	for _, text := range unsupportedPaths {
		if got, err := parsePath(text); err == nil {
			t.Errorf("%q was read as %v", text, got)
		}
	}
}

func TestBadConditionsAreRefused(t *testing.T) {
	for _, text := range badConditions {
		if got, err := parseCondition(text); err == nil {
			t.Errorf("%q was read as %+v", text, got)
		}
	}
}

// FuzzPath holds that an accepted path selects what it names, and that whatever it
// finds in any payload is JSON.
func FuzzPath(f *testing.F) {
	for _, text := range append([]string{"$", "a.b", "$['a'][1].c"}, unsupportedPaths...) {
		f.Add(text, `{"a":[0,{"c":"\u00e9"}], "v": 1e3}`)
	}
	f.Fuzz(func(t *testing.T, text, payload string) {
		p, err := parsePath(text)
		if err != nil {
			return
		}
		if value, found := p.find(payload); found && !json.Valid([]byte(value)) {
			t.Fatalf("found %q", value)
		}
		document := "42"
		for _, s := range slices.Backward(p) {
			name, _ := json.Marshal(s.name)
			switch {
			case s.index > 1000, len(p) > maxDepth, s.name != strings.ToValidUTF8(s.name, ""):
				return
			case s.index >= 0:
				document = "[" + strings.Repeat("0,", s.index) + document + ",0]"
			default:
				document = fmt.Sprintf(`{"'\"":0,%s:%s}`, name, document) // no path can name the first member
			}
		}
		if value, _ := p.find(document); value != "42" {
			t.Fatalf("found %q in %s", value, document)
		}
	})
}

// FuzzCondition holds that a condition and its opposite never agree on a value.
func FuzzCondition(f *testing.F) {
	for _, text := range append([]string{"> 30", "<=-1e3", "== on", "!= 'a b'", "== null"}, badConditions...) {
		f.Add(text, "30")
		f.Add(text, `"on"`)
	}
	opposites := strings.NewReplacer(">=", "<", "<=", ">", "==", "!=", "!=", "==", ">", "<=", "<", ">=")
	f.Fuzz(func(t *testing.T, text, payload string) {
		c, err := parseCondition(text)
		value, found := path(nil).find(payload)
		if err != nil || !found {
			return
		}
		parts := conditionSyntax.FindStringSubmatch(text)
		opposite, err := parseCondition(opposites.Replace(parts[1]) + parts[2])
		if err != nil {
			t.Fatal(err)
		}
		holds, readable := c.test(value)
		oppositeHolds, oppositeReadable := opposite.test(value)
		if readable != oppositeReadable || readable && holds == oppositeHolds {
			t.Fatalf("on %s it gives %v and its opposite %v", value, holds, oppositeHolds)
		}
	})
}
