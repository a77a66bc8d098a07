package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"github.com/spillway-edge/spillway/appliance/config"
	"github.com/spillway-edge/spillway/ingest/health"
)

// probeDisk tries a synced write where the log will be, and leaves nothing behind.
func probeDisk(cfg *config.Config) *health.Problem {
	dir := nearestExisting(cfg.StateDir)
	var disk unix.Statfs_t
	if err := errors.Join(writeAndSync(dir), unix.Statfs(dir, &disk)); err != nil {
		return &health.Problem{Code: "disk-unwritable",
			Message: fmt.Sprintf("nothing can be written in %s: %v", cfg.StateDir, err),
			Remedy:  "Set state-dir to a directory that the daemon's user may write, on a file system that is neither full nor read-only."}
	}
	switch free := disk.Bavail * uint64(disk.Bsize); {
	case !cfg.Stores():
		return nil
	case free <= uint64(cfg.WAL.MinFreeBytes):
		return &health.Problem{Code: "disk-low",
			Message: fmt.Sprintf("%s has %s free, less than wal.min-free-bytes, so the log could take nothing", cfg.StateDir, humanize.IBytes(free)),
			Remedy:  "Free some space, move state-dir, or lower wal.min-free-bytes."}
	case disk.Type == unix.TMPFS_MAGIC:
		return &health.Problem{Code: "disk-volatile", Notice: true,
			Message: cfg.StateDir + " is in memory (tmpfs), so a reboot loses the log",
			Remedy:  "Set state-dir to a directory on a disk."}
	default:
		return nil
	}
}

func isReadOnly(dir string) bool {
	return errors.Is(unix.Access(nearestExisting(dir), unix.W_OK), unix.EROFS)
}

// nearestExisting returns dir, or else the directory in which the daemon would create it.
func nearestExisting(dir string) string {
	for {
		if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
			return dir
		}
		dir = filepath.Dir(dir)
	}
}

func writeAndSync(dir string) error {
	file, err := os.CreateTemp(dir, ".spillway-check-")
	if err != nil {
		return err
	}
	_, err = file.WriteString("check\n")
	return errors.Join(err, file.Sync(), file.Close(), os.Remove(file.Name()))
}
