package wal

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line overrides it
	goleak.VerifyTestMain(m)
}

// fataler is a *testing.T, a *testing.B or a *rapid.T.
type fataler interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
}

func check(t fataler, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func want[T comparable](t fataler, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s is %v, want %v", what, got, want)
	}
}

func wantRecords(t fataler, got, want []int) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("the records are\n%v, want\n%v", got, want)
	}
}

func wantError(t fataler, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("the error is %v, want %v", got, want)
	}
}

// tempConfig has segments of 128 bytes, which hold a few entries each.
func tempConfig(t fataler) Config {
	dir, err := os.MkdirTemp("", "wal")
	check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return Config{Dir: filepath.Join(dir, "wal"), MaxBytes: 2048}
}

// subject is a log whose records are numbers, a line each.
type subject struct {
	*Log
	t      fataler
	damage []Damage
}

func open(t fataler, cfg Config) *subject {
	t.Helper()
	s := &subject{t: t}
	cfg.OnDamage = func(d Damage) { s.damage = append(s.damage, d) }
	var err error
	s.Log, err = Open(cfg)
	check(t, err)
	return s
}

// reopen is the next run after kill -9, or after Close.
func (s *subject) reopen() *subject { return open(s.t, s.cfg) }

func numbers(from, to int) (all []int) {
	for n := from; n < to; n++ {
		all = append(all, n)
	}
	return all
}

// entry holds the records from up to to, and has to as its state.
func entry(from, to int) Entry {
	e := Entry{Count: to - from, State: []byte(strconv.Itoa(to))}
	for _, n := range numbers(from, to) {
		e.Data = fmt.Appendln(e.Data, n)
	}
	return e
}

// add appends and syncs the records from up to to, in entries of size.
func (s *subject) add(from, to, size int) {
	s.t.Helper()
	for ; from < to; from += size {
		_, err := s.Append(entry(from, min(from+size, to)), true)
		check(s.t, err)
	}
}

// read returns up to limit records from the head, and the position after them.
func (s *subject) read(limit int) (records []int, from Position, err error) {
	from, to := s.Bounds()
	for len(records) < limit && err == nil {
		var after Position
		next, failed := s.Read(from, to, func(at Position, e Entry) error {
			for i, line := range strings.Fields(string(e.Data)) {
				if !at.Add(i).Before(from) && len(records) < limit {
					n, _ := strconv.Atoi(line)
					records, after = append(records, n), at.Add(i+1)
				}
			}
			return nil
		})
		if from, err = next, failed; err == nil {
			from = after
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return records, from, err
}

func (s *subject) all() []int {
	s.t.Helper()
	records, _, err := s.read(1 << 30)
	check(s.t, err)
	return records
}

// deliver reads, releases and checkpoints up to n records.
func (s *subject) deliver(n int) []int {
	s.t.Helper()
	records, next, err := s.read(n)
	check(s.t, err)
	s.Release(next)
	check(s.t, s.Checkpoint())
	return records
}

func (s *subject) losses() (bytes int64, records int) {
	for _, d := range s.damage {
		bytes, records = bytes+d.Bytes, records+d.Records
	}
	return bytes, records
}

func segmentFiles(t fataler, dir string) []string {
	paths, err := filepath.Glob(filepath.Join(dir, "*[0-9]"))
	check(t, err)
	return slices.DeleteFunc(paths, func(path string) bool { return len(readFile(t, path)) == 0 })
}

func readFile(t fataler, path string) []byte {
	t.Helper()
	raw, err := os.ReadFile(path)
	check(t, err)
	return raw
}

func edit(t fataler, path string, change func([]byte) []byte) {
	t.Helper()
	check(t, os.WriteFile(path, change(readFile(t, path)), fileMode))
}

// files is the content of a directory, without its subdirectories.
type files map[string][]byte

func snapshot(t fataler, dir string) files {
	entries, err := os.ReadDir(dir)
	check(t, ignoreMissing(err))
	all := files{}
	for _, e := range entries {
		if !e.IsDir() {
			all[e.Name()] = readFile(t, filepath.Join(dir, e.Name()))
		}
	}
	return all
}

// restore makes a new log of the files.
func (f files) restore(t fataler) Config {
	cfg := tempConfig(t)
	check(t, os.Mkdir(cfg.Dir, dirMode))
	for name, raw := range f {
		check(t, os.WriteFile(filepath.Join(cfg.Dir, name), raw, fileMode))
	}
	return cfg
}

func (f files) wantUnchanged(t fataler, dir string) {
	t.Helper()
	now := snapshot(t, dir)
	want(t, "the number of files", len(now), len(f))
	for name, raw := range f {
		if !bytes.Equal(now[name], raw) {
			t.Fatalf("%s changed", name)
		}
	}
}
