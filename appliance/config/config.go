// Package config reads the daemon's YAML file into the options structs of the
// other packages, as ingest/setting describes. Those structs are the only list of keys.
//
// A Config that is returned is complete and valid. A bad file gives an *Error with
// all its faults at once, and none of them shows a secret.
package config

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/spillway-edge/spillway/api"
	"github.com/spillway-edge/spillway/ingest/broker"
	"github.com/spillway-edge/spillway/ingest/buffer"
	"github.com/spillway-edge/spillway/ingest/live"
	"github.com/spillway-edge/spillway/ingest/router"
	"github.com/spillway-edge/spillway/ingest/setting"
	"github.com/spillway-edge/spillway/ingest/sink"
)

// Where the packaged service keeps its files.
const (
	DefaultFile     = "/etc/spillway/spillway.yaml"
	DefaultEnvFile  = "/etc/spillway/spillway.env"
	ServiceStateDir = "/var/lib/spillway"
)

// The values of Config.Profile.
const (
	Telemetry = "telemetry"
	Durable   = "durable"
)

// Config is the whole file.
type Config struct {
	Profile  string             `yaml:"profile" oneof:"telemetry,durable"`
	StateDir string             `yaml:"state-dir"`
	Core     Core               `yaml:"core"`
	Logging  Logging            `yaml:"logging"`
	API      api.Options        `yaml:",inline"`
	Client   broker.Options     `yaml:"mqtt-client"`
	Router   Router             `yaml:"mqtt-router"`
	Mongo    sink.ClientOptions `yaml:"mclient"`
	Writer   Writer             `yaml:"mqtt-mongo-writer"`
	WAL      buffer.LogOptions  `yaml:"wal"`

	// These are plugins in RESTHeart. Here they are always on, and have no keys.
	Connector        struct{} `yaml:"mqtt-connector"`
	Status           struct{} `yaml:"mqtt-status"`
	MetricsCollector struct{} `yaml:"mqtt-metrics-collector"`

	places map[string]place
}

// Core names this gateway.
type Core struct {
	Name string `yaml:"name"`
}

// Logging says what is logged, and how.
type Logging struct {
	Level  string `yaml:"log-level" oneof:"trace,debug,info,warn,error"`
	Format string `yaml:"format" oneof:"auto,console,json"`
}

// Router is the mqtt-router block.
type Router struct {
	Subscriptions []router.Subscription `yaml:"subscriptions"`
	live.Options  `yaml:",inline"`
}

// Writer is the mqtt-mongo-writer block.
type Writer struct {
	Enabled      bool           `yaml:"enabled"`
	Buffer       buffer.Options `yaml:"buffer"`
	sink.Options `yaml:",inline"`
}

// SetDefaults implements setting.Defaulter.
func (c *Config) SetDefaults() {
	c.Profile = Telemetry
	c.Logging = Logging{Level: "info", Format: "auto"}
	c.Writer.Enabled = true
}

// Validate implements setting.Validator, with the rules that span blocks.
func (c *Config) Validate() []setting.Fault {
	var faults []setting.Fault
	if c.Profile == Durable && c.Writer.Enabled && c.Writer.Buffer.Strategy != buffer.BlockingQueue {
		faults = append(faults, setting.Fault{Key: "mqtt-mongo-writer.buffer.strategy",
			Reason: "profile: durable allows only blocking-queue; use that, or profile: telemetry"})
	}
	return faults
}

// Stores reports whether any message goes to MongoDB.
func (c *Config) Stores() bool { return c.Writer.Enabled && len(c.Writer.Sinks) > 0 }

// Load reads the file at path. Every error is an *Error.
func Load(path string) (*Config, error) {
	c, failure := load(path)
	if failure != nil {
		return nil, failure
	}
	return c, nil
}

// Parse reads the text of a file. Every error is an *Error.
func Parse(yaml []byte) (*Config, error) {
	c, failure := parse(yaml, userStateDir())
	if failure != nil {
		return nil, failure
	}
	return c, nil
}

// StateDir returns the state-dir of the file at path even if other keys are wrong,
// so that a daemon and its log can be found while the file is being edited.
func StateDir(path string) (string, error) {
	c, failure := load(path)
	if failure != nil && (c == nil || slices.ContainsFunc(failure.Faults, hidesStateDir)) {
		return "", failure
	}
	return c.StateDir, nil
}

func hidesStateDir(f Fault) bool { return f.Key == "" || strings.HasPrefix(f.Key, "state") }

// load is Load, but with an error it also returns what it could read, if anything.
func load(path string) (c *Config, failure *Error) {
	stateDir := userStateDir()
	if absolute, _ := filepath.Abs(path); absolute == DefaultFile {
		// What systemd gives the service, so that a shell finds the same.
		stateDir = ServiceStateDir
	}
	switch text, err := readFile(path); {
	case errors.Is(err, fs.ErrNotExist):
		failure = refuse(0, "there is no such file; create it, or name another with --config")
	case errors.Is(err, fs.ErrPermission):
		failure = refuse(0, "permission denied; use sudo, and see that the service can read it (group spillway, mode 640)")
	case err != nil:
		failure = refuse(0, err.Error())
	default:
		c, failure = parse(text, stateDir)
	}
	if failure != nil {
		failure.File = path
	}
	return c, failure
}

func parse(text []byte, stateDir string) (*Config, *Error) {
	top, failure := parseYAML(text)
	if failure != nil {
		return nil, failure
	}
	r := reader{places: map[string]place{}, failed: map[string]bool{}}
	c := &Config{places: r.places}
	root := reflect.ValueOf(c).Elem()
	setDefaults(root)
	r.read(target{field: field{value: root}}, top.Line, top)
	for _, fault := range c.resolve(stateDir) {
		r.fail(fault.Key, fault.Reason)
	}
	if len(r.faults) == 0 {
		return c, nil
	}
	slices.SortStableFunc(r.faults, func(a, b Fault) int { return cmp.Compare(a.Line, b.Line) })
	return c, &Error{Faults: slices.Compact(r.faults)}
}

// resolve fills in the defaults that depend on the machine.
func (c *Config) resolve(stateDir string) []setting.Fault {
	var faults []setting.Fault
	fromSystemd, _, _ := strings.Cut(os.Getenv("STATE_DIRECTORY"), ":")
	dir := cmp.Or(c.StateDir, fromSystemd, stateDir)
	switch absolute, err := filepath.Abs(dir); {
	case dir == "":
		faults = append(faults, setting.Fault{Key: "state-dir", Reason: "is required where $STATE_DIRECTORY, $XDG_STATE_HOME and $HOME are unset"})
	case strings.HasPrefix(dir, "~/"):
		faults = append(faults, setting.Fault{Key: "state-dir", Reason: "only a shell expands ~; write ${HOME}"})
	case err != nil:
		faults = append(faults, setting.Fault{Key: "state-dir", Reason: err.Error()})
	default:
		c.StateDir = absolute
	}

	if c.Core.Name == "" {
		var err error
		if c.Core.Name, err = os.Hostname(); err != nil {
			faults = append(faults, setting.Fault{Key: "core.name", Reason: "is required where the host name is unknown"})
		}
	}
	c.Client.ClientID = cmp.Or(c.Client.ClientID, "spillway-"+c.Core.Name)
	return faults
}

// userStateDir follows the XDG base directory specification.
func userStateDir() string {
	if state := os.Getenv("XDG_STATE_HOME"); state != "" {
		return filepath.Join(state, "spillway")
	}
	if home, err := os.UserHomeDir(); err == nil {
		return filepath.Join(home, ".local", "state", "spillway")
	}
	return ""
}
