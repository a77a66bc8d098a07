package appliance_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"
	"go.uber.org/zap/zaptest"

	"github.com/spillway-edge/spillway/appliance"
	"github.com/spillway-edge/spillway/appliance/config"
	"github.com/spillway-edge/spillway/bench/rig"
	"github.com/spillway-edge/spillway/ingest"
)

func TestMain(m *testing.M) {
	// fasthttp's cleaner notices the end only after its sleep.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/valyala/fasthttp.(*workerPool).Start.func2"))
}

func TestAnEmbeddedListenerHarmsNobody(t *testing.T) {
	broker := rig.StartBroker(t, rig.BrokerOptions{})
	// Longer than the path of a Unix socket may be.
	stateDir := t.TempDir() + "/" + strings.Repeat("x", 120)
	cfg, err := config.Parse(fmt.Appendf(nil, `
state-dir: %s
http-listener: {port: 0}
mqtt-client: {broker-url: %q}
mclient: {connection-string: "mongodb://%s"}
mqtt-mongo-writer: {mongo-sink: [{topic: "a/#", database: d, collection: c}], drain: {shutdown-timeout-ms: 1}}
`, stateDir, broker.URL(), rig.Loopback(rig.Port(t))))
	rig.Check(t, err)
	daemon, err := appliance.New(cfg, zaptest.NewLogger(t))
	rig.Check(t, err)

	ctx, stop := context.WithCancel(t.Context())
	var seen, panicked atomic.Int64
	rig.Check(t, daemon.Listen("a/#", 1, func(ingest.Message) { <-ctx.Done() }))
	rig.Check(t, daemon.Listen("a/+", 1, func(ingest.Message) { panicked.Add(1); panic("a fault in the plugin") }))
	rig.Check(t, daemon.Listen("a/b", 1, func(ingest.Message) { seen.Add(1) }))
	if daemon.Listen("a/#/b", 1, func(ingest.Message) {}) == nil {
		t.Error("a malformed filter was accepted")
	}
	stopped := make(chan error, 1)
	go func() { stopped <- daemon.Run(ctx) }()
	defer func() {
		stop()
		rig.Check(t, <-stopped)
	}()

	rig.Eventually(t, "readiness on the status socket", func() bool {
		status, err := appliance.ReadStatus(stateDir)
		return err == nil && status.Ready
	})
	for range 50 {
		broker.Publish(rig.Message{Topic: "a/b", Payload: []byte("x"), QoS: 1})
	}
	rig.Eventually(t, "every message in the buffer and at both moving listeners", func() bool {
		return seen.Load() == 50 && panicked.Load() == 50 && daemon.Status().Buffer.Size == 50
	})
	if !daemon.Alive() {
		t.Error("the watchdog would fire")
	}
}

func TestTheExampleRuns(t *testing.T) {
	broker := rig.StartBroker(t, rig.BrokerOptions{})
	broker.Publish(rig.Message{Topic: "alarms/press", Payload: []byte("overheat"), Retain: true})
	dir := t.TempDir()
	rig.Run(t, "go", "build", "-o", dir, "./example")
	file := rig.WriteFile(t, dir, "spillway.yaml", fmt.Sprintf("{state-dir: %q, http-listener: {port: 0}, mqtt-client: {broker-url: %q}}", dir, broker.URL()))
	example := rig.NewProcess(t, dir+"/example", file)
	example.Launch()
	example.AwaitLog(`alarm on "alarms/press": "overheat"`)
	example.Stop()
}
