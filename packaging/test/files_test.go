//go:build packages

package test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spillway-edge/spillway/bench/rig"
)

// only returns the one file in dist that matches pattern.
func only(t *testing.T, pattern string) string {
	t.Helper()
	files, _ := filepath.Glob(filepath.Join(dist, pattern))
	if len(files) != 1 {
		t.Fatalf("%s matches %v", pattern, files)
	}
	return files[0]
}

// unpack returns the tree of the deb for an architecture.
func unpack(t *testing.T, arch string) string {
	t.Helper()
	tree := t.TempDir()
	rig.Run(t, "dpkg", "-x", only(t, "*_"+arch+".deb"), tree)
	return tree
}

func TestEveryPackageIsCompleteAndLintianFindsNoError(t *testing.T) {
	t.Parallel()
	for debArch, rpmArch := range map[string]string{"amd64": "x86_64", "arm64": "aarch64", "armhf": "armv7hl"} {
		deb, rpm := only(t, "*_"+debArch+".deb"), only(t, "*."+rpmArch+".rpm")
		for _, listing := range []string{rig.Run(t, "dpkg", "-c", deb), rig.Run(t, "rpm", "-qlp", rpm)} {
			wantIn(t, listing, "/usr/bin/spillway", "/system/spillway.service", "/sysusers.d/spillway.conf",
				configFile, "/etc/spillway/spillway.env", "/man1/spillway.1.gz", "/spillway/mosquitto.conf",
				"/bash-completion/completions/spillway", "/_spillway", "/spillway.fish", "/configuration.md.gz")
		}
		t.Logf("lintian, %s:\n%s", debArch, rig.Run(t, "lintian", "--allow-root", "--fail-on", "error", deb))
	}
}

func TestPackagesAreReproducible(t *testing.T) {
	t.Parallel()
	again := t.TempDir()
	rig.Run(t, "sh", "-c", `umask 077; TZ=Asia/Tokyo make -C "$0" package DIST="$1"`, repository, again)
	check := exec.Command("sha256sum", "--check", filepath.Join(dist, "SHA256SUMS"))
	check.Dir = again
	if output, err := check.CombinedOutput(); err != nil || strings.Count(string(output), ": OK") != 6 {
		t.Fatalf("%v\n%s", err, output)
	}
}

func TestShellsComplete(t *testing.T) {
	t.Parallel()
	share := filepath.Join(unpack(t, "amd64"), "usr/share")
	for typed, want := range map[string]string{"st": "status", "check --con": "--connect", "wal ex": "export"} {
		wantIn(t, rig.Run(t, "bash", "-c", `. "$0"; COMP_WORDS=(spillway $1); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
			_spillway spillway "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}"`,
			share+"/bash-completion/completions/spillway", typed), want)
		wantIn(t, rig.Run(t, "fish", "--no-config", "-c", `source $argv[1]; complete -C "spillway $argv[2]"`,
			share+"/fish/vendor_completions.d/spillway.fish", typed), want)
		// zsh completes only at a terminal, so this prints what it would choose from.
		wantIn(t, rig.Run(t, "zsh", "-fc", `_describe() { print -l -- ${(P)2} }; words=(spillway ${=1}); CURRENT=$#words; PREFIX=$words[-1]; . $0`,
			share+"/zsh/vendor-completions/_spillway", typed), want+":")
	}
}

func TestARMBinariesStoreAndRecover(t *testing.T) {
	t.Parallel()
	for arch, qemu := range map[string]string{"arm64": "qemu-aarch64-static", "armhf": "qemu-arm-static"} {
		t.Run(arch, func(t *testing.T) {
			t.Parallel()
			tree := unpack(t, arch)
			wrapper := rig.WriteFile(t, tree, "run", fmt.Sprintf("#!/bin/sh\nexec %s %s/usr/bin/spillway \"$@\"\n", qemu, tree))
			rig.Check(t, os.Chmod(wrapper, 0o700))

			p, d := newPlant(t), rig.NewDaemon(t, wrapper)
			d.Env, d.Token = []string{brokerPassword}, "token"
			d.Configure(p.config("durable") + "users: [{userid: test, token: token}]\n")
			d.Start()
			d.AwaitReady()
			p.publish(1)
			p.wantStored()

			p.mongoLink.Down()
			p.publish(300)
			d.AwaitMetric("mqtt_buffer_accepted", 301)
			p.broker.Stop() // so that only the log can supply them
			d.Kill()
			p.mongoLink.Heal()
			d.Start()
			p.wantStored()
			d.Stop()
		})
	}
}
