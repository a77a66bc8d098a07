package config

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the messages expected of testdata/bad")

// Each file in testdata/bad has beside it all that its user is told. Every secret in them is hunter2.
func TestBadFiles(t *testing.T) {
	files, _ := filepath.Glob("testdata/bad/*.yaml")
	if len(files) == 0 {
		t.Fatal("no fixtures")
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			_, err := Parse(read(t, file))
			if _, ok := errors.AsType[*Error](err); !ok {
				t.Fatalf("got %v, want an *Error", err)
			}
			got, expected := err.Error()+"\n", strings.TrimSuffix(file, ".yaml")+".txt"
			if strings.Contains(got, "hunter2") {
				t.Errorf("a secret shows:\n%s", got)
			}
			if *update {
				write(t, expected, got)
			}
			if want := string(read(t, expected)); got != want {
				t.Errorf("got:\n%swant (run with -update to accept):\n%s", got, want)
			}
		})
	}
}

func TestLimits(t *testing.T) {
	wideMerge := "x-0: &m0 {username: a}\n"
	for level := range 8 {
		wideMerge += fmt.Sprintf("x-%d: &m%d {<<: [%s]}\n", level+1, level+1, strings.Repeat(fmt.Sprintf("*m%d,", level), 10))
	}
	large := filepath.Join(t.TempDir(), "large")
	write(t, large, strings.Repeat("x", maxFileBytes/2))

	for name, c := range map[string]struct{ yaml, want string }{
		"size":           {strings.Repeat("# comment\n", maxFileBytes/10+1), "larger than 1MB"},
		"nesting":        {"users: " + strings.Repeat("[", 100_000), "nested so deeply"},
		"merged aliases": {wideMerge + "mqtt-client: *m8", "more than 16MB"},
		"listed aliases": {"x-user: &u {userid: a, token: b, roles: [" + strings.Repeat(strings.Repeat("r", 500)+",", 200) + "]}\nusers: [" + strings.Repeat("*u,", 200) + "]", "more than 16MB"},
		"one value":      {"core:\n  name: " + strings.Repeat("${file:"+large+"}", 3), "more than 1MB"},
		"many values":    {"users:\n- roles:\n" + strings.Repeat("  - ${file:"+large+"}\n", 100), "more than 16MB"},
		"endless file":   {"core:\n  name: ${file:/dev/zero}", "larger than the limit"},
		"faults":         {"cors-origins: [" + strings.Repeat("[],", 10_000) + "]", "after 100 faults"},
	} {
		t.Run(name, func(t *testing.T) {
			if _, err := Parse([]byte(c.yaml)); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Fatalf("got %.500v, want %q", err, c.want)
			}
		})
	}
}

func TestLoadNamesTheFile(t *testing.T) {
	for file, want := range map[string]string{
		"testdata/absent.yaml":   "testdata/absent.yaml: there is no such file",
		"testdata":               "testdata: read testdata: is a directory",
		"testdata/bad/home.yaml": "testdata/bad/home.yaml: line 1: state-dir",
	} {
		if _, err := Load(file); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestQuoteHidesCredentials(t *testing.T) {
	for text, want := range map[string]string{
		"tcp://plc:1883":            `"tcp://plc:1883"`,
		"tcp://a:p@ss/word@plc":     `"tcp://(secret)plc"`,
		"user:password@plc":         `"(secret)plc"`,
		"wss://plc/mqtt?token=1234": `"wss://plc/mqtt?(secret)"`,
		"two\nlines":                `"two\nlines"`,
	} {
		if got := quote(text); got != want {
			t.Errorf("quote(%q) = %s, want %s", text, got, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, pattern := range []string{"testdata/*.yaml", "testdata/bad/*.yaml"} {
		files, _ := filepath.Glob(pattern)
		for _, file := range files {
			f.Add(read(f, file))
		}
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		c, err := Parse(text)
		if err == nil {
			c.Warnings()
			if keys := c.NeedsRestart(c); len(keys) > 0 {
				t.Fatalf("differs from itself in %v", keys)
			}
			return
		}
		bad, _ := errors.AsType[*Error](err)
		if bad == nil || len(bad.Faults) == 0 || len(bad.Faults) > maxFaults+1 {
			t.Fatalf("got %#v", err)
		}
	})
}

func read(t testing.TB, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return content
}

func write(t testing.TB, path, content string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}
