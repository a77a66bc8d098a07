package config

import (
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// row is what the reference says about one key.
type row struct {
	fallback, meaning string
	reloads           bool
}

var (
	heading  = regexp.MustCompile("^#+ (?:`(.+)`)?")
	tableRow = regexp.MustCompile("^\\| `([a-z.\\[\\]-]+)`([^|]*)\\|([^|]*)\\|(.*)\\|$")
)

func readReference(t *testing.T) map[string]row {
	t.Helper()
	rows, block := map[string]row{}, ""
	for line := range strings.SplitSeq(string(read(t, "../../docs/configuration.md")), "\n") {
		if match := heading.FindStringSubmatch(line); match != nil {
			block = match[1]
		} else if match := tableRow.FindStringSubmatch(line); match != nil {
			rows[join(block, match[1])] = row{strings.TrimSpace(match[3]), match[4], strings.Contains(match[2], "↻")}
		}
	}
	return rows
}

// leaves returns the keys below f that hold no keys themselves, with their defaults.
func leaves(path string, f field) map[string]field {
	switch t := f.value.Type(); {
	case len(declaredKeys("", t)) == 0:
		return map[string]field{path: f}
	case t.Kind() == reflect.Pointer:
		return leaves(path, field{value: newValue(t.Elem())})
	case t.Kind() == reflect.Slice:
		return leaves(path+"[]", field{value: newValue(t.Elem())})
	}
	all := map[string]field{}
	for _, inner := range fieldsOf(f.value) {
		maps.Copy(all, leaves(join(path, inner.key), inner))
	}
	return all
}

func TestReferenceMatchesTheOptions(t *testing.T) {
	rows, keys := readReference(t), leaves("", field{value: newValue(reflect.TypeFor[Config]())})
	for key := range rows {
		if _, ok := keys[key]; !ok {
			t.Errorf("docs/configuration.md lists %s, which does not exist", key)
		}
	}
	for key, f := range keys {
		row, ok := rows[key]
		if !ok {
			t.Errorf("docs/configuration.md lacks %s", key)
			continue
		}
		if required := f.tag.Get("required") == "true"; required != (row.fallback == "required") {
			t.Errorf("%s: required is %t, but the default is given as %q", key, required, row.fallback)
		}
		documented := reflect.New(f.value.Type()).Elem()
		if text, literal := strings.CutPrefix(row.fallback, "`"); literal && setScalar(documented, f.tag, strings.TrimSuffix(text, "`")) != nil ||
			!reflect.DeepEqual(documented.Interface(), f.value.Interface()) {
			t.Errorf("%s: the default is %v, not %q", key, f.value, row.fallback)
		}
		for choice := range strings.SplitSeq(f.tag.Get("oneof"), ",") {
			if choice != "" && !strings.Contains(row.meaning, "`"+choice+"`") {
				t.Errorf("%s: the choice %s is not described", key, choice)
			}
		}
		if reloads := slices.ContainsFunc(reloadable, func(block string) bool { return strings.HasPrefix(key, block) }); reloads != row.reloads {
			t.Errorf("%s: that it reloads is %t, and marked as %t", key, reloads, row.reloads)
		}
	}
}
