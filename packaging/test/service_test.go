//go:build packages

package test

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/spillway-edge/spillway/bench/rig"
)

func TestInstallConfigureStartAndStore(t *testing.T) {
	t.Parallel()
	s := newSite(t, installDeb, "telemetry")
	s.publish(1)
	s.wantStored()

	s.want("stat -c %U /proc/"+s.unit("MainPID"), "spillway")
	s.await("systemctl status spillway", `Status: "telemetry; broker up; MongoDB up; backlog 0 waiting`)
	s.mongoLink.Down()
	s.publish(7)
	s.await("systemctl status spillway", "MongoDB DOWN; backlog 7 waiting")
	warnings := s.run("journalctl -u spillway -o cat -p warning..warning")
	if wantIn(t, warnings, "MongoDB"); strings.Contains(warnings, "started") || strings.Contains(warnings, "<4>") {
		t.Errorf("the journal's warnings are:\n%s", warnings)
	}
	s.want("journalctl -u spillway -o cat -p info..info", "\nstarted ")
}

func TestShippedConfigurationIsPrivateAndSafeToStart(t *testing.T) {
	t.Parallel()
	m := boot(t, "--private-network")
	m.run(installDeb)
	m.want("stat -c '%n %U:%G %a' /etc/spillway/*", "spillway.yaml root:spillway 640", "spillway.env root:spillway 640")
	m.run("systemctl start spillway") // ready, although there is no broker
	m.await("spillway status", "broker-refused")

	report := m.run("systemd-analyze security --no-pager spillway")
	score, err := strconv.ParseFloat(regexp.MustCompile(`exposure level for \S+ (\S+)`).FindStringSubmatch(report)[1], 64)
	if t.Logf("systemd-analyze security: %.1f", score); err != nil || score > 2 {
		t.Error(report)
	}
	if complaints := m.run("systemd-analyze verify --man=no spillway.service"); complaints != "" {
		t.Error(complaints)
	}
}

func TestCheckAsRootHasTheRightsOfTheService(t *testing.T) {
	t.Parallel()
	m := boot(t, "--private-network")
	m.run(installDeb)
	m.write(configFile, `core: {name: "${file:/etc/spillway/name}"}`)
	m.run("echo gateway >/etc/spillway/name; chmod 600 /etc/spillway/name")
	if output, status := m.try("spillway check"); status != 78 || !strings.Contains(output, "permission denied") {
		t.Fatalf("exit status %d: %s", status, output)
	}
	m.run("chown :spillway /etc/spillway/name; chmod 640 /etc/spillway/name; spillway check")
}

func TestCommandsReadTheEnvironmentFileAsSystemdDoes(t *testing.T) {
	t.Parallel()
	m := boot(t, "--private-network")
	m.run(installDeb)
	awkward, err := os.ReadFile("../../appliance/cli/testdata/awkward.env")
	rig.Check(t, err)
	m.write("/etc/spillway/spillway.env", string(awkward))
	all := regexp.MustCompile(`(?m)^ *([A-Z]+) ?=`).FindAllStringSubmatch(string(awkward), -1)
	name := ""
	for _, match := range all {
		name += "<${" + match[1] + "}>"
	}
	// Status shows the name, which then holds every value.
	m.write(configFile, "mqtt-client: {enabled: false, client-id: a}\ncore:\n  name: "+name)
	nameWith := func(dropIn string) string {
		m.write("/etc/systemd/system/spillway.service.d/test.conf", "[Service]\n"+dropIn)
		m.run("systemctl daemon-reload; systemctl restart spillway")
		m.await("spillway status --json", `"name"`)
		return m.run(`spillway status --json | grep '"name"'`)
	}
	ours, systemds := nameWith("EnvironmentFile="), nameWith("ExecStart=\nExecStart=spillway run --env-file /dev/null")
	if ours != systemds || !strings.Contains(ours, "<value>") {
		t.Errorf("we read:\n%s\nsystemd reads:\n%s", ours, systemds)
	}
}

