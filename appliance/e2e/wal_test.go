package e2e

import (
	"bytes"
	"crypto/rand"
	encoding "encoding/binary"
	"fmt"
	"hash/crc32"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spillway-edge/spillway/bench/rig"
)

// logBacklog starts a durable gateway in an outage, and logs each payload in an entry of its own.
func (g *gateway) logBacklog(payloads ...string) {
	g.t.Helper()
	g.set(`profile: durable`)
	g.mongoLink.Down()
	g.start()
	for i, payload := range payloads {
		g.publish("sensors/a", payload)
		g.AwaitMetric("mqtt_buffer_size", i+1)
	}
}

func (g *gateway) editLog(name string, edit func([]byte) []byte) {
	g.t.Helper()
	path := filepath.Join(g.StateDir, "wal", name)
	raw, err := os.ReadFile(path)
	rig.Check(g.t, err)
	rig.Check(g.t, os.WriteFile(path, edit(raw), 0))
}

// stateFiles returns the size and the time of the last change of all under a part of state-dir.
func (g *gateway) stateFiles(dir string) map[string]string {
	g.t.Helper()
	all := map[string]string{}
	rig.Check(g.t, filepath.Walk(filepath.Join(g.StateDir, dir), func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			all[path] = fmt.Sprint(info.Size(), info.ModTime())
		}
		return nil
	}))
	return all
}

// wal runs a wal command, requires its exit status and some of its words, and returns its output.
func (g *gateway) wal(command string, status int, words ...string) string {
	g.t.Helper()
	output, got := g.Command(strings.Fields("wal " + command)...)
	if got != status || slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(output, word) }) {
		g.t.Fatalf("wal %s: exit status %d, want %d and %q:\n%s", command, got, status, words, output)
	}
	return output
}

const firstSegment = "00000000000000000001"

func TestADamagedLogStartsUnaided(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	g.logBacklog(numbered(0, 6)...)
	g.Stop()
	g.editLog(firstSegment, func(raw []byte) []byte {
		return append(bytes.Replace(raw, []byte(`{"n":2}`), []byte(`{"n":9}`), 1), make([]byte, 500)...)
	})
	g.wal("verify", 1, firstSegment+": 500 damaged bytes", "1 messages are missing", "5 intact")
	g.editLog("checkpoint", func(raw []byte) []byte { return raw[:5] })

	g.mongoLink.Heal()
	g.start()
	g.publish("sensors/a", `{"n":6}`)
	g.wantStored(slices.Delete(numbered(0, 7), 2, 3)...)
	g.awaitProblem("wal-damaged")
	g.AwaitMetric("spillway_wal_lost_messages", 1)
	g.AwaitLog("skipping damaged bytes")
	if damaged := g.Metric("spillway_wal_damaged_bytes"); damaged <= 505 {
		t.Fatalf("%v damaged bytes", damaged)
	}
	kept, err := filepath.Glob(filepath.Join(g.StateDir, "wal", "damaged", firstSegment+"*"))
	rig.Check(t, err)
	raw, err := os.ReadFile(kept[0])
	if err != nil || !bytes.Contains(raw, []byte(`{"n":9}`)) {
		t.Fatalf("the damaged entry is not kept: %v", err)
	}
}

func TestASecondDaemonOnTheSameStateIsRefused(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	g.logBacklog(numbered(0, 1)...)
	if output, status := g.Command("run"); status != 1 || !strings.Contains(output, "in use by another Spillway") {
		t.Fatalf("exit status %d:\n%s", status, output)
	}
	g.mongoLink.Heal()
	g.wantStored(numbered(0, 1)...)
}

func TestAFullLogIsBackpressure(t *testing.T) {
	t.Parallel()
	eachProtocol(t, func(t *testing.T, g *gateway) {
		const limit = 512 << 10
		g.set(`wal: {max-bytes: %d}`, limit)
		g.logBacklog()
		payloads := make([]string, 600)
		for i := range payloads {
			for range 80 { // about 1.3 KB that does not compress
				payloads[i] += rand.Text()
			}
		}
		g.publish("sensors/a", payloads...)
		g.awaitProblem("buffer-full")
		if size, used := g.Metric("mqtt_buffer_size"), g.Metric("spillway_wal_bytes"); int(size) >= len(payloads) || used > limit {
			t.Fatalf("the log took %v messages in %v bytes", size, used)
		}
		g.mongoLink.Heal()
		g.wantStored(payloads...)
		g.Await("the end of the warning", func() bool { return !g.hasProblem("buffer-full") })
	})
}

func TestANewerLogIsLeftUntouched(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	g.logBacklog(numbered(0, 1)...)
	g.Stop()
	g.editLog("checkpoint", func([]byte) []byte { // an empty frame of version 2, as docs/log-format.md has it
		head := []byte("\xf5SW\x02\x00\x00\x00\x00")
		sum := crc32.Checksum(append([]byte("checkpoint"), head...), crc32.MakeTable(crc32.Castagnoli))
		return encoding.LittleEndian.AppendUint32(head, sum)
	})
	before := g.stateFiles("wal")
	g.wal("inspect", 1, "newer format")

	g.mongoLink.Heal()
	g.start()
	g.publish("sensors/a", `{"n":1}`)
	g.awaitProblem("wal-newer-format")
	g.awaitProblem("buffer-full")
	g.set(`profile: telemetry`) // which needs no log, and gets what durable would not acknowledge
	g.restart()
	g.awaitProblem("wal-newer-format")
	g.wantStored(`{"n":1}`)
	g.Stop()
	if after := g.stateFiles("wal"); !maps.Equal(before, after) {
		t.Fatalf("the log was\n%v, and is\n%v", before, after)
	}
}

func TestMovingABacklogToAnotherGateway(t *testing.T) {
	t.Parallel()
	from, to := newGateway(t), newGateway(t)
	payloads := append(numbered(0, 3), "line\nbreak")
	from.logBacklog(payloads...)
	from.wal("inspect", 0, "messages  4", "oldest", "damage    none")
	from.wal("inspect --json", 0, `"messages":4`)
	from.wal("verify", 0, "ok: 4 messages")
	exported := from.wal("export", 0)
	file := rig.WriteFile(t, t.TempDir(), "backlog.jsonl", exported)
	from.wal("import "+file, 1, "stop the daemon")

	to.wal("import "+rig.WriteFile(t, t.TempDir(), "bad.jsonl", exported+"{}\n"), 1, "nothing was imported", "line 5")
	for range 2 { // ids are kept, so the second adds no document
		to.wal("import "+file, 0, "imported 4")
	}
	to.start()
	to.wantStored(payloads...)
	for _, document := range to.documents("events", 4) {
		if id := document.Lookup("_id").ObjectID().Hex(); !strings.Contains(exported, id) {
			t.Fatalf("%s is not an exported id", id)
		}
	}
}

func TestAnIdleDaemonWritesNothing(t *testing.T) {
	t.Parallel()
	each(t, []string{"always", "interval"}, func(t *testing.T, sync string) {
		g := newGateway(t)
		g.set(`{profile: durable, wal: {sync: %s}}`, sync)
		g.start()
		g.publish("sensors/a", numbered(0, 10)...)
		g.wantStored(numbered(0, 10)...)
		files, since := g.stateFiles(""), time.Now()
		g.Await("three seconds without a write", func() bool {
			if now := g.stateFiles(""); !maps.Equal(files, now) {
				files, since = now, time.Now()
			}
			return time.Since(since) > 3*time.Second
		})
		g.Kill() // the checkpoint was written before the quiet
		g.wal("inspect", 0, "messages  0")
	})
}
