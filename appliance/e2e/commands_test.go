package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/spillway-edge/spillway/bench/rig"
)

// wantCommand runs a subcommand, and requires its exit status and each of the texts in its output.
func (g *gateway) wantCommand(command string, wantStatus int, texts ...string) string {
	g.t.Helper()
	output, status := g.Command(strings.Fields(command)...)
	if status != wantStatus {
		g.t.Fatalf("spillway %s: exit status %d, want %d\n%s", command, status, wantStatus, output)
	}
	for _, text := range texts {
		if !strings.Contains(output, text) {
			g.t.Fatalf("spillway %s does not say %q:\n%s", command, text, output)
		}
	}
	return output
}

func TestBadFileStartsNothing(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	g.StateDir = filepath.Join(g.StateDir, "unborn")
	g.set(`{profile: fast, mqtt-client: {broker-ulr: x}}`)
	for _, command := range []string{"run", "check", "check --connect"} {
		g.wantCommand(command, 78, `profile is "fast": must be telemetry or durable`, "did you mean broker-url?")
	}
	if _, err := os.Stat(g.StateDir); err == nil {
		t.Error("state-dir was created")
	}
}

func TestStatusCommand(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	g.wantCommand("status", 3, "not running")
	g.start()
	g.publish("sensors/a", "1")
	g.wantStored("1")
	g.wantCommand("status", 0, "status   ok", "connected to "+g.broker.URL(), "sensors/# (QoS 1)", "1 written")

	g.mongoLink.Down()
	g.publish("sensors/a", "2", "3")
	g.AwaitMetric("mqtt_buffer_size", 2)
	g.awaitProblem("mongo-refused")
	g.set(`profile: half-typed`) // a file that is being edited does not hide the daemon
	g.wantCommand("status", 1, "NOT OK", "2 waiting", "PROBLEM", "mclient.connection-string")
	var status struct{ Buffer struct{ Size int } }
	rig.Check(t, json.Unmarshal([]byte(g.wantCommand("status --json", 1)), &status))
	if status.Buffer.Size != 2 {
		t.Errorf("the buffer's size is %d", status.Buffer.Size)
	}

	g.Kill() // which leaves its socket behind
	g.wantCommand("status", 3, "not running")
}

func TestCheckConnectDoesNotDisturbTheDaemon(t *testing.T) {
	t.Parallel()
	eachProtocol(t, func(t *testing.T, g *gateway) {
		g.start()
		g.wantCommand("check --connect", 0, "ok       the broker", "ok       MongoDB")
		g.publish("sensors/a", "while running")
		g.wantStored("while running")
		if connects := g.Metric("spillway_broker_connects_total"); connects != 1 {
			t.Errorf("the daemon connected %v times", connects)
		}

		g.Stop()
		g.publish("sensors/a", "queued in the session")
		g.wantCommand("check --connect", 0)
		g.start()
		g.wantStored("while running", "queued in the session")
	})
}

func TestCheckConnectNamesEachFailure(t *testing.T) {
	t.Parallel()
	g := newGatewayOn(t, rig.StartBroker(t, rig.BrokerOptions{Users: map[string]string{"gateway": "right"}}), sharedMongo)
	g.mongoLink.Down()
	g.set(`{mqtt-client: {username: gateway, password: hunter2}, wal: {min-free-bytes: 1000TB}}`)
	g.wantCommand("check", 0, "is valid")
	output := g.wantCommand("check --connect --quiet", 1, "(broker-credentials)", "(mongo-refused)", "(disk-low)", "lower wal.min-free-bytes")
	if strings.Contains(output, "hunter2") || strings.Contains(output, "is valid") {
		t.Errorf("it says too much:\n%s", output)
	}

	g.StateDir = filepath.Join(g.ConfigFile, "below-a-file")
	g.set(`{mqtt-client: {password: right}, mqtt-mongo-writer: {enabled: false}}`)
	g.wantCommand("check --connect", 1, "ok       the broker", "(disk-unwritable)")
}

func TestUserCommandMakesEntriesThatSignIn(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	withPassword := rig.Run(t, "sh", "-c", `echo 'p@ss ${word}' | "$0" user hmi --role admin`, binary)
	withToken := g.wantCommand("user scada --role admin --token", 0)
	g.set("users:\n%s%s", withPassword, withToken)
	g.start()

	_, made, _ := strings.Cut(withToken, `token: "`)
	made, _, _ = strings.Cut(made, `"`)
	const basic = "aG1pOnBAc3MgJHt3b3JkfQ==" // hmi:p@ss ${word}
	for _, credentials := range []string{"Bearer " + made, "Basic " + basic} {
		if r := g.Get("/mqtt/stats", "Authorization: "+credentials); r.Status != 200 {
			t.Errorf("%s: %d", credentials, r.Status)
		}
	}
}

func TestSecondSignalDoesNotInterruptTheSave(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	g.set(`mqtt-mongo-writer: {drain: {shutdown-timeout-ms: 1000}}`)
	g.mongoLink.Down()
	g.start()
	g.publish("sensors/a", numbered(0, 10)...)
	g.AwaitMetric("mqtt_buffer_size", 10)
	g.Signal(syscall.SIGINT)
	g.AwaitLog("stopping")
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGHUP, syscall.SIGTERM} {
		_ = syscall.Kill(g.PID(), signal) // on a busy machine it may have finished
	}
	if status := g.Wait(); status != 0 {
		t.Fatalf("exit status %d", status)
	}
	g.mongoLink.Heal()
	g.start()
	g.wantStored(numbered(0, 10)...)
}

func TestOutageDoesNotFloodTheLog(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	g.set(`mqtt-client: {reconnect: {initial-delay-ms: 1, max-delay-ms: 2}}`)
	link := g.linkBroker()
	g.start()
	g.mongoLink.Down()
	g.publish("sensors/a", "1")
	g.awaitProblem("mongo-refused")
	link.Down()
	g.awaitProblem("broker-refused")

	// That is about a thousand attempts, as many as eight hours bring by default.
	before := g.Log()
	if rig.Poll(2*time.Second, func() bool { return strings.Count(g.Log(), "\n") > strings.Count(before, "\n")+3 }) {
		t.Errorf("the log goes on:\n%s", strings.TrimPrefix(g.Log(), before))
	}
}
