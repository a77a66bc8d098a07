//go:build root

package rig

import (
	"log"
	"os"
	"path/filepath"
	"testing"
)

func TestMain(m *testing.M) {
	if err := PrivateMounts(); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

func TestPowerCutKeepsOnlyWhatWasSynced(t *testing.T) {
	t.Parallel()
	disk := NewDisk(t, 64<<20)
	for _, c := range []struct {
		name, then   string
		withoutFsync bool
		want         string
	}{
		{"synced", `sync "$0"`, false, "data\n"},
		{"written", "true", false, ""},
		{"ignored", `sync "$0"`, true, ""},
	} {
		file := filepath.Join(disk.Dir, c.name)
		p := NewProcess(t, "sh", "-c", `echo data >"$0" && `+c.then+` && echo done && exec sleep 600`, file)
		p.WithoutFsync = c.withoutFsync
		p.Launch()
		p.AwaitLog("done")
		disk.CutPower(p)
		if got, _ := os.ReadFile(file); string(got) != c.want {
			t.Errorf("%s: the file holds %q, want %q", c.name, got, c.want)
		}
	}
}

func TestFillLeavesNoRoom(t *testing.T) {
	t.Parallel()
	disk := NewSmallDisk(t, 1<<20)
	disk.Fill()
	if os.WriteFile(filepath.Join(disk.Dir, "more"), []byte{1}, 0o600) == nil {
		t.Error("a write succeeded")
	}
}
