package cli

import (
	"maps"
	"os"
	"strings"
	"testing"

	"github.com/spillway-edge/spillway/bench/rig"
)

func TestParseEnvironment(t *testing.T) {
	text, err := os.ReadFile("testdata/awkward.env")
	rig.Check(t, err)
	want := map[string]string{
		"PLAIN": "value", "SPACED": "two  words", "DOLLAR": "pa$$word${HOME}", "HASH": "a # b", "EMPTY": "",
		"SINGLE": `a\n "b" `, "DOUBLE": `a\n "b" $\`, "INNER": `it's "so"`, "JOINED": "ab", "ESCAPED": "a b ",
		"CONTINUED": "ab", "LINES": "a\nb", "TWICE": "second", "URL": "mongodb://db/?w=1&j=true",
	}
	if got := parseEnvironment(string(text)); !maps.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
	if got := parseEnvironment("\ufeffA=1\r\nB=\"2\"\r\n"); !maps.Equal(got, map[string]string{"A": "1", "B": "2"}) {
		t.Errorf("a file from Windows gives %q", got)
	}
}

func FuzzParseEnvironment(f *testing.F) {
	f.Add("# comment\nA='1' \"2\\\"\" 3\\\n4\n")
	f.Fuzz(func(t *testing.T, text string) {
		parseEnvironment(text)
		quoted := `A="` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(text) + "\"\nB=2"
		if got := parseEnvironment(quoted); !maps.Equal(got, map[string]string{"A": text, "B": "2"}) {
			t.Fatalf("%q gives %q", quoted, got)
		}
	})
}

func TestEnvironmentFollowsTheFileExceptWhereOverridden(t *testing.T) {
	t.Setenv("SPILLWAY_OVERRIDDEN", "shell")
	t.Setenv("SPILLWAY_INHERITED", "1")
	t.Setenv("SPILLWAY_REMOVED", "1")
	dir := t.TempDir()
	var env environment
	rig.Check(t, env.apply(rig.WriteFile(t, dir, "env", "SPILLWAY_OVERRIDDEN=1\nSPILLWAY_INHERITED=1\nSPILLWAY_REMOVED=1")))
	rig.Check(t, env.apply(rig.WriteFile(t, dir, "env", "SPILLWAY_OVERRIDDEN=2\nSPILLWAY_INHERITED=2")))
	if got := os.ExpandEnv("$SPILLWAY_OVERRIDDEN,$SPILLWAY_INHERITED,$SPILLWAY_REMOVED"); got != "shell,2," {
		t.Errorf("got %s", got)
	}
}
