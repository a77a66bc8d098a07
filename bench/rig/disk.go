package rig

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

const privateMountsVariable = "SPILLWAY_RIG_PRIVATE_MOUNTS"

// PrivateMounts starts this program again in a mount namespace of its own, unless it
// is in one already. So its disks are seen by nobody else, and vanish however it ends.
// Call it first in main or TestMain. It needs root.
func PrivateMounts() error {
	if os.Getenv(privateMountsVariable) != "" {
		return nil
	}
	if os.Geteuid() != 0 {
		return errors.New("mounting file systems needs root")
	}
	unshare, err := exec.LookPath("unshare")
	if err != nil {
		return err
	}
	args := append([]string{unshare, "--mount", "--propagation", "private", "--"}, os.Args...)
	return syscall.Exec(unshare, args, append(os.Environ(), privateMountsVariable+"=1"))
}

// Disk is a file system of our own making. See PrivateMounts.
type Disk struct {
	Dir string

	t     T
	image string // empty for a tmpfs
}

// NewDisk mounts an ext4 image whose power can be cut.
func NewDisk(t T, size int64) *Disk {
	t.Helper()
	image := WriteFile(t, t.TempDir(), "ext4.img", "")
	Check(t, os.Truncate(image, size))
	Run(t, "mkfs.ext4", "-q", "-F", "-b", "4096", image)
	d := newMountPoint(t)
	d.image = image
	d.mountImage()
	return d
}

// NewSmallDisk mounts a tmpfs, which is quick to fill.
func NewSmallDisk(t T, size int64) *Disk {
	t.Helper()
	d := newMountPoint(t)
	Check(t, unix.Mount("tmpfs", d.Dir, "tmpfs", 0, fmt.Sprint("size=", size)))
	return d
}

func newMountPoint(t T) *Disk {
	t.Helper()
	if os.Getenv(privateMountsVariable) == "" {
		t.Fatalf("call rig.PrivateMounts first")
	}
	d := &Disk{t: t, Dir: shortTempDir(t)}
	t.Cleanup(func() { _ = unix.Unmount(d.Dir, unix.MNT_DETACH) })
	return d
}

// mountImage puts off the journal's own commits, so that only an fsync makes data last.
func (d *Disk) mountImage() { Run(d.t, "mount", "-t", "ext4", "-o", "loop,commit=300", d.image, d.Dir) }

// CutPower kills p and discards all that has not reached the device, as if the plug
// were pulled. It returns with the disk mounted again and its journal replayed.
func (d *Disk) CutPower(p *Process) {
	d.t.Helper()
	const shutdown, withoutFlush = 0x8004587D, 2 // EXT4_IOC_SHUTDOWN, EXT4_GOING_FLAGS_NOLOGFLUSH
	if d.image == "" {
		d.t.Fatalf("a tmpfs has no power to cut")
	}
	dir := d.open()
	// Signal first, so that p acts on nothing after the cut. Wait later, so that the
	// cut can land inside a write or an fsync.
	p.Signal(syscall.SIGKILL)
	Check(d.t, errors.Join(unix.IoctlSetPointerInt(int(dir.Fd()), shutdown, withoutFlush), dir.Close()))
	p.Wait()
	// It is busy for as long as a child that we are starting holds a copy of dir.
	Eventually(d.t, "the disk to unmount", func() bool { return unix.Unmount(d.Dir, 0) == nil })
	d.mountImage()
}

// Fill takes all the free space, as another program might.
func (d *Disk) Fill() {
	d.t.Helper()
	Check(d.t, d.open().Close())
	filler, err := os.CreateTemp(d.Dir, "filler")
	Check(d.t, err)
	defer func() { _ = filler.Close() }()
	for block := make([]byte, 4096); err == nil; {
		_, err = filler.Write(block)
	}
	if !errors.Is(err, syscall.ENOSPC) {
		Check(d.t, err)
	}
}

// open returns the disk's root. It fails unless something is mounted there, so that
// the file system underneath can never be shut down or filled.
func (d *Disk) open() *os.File {
	d.t.Helper()
	dir, err := os.Open(d.Dir)
	Check(d.t, err)
	var ours, underneath unix.Stat_t
	Check(d.t, errors.Join(unix.Fstat(int(dir.Fd()), &ours), unix.Stat(filepath.Dir(d.Dir), &underneath)))
	if ours.Dev == underneath.Dev {
		d.t.Fatalf("%s is not mounted", d.Dir)
	}
	return dir
}
