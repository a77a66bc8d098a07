package suite

import (
	"embed"
	"net"
	"strings"
	"text/template"

	"github.com/spillway-edge/spillway/bench/rig"
)

// subject is what a case measures: the daemon, a peer or a baseline.
type subject struct {
	name string

	// For the daemon: its profile, and more YAML as in workload.
	profile, writer, top string

	// For a peer: its program, which is looked for on PATH, and which of its buffers to use.
	program, buffer string
	// fewer divides the number of messages, so that a slow peer takes no longer than the rest.
	fewer int

	baseline func(*trial, workload)
}

var (
	telemetry = subject{name: "telemetry", profile: "telemetry"}
	durable   = subject{name: "durable", profile: "durable"}
	profiles  = []subject{telemetry, durable}

	telegrafMemory = subject{name: "telegraf-memory", program: "telegraf", buffer: "memory"}
	telegrafDisk   = subject{name: "telegraf-disk", program: "telegraf", buffer: "disk", fewer: 20}
	bentoMemory    = subject{name: "bento-memory", program: "bento", buffer: "memory", fewer: 5}
	bentoSQLite    = subject{name: "bento-sqlite", program: "bento", buffer: "sqlite", fewer: 5}
	nodeRED        = subject{name: "node-red", program: "node-red"} // it needs many to warm up
	peers          = []subject{telegrafMemory, telegrafDisk, bentoMemory, bentoSQLite, nodeRED}

	nginx = subject{name: "nginx", program: "nginx"}

	direct     = subject{name: "direct-insert", baseline: insertDirectly}
	fsyncBound = subject{name: "fsync-bound", baseline: fsyncEachWindow}
)

// portion is how many of n messages the subject gets.
func (s subject) portion(n int, w workload) int {
	if s.program == "telegraf" && w.window == defaultWindow {
		return min(n, 30*defaultWindow) // it acknowledges one window for each flush
	}
	return max(1, n/max(1, s.fewer))
}

//go:embed peers
var peerFiles embed.FS

var peerTemplates = template.Must(template.ParseFS(peerFiles, "peers/*"))

// peerSettings are what the files in peers/ may refer to.
type peerSettings struct {
	Dir, Buffer                    string
	BrokerURL, BrokerPort, CA      string
	MongoURI, Database, Collection string
	QoS                            byte
	Listen, Modules                string // nginx's
}

func (t *trial) writePeerFile(name string, settings peerSettings) string {
	var text strings.Builder
	rig.Check(t, peerTemplates.ExecuteTemplate(&text, name, settings))
	return rig.WriteFile(t, settings.Dir, name, text.String())
}

// peer configures a bridge from MQTT to MongoDB without starting it.
func (t *trial) peer(w workload, s site) *rig.Process {
	_, port, err := net.SplitHostPort(s.broker.Addr)
	rig.Check(t, err)
	settings := peerSettings{
		Dir: t.TempDir(), Buffer: t.subject.buffer,
		BrokerURL: s.brokerURL, BrokerPort: port, CA: s.broker.Certs.CA, QoS: w.qos(),
		MongoURI: "mongodb://" + s.mongoAddr + "/?w=1&directConnection=true", Database: t.db.Name(), Collection: collection(0),
	}
	p := rig.NewProcess(t, t.subject.program)
	switch t.subject.program {
	case "telegraf":
		p.Args = append(p.Args, "--config", t.writePeerFile("telegraf.conf", settings))
	case "bento":
		p.Args = append(p.Args, "--config", t.writePeerFile("bento.yaml", settings))
	case "node-red":
		t.writePeerFile("flows.json", settings)
		p.Args = append(p.Args, "--no-telemetry", "--userDir", settings.Dir, "--settings", t.writePeerFile("settings.js", settings))
		p.Env = []string{"NODE_ENV=production"}
	}
	return p
}
