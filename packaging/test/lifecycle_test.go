//go:build packages

package test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/spillway-edge/spillway/bench/rig"
)

func TestUpgradeDuringAnOutageLosesNothing(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ name, install, upgrade, profile string }{
		{"deb telemetry", installDeb, upgradeDeb, "telemetry"},
		{"deb durable", installDeb, upgradeDeb, "durable"},
		{"rpm telemetry", installRPM, upgradeRPM, "telemetry"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, c.install, c.profile)
			s.buildBacklog(500)
			s.run(c.upgrade)
			s.await("spillway status", "version "+nextVersion)
			s.want("systemctl is-enabled spillway; cat "+configFile, "enabled", s.broker.URL())
			s.publish(100)
			s.mongoLink.Heal()
			s.wantStored()
		})
	}
}

func TestUpgradeRestartsOnlyARunningServiceThatPassesCheck(t *testing.T) {
	t.Parallel()
	s := newSite(t, installDeb, "telemetry")
	pid := s.unit("MainPID")
	s.write(configFile, s.yaml+"no-such-key: 1\n")
	s.want(upgradeDeb, "no-such-key: unknown key", "was not restarted")
	if s.unit("MainPID") != pid {
		t.Fatal("it was restarted")
	}
	s.publish(10)
	s.wantStored()

	s.write(configFile, s.yaml)
	s.run("systemctl stop spillway; " + upgradeDeb)
	s.want("systemctl show spillway", "ActiveState=inactive")
}

func TestRemovalKeepsTheBacklog(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, install string
		removals      []string
	}{
		{"deb", installDeb, []string{"dpkg --remove spillway", "dpkg --purge spillway"}},
		{"rpm", installRPM, []string{"rpm -e spillway"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, c.install, "telemetry")
			s.buildBacklog(321)
			for i, removal := range c.removals {
				output := s.run(removal)
				if wantIn(t, output, "Kept /var/lib/spillway", "backlog"); i == 0 {
					wantIn(t, output, "321")
				}
			}
			s.want("systemctl show spillway", "LoadState=not-found", "ActiveState=inactive")
			s.run("test ! -e " + configFile + "; test ! -L /etc/systemd/system/multi-user.target.wants/spillway.service")

			s.mongoLink.Heal()
			s.setUp(c.install)
			s.wantStored()
		})
	}
}

// rpm exits with 0 even when a script fails, so this looks at what the scripts do.
func TestRPMScriptsRun(t *testing.T) {
	t.Parallel()
	m := boot(t, "--private-network")
	if output := m.run(installRPM); strings.Contains(output, "scriptlet failed") {
		t.Fatal(output)
	}
	m.want("stat -c '%n %U:%G %a' /etc/spillway/* /var/lib/spillway",
		"spillway.yaml root:spillway 640", "spillway.env root:spillway 640", "/var/lib/spillway spillway:spillway 750")
	m.run("rpm --verify --nodeps spillway; systemctl start spillway")
}

func TestMakeInstallFromAFreshClone(t *testing.T) {
	t.Parallel()
	clone := t.TempDir()
	rig.Run(t, "git", "clone", "--quiet", repository, clone)
	goDirs := strings.Fields(rig.Run(t, "go", "env", "GOROOT", "GOMODCACHE", "GOCACHE"))
	install := fmt.Sprintf("cd /src; PATH=$PATH:%s/bin GOMODCACHE=%s GOCACHE=%s GOPROXY=off make install", goDirs[0], goDirs[1], goDirs[2])
	s := newSite(t, install, "durable", "--bind="+clone+":/src", "--bind-ro="+goDirs[0], "--bind-ro="+goDirs[1], "--bind="+goDirs[2])
	s.publish(10)
	s.wantStored()
}