func TestWideningTheSandboxAsTheDocsSay(t *testing.T) {
	t.Parallel()
	m := boot(t, "--private-network")
	m.run(installDeb + "; install -d -o spillway -g spillway -m 750 /data/spillway")
	m.write(configFile, "{state-dir: /data/spillway, http-listener: {port: 80}}")
	m.try("systemctl start spillway")
	m.await("journalctl -u spillway -p err", "needs ReadWritePaths=")

	page, err := os.ReadFile("../../docs/operating.md")
	rig.Check(t, err)
	m.write("/etc/systemd/system/spillway.service.d/test.conf", string(regexp.MustCompile("(?s)```ini\n(.*?)```").FindSubmatch(page)[1]))
	m.run("systemctl daemon-reload; systemctl restart spillway")
	m.await("spillway status", "gateway ")
}

func TestWatchdogRestartsAFrozenDaemonOnly(t *testing.T) {
	t.Parallel()
	const watchdog = 5 * time.Second
	s := newSite(t, installDeb, "durable")
	s.write("/etc/systemd/system/spillway.service.d/test.conf", fmt.Sprintf("[Service]\nWatchdogSec=%v\n", watchdog))
	s.run("systemctl daemon-reload; systemctl restart spillway")
	s.buildBacklog(100)
	s.broker.Stop()
	pid := s.unit("MainPID")
	if rig.Poll(3*watchdog, func() bool { return s.unit("MainPID") != pid }) {
		t.Fatal("the daemon was restarted for want of the broker and MongoDB")
	}

	s.broker.Start()
	s.run("kill -STOP " + pid)
	s.await("journalctl -u spillway", "Watchdog timeout")
	s.await("systemctl show spillway -p NRestarts", "NRestarts=1")
	s.mongoLink.Heal()
	s.publish(100)
	s.wantStored()
}

func TestBadConfigurationCausesNoRestartLoop(t *testing.T) {
	t.Parallel()
	m := boot(t, "--private-network")
	m.run(installDeb)
	m.write(configFile, "profile: fast\n")
	if _, status := m.try("systemctl start spillway"); status == 0 {
		t.Fatal("it started")
	}
	// A unit that is to be restarted would be "activating".
	m.want("systemctl show spillway", "ActiveState=failed", "ExecMainStatus=78", "NRestarts=0")
	m.await("journalctl -u spillway -o cat -p err", `line 1: profile is "fast": must be telemetry or durable`)
}

func TestReloadUnderLoadDropsNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t, installDeb, "telemetry")
	pid := s.unit("MainPID")

	var reloaded atomic.Bool
	failure := make(chan string, 1)
	go func() {
		defer reloaded.Store(true)
		output, _ := s.try("for i in $(seq 20); do systemctl reload spillway; done; echo done")
		failure <- strings.TrimSuffix(output, "done")
	}()
	for !reloaded.Load() {
		s.publish(500)
	}
	if output := <-failure; output != "" {
		t.Fatal(output)
	}
	s.wantStored()
	t.Logf("%d messages across 20 reloads", s.ledger.Len())

	// A new user whose token is a new variable.
	s.write("/etc/spillway/spillway.env", brokerPassword+"\nTOKEN=new-token\n")
	s.write(configFile, s.yaml+`users: [{userid: hmi, token: "${TOKEN}"}]`)
	s.run("systemctl reload spillway")
	client := &rig.Daemon{Port: s.port, Token: "new-token"}
	rig.Eventually(t, "the new token to work", func() bool { return client.Answers("/mqtt/stats") })

	s.write(configFile, s.yaml+"users: nobody")
	if _, status := s.try("systemctl reload spillway"); status == 0 {
		t.Error("reloading a bad file succeeded")
	}
	if s.unit("MainPID") != pid || !client.Answers("/mqtt/stats") {
		t.Error("a reload restarted or changed the daemon")
	}
}

func TestStopOutlastsTheUnitsTimeoutForAConfiguredDrain(t *testing.T) {
	t.Parallel()
	s := newSite(t, installDeb, "telemetry")
	s.write(configFile, strings.Replace(s.yaml, "shutdown-timeout-ms: 500", "shutdown-timeout-ms: 8000", 1))
	s.write("/etc/systemd/system/spillway.service.d/test.conf", "[Service]\nTimeoutStopSec=3\nWatchdogSec=5\n")
	s.run("systemctl daemon-reload; systemctl restart spillway")
	s.buildBacklog(100)
	s.run("systemctl stop spillway")
	s.want("systemctl show spillway", "\nResult=success")

	s.mongoLink.Heal()
	s.run("systemctl start spillway")
	s.wantStored()
}
