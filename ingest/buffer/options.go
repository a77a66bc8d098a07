package buffer

import (
	"path/filepath"

	"github.com/spillway-edge/spillway/ingest/setting"
	"github.com/spillway-edge/spillway/wal"
)

// The strategies: what happens at a ceiling of the memory buffer.
const (
	BlockingQueue = "blocking-queue"
	RingBuffer    = "ring-buffer"
	DropIncoming  = "drop-incoming"
	Spill         = "spill"
)

// The values of wal.sync.
const (
	SyncAlways   = "always"
	SyncInterval = "interval"
)

// Options is the mqtt-mongo-writer.buffer block.
type Options struct {
	Strategy   string        `yaml:"strategy" oneof:"blocking-queue,ring-buffer,drop-incoming,spill"`
	Capacity   int           `yaml:"capacity" min:"1"`
	MaxBytes   setting.Bytes `yaml:"max-bytes" min:"1"`
	SaveOnStop bool          `yaml:"save-on-stop"`
}

// SetDefaults implements setting.Defaulter.
func (o *Options) SetDefaults() {
	*o = Options{Strategy: BlockingQueue, Capacity: 10000, MaxBytes: 64 * setting.MB, SaveOnStop: true}
}

// LogOptions is the wal block.
type LogOptions struct {
	MaxBytes     setting.Bytes  `yaml:"max-bytes" min:"1"`
	MinFreeBytes setting.Bytes  `yaml:"min-free-bytes" min:"0"`
	Sync         string         `yaml:"sync" oneof:"always,interval"`
	SyncInterval setting.Millis `yaml:"sync-interval-ms" min:"1" max:"3600000"`
}

// SetDefaults implements setting.Defaulter.
func (o *LogOptions) SetDefaults() {
	*o = LogOptions{MaxBytes: setting.GB, MinFreeBytes: 128 * setting.MB, Sync: SyncAlways, SyncInterval: 1000}
}

// Config is all that a buffer needs.
type Config struct {
	Options
	Log LogOptions
	// Dir is the state directory. The log is in its wal/.
	Dir string
	// Durable logs every message before it is acknowledged. Options then do not apply.
	Durable bool

	// hook lets tests fail the disk.
	hook func(wal.Op, string) error
}

func (c *Config) logDir() string { return filepath.Join(c.Dir, "wal") }

func (c *Config) logConfig() wal.Config {
	return wal.Config{Dir: c.logDir(), MaxBytes: int64(c.Log.MaxBytes), MinFreeBytes: int64(c.Log.MinFreeBytes), Hook: c.hook}
}
