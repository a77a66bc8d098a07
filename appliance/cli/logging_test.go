package cli

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"go.uber.org/zap"

	"github.com/spillway-edge/spillway/bench/rig"
)

const forged = "a\n<0>forged\x1b[2J\u009b"

func TestJSONLogKeepsText(t *testing.T) {
	var out strings.Builder
	newLogger(&out, "auto", zap.NewAtomicLevel()).With(zap.String("topic", forged)).Warn(forged)
	var entry struct{ Level, Msg, Topic string }
	rig.Check(t, json.Unmarshal([]byte(out.String()), &entry))
	if entry.Level != "WARN" || entry.Msg != forged || entry.Topic != forged {
		t.Errorf("got %s", out.String())
	}
}

func TestJournalGetsOneLineWithItsPriority(t *testing.T) {
	journal, err := os.Create(filepath.Join(t.TempDir(), "journal"))
	rig.Check(t, err)
	defer journal.Close()
	var stat syscall.Stat_t
	rig.Check(t, syscall.Stat(journal.Name(), &stat))
	t.Setenv("JOURNAL_STREAM", fmt.Sprintf("%d:%d", stat.Dev, stat.Ino))

	log := newLogger(journal, "auto", zap.NewAtomicLevel())
	log.Debug("hidden")
	log.Info("started", zap.Int("waiting", 1))
	log.Warn(forged)
	log.Error("failed")
	got, err := os.ReadFile(journal.Name())
	rig.Check(t, err)
	const want = `<6>started {"waiting": 1}
<4>a\u000a<0>forged\u001b[2J\u009b
<3>failed
`
	if string(got) != want {
		t.Errorf("got:\n%swant:\n%s", got, want)
	}
}
