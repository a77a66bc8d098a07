//go:build packages

// Package test installs the packages in dist/ under a real systemd. It needs root,
// and what make test-packages prepares.
package test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/spillway-edge/spillway/bench/rig"
)

// machine is a fresh Debian system, booted in a container. Unless it is given
// --private-network it shares our loopback, where the tests run their servers.
type machine struct {
	t    *testing.T
	root string
	init string // the process id of its systemd
}

func boot(t *testing.T, nspawnFlags ...string) *machine {
	t.Helper()
	cache := filepath.Join(repository, ".cache/systemd")
	m := &machine{t: t, root: filepath.Join(t.TempDir(), "gateway")}
	rig.Run(t, "cp", "-a", "--reflink=auto", filepath.Join(cache, "root"), m.root)

	nspawn := rig.NewProcess(t, slices.Concat([]string{
		"unshare", "--mount", "./boot.sh", filepath.Join(cache, "tools"), m.root, strings.Join(newCgroups(t), " "),
		"--bind-ro=" + dist + ":/dist", "--bind-ro=" + nextDist + ":/next",
	}, nspawnFlags)...)
	nspawn.Launch()
	t.Cleanup(func() {
		if t.Failed() {
			journal, _ := m.try("journalctl --no-pager -n 60 -u spillway")
			t.Log(journal)
		}
		nspawn.Signal(syscall.SIGTERM)
		nspawn.Wait()
	})
	nspawn.Await("systemd to boot", func() bool {
		children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", nspawn.PID()))
		m.init = strings.TrimSpace(string(children))
		// Until it runs systemd, the child may still have our own root directory.
		if name, _ := os.ReadFile("/proc/" + m.init + "/comm"); string(name) != "systemd\n" {
			return false
		}
		state, _ := m.try("systemctl is-system-running")
		return state == "running" || state == "degraded"
	})
	return m
}

// newCgroups makes a cgroup in each hierarchy that systemd manages, until t ends.
func newCgroups(t *testing.T) []string {
	t.Helper()
	var cgroups []string
	name := "spillway-test-" + rand.Text() // the same in all, or nspawn makes more
	for _, hierarchy := range []string{"/sys/fs/cgroup", "/sys/fs/cgroup/unified", "/sys/fs/cgroup/systemd"} {
		if _, err := os.Stat(hierarchy + "/cgroup.procs"); errors.Is(err, fs.ErrNotExist) {
			continue
		}
		cgroup := filepath.Join(hierarchy, name)
		rig.Check(t, os.Mkdir(cgroup, 0o755))
		t.Cleanup(func() { rig.Run(t, "find", cgroup, "-depth", "-type", "d", "-delete") })
		cgroups = append(cgroups, cgroup)
	}
	return cgroups
}

// try runs a line of shell as the machine's root, and returns its output and exit status.
func (m *machine) try(script string) (output string, status int) {
	command := exec.Command("nsenter", "--target", m.init, "--all", "sh", "-ec", script)
	command.Env = []string{"PATH=/usr/local/bin:/usr/sbin:/usr/bin", "HOME=/root", "DEBIAN_FRONTEND=noninteractive"}
	out, _ := command.CombinedOutput()
	return strings.TrimSpace(string(out)), command.ProcessState.ExitCode()
}

// run is try for a script that must succeed.
func (m *machine) run(script string) string {
	m.t.Helper()
	output, status := m.try(script)
	if status != 0 {
		m.t.Fatalf("%s: exit status %d\n%s", script, status, output)
	}
	return output
}

// want requires that a script succeeds and prints each of the texts.
func (m *machine) want(script string, texts ...string) {
	m.t.Helper()
	wantIn(m.t, m.run(script), texts...)
}

// await waits until a script prints text.
func (m *machine) await(script, text string) {
	m.t.Helper()
	var output string
	if !rig.Poll(rig.Patience, func() bool { output, _ = m.try(script); return strings.Contains(output, text) }) {
		m.t.Fatalf("%s never printed %q, but:\n%s", script, text, output)
	}
}

// write replaces the content of a file, and keeps its owner and mode.
func (m *machine) write(path, text string) {
	m.t.Helper()
	path = filepath.Join(m.root, path)
	rig.Check(m.t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644)))
}

// unit returns a property of the service.
func (m *machine) unit(property string) string {
	m.t.Helper()
	return m.run("systemctl show spillway --value -p " + property)
}

func wantIn(t *testing.T, output string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(output, text) {
			t.Fatalf("%q is not in:\n%s", text, output)
		}
	}
}
