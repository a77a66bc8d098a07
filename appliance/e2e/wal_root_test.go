//go:build root

package e2e

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/spillway-edge/spillway/bench/rig"
)

func TestAnImportByRootBelongsToTheOwnerOfStateDir(t *testing.T) {
	t.Parallel()
	const owner = 12345
	g := newGateway(t)
	rig.Check(t, os.Chmod(filepath.Dir(g.StateDir), 0o755))
	rig.Check(t, os.Mkdir(g.StateDir, 0o750))
	rig.Check(t, os.Chown(g.StateDir, owner, owner))
	g.wal("import "+rig.WriteFile(t, t.TempDir(), "for-root-only.jsonl", `{"topic":"sensors/a","payload":"x"}`), 0, "imported 1")
	rig.Check(t, filepath.Walk(g.StateDir, func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Sys().(*syscall.Stat_t).Uid != owner {
			t.Errorf("%s belongs to someone else", path)
		}
		return err
	}))
}
