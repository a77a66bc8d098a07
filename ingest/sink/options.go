package sink

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spillway-edge/spillway/ingest/setting"
	"github.com/spillway-edge/spillway/ingest/sink/document"
	"github.com/spillway-edge/spillway/ingest/sink/mongodb"
	"github.com/spillway-edge/spillway/ingest/topic"
)

// Config is all that a Writer needs to know.
type Config struct {
	Options
	Client ClientOptions
	// Gateway is core.name.
	Gateway string
	// Dir holds dead-letters.jsonl, which stays within MaxFileBytes and leaves
	// MinFreeBytes of the file system free.
	Dir                        string
	MaxFileBytes, MinFreeBytes int64
}

// ClientOptions is the mclient block.
type ClientOptions struct {
	ConnectionString setting.Secret `yaml:"connection-string"`
}

// SetDefaults implements setting.Defaulter.
func (o *ClientOptions) SetDefaults() { o.ConnectionString = "mongodb://127.0.0.1:27017" }

// Validate implements setting.Validator. It does not use the network.
func (o *ClientOptions) Validate() []setting.Fault {
	var f faults
	f.check("connection-string", mongodb.ValidateURI(string(o.ConnectionString)))
	return f
}

// Options is the mqtt-mongo-writer block, without its buffer.
type Options struct {
	Sinks                []Sink              `yaml:"mongo-sink"`
	Drain                DrainOptions        `yaml:"drain"`
	IDStrategy           string              `yaml:"id-strategy" oneof:"auto,topic-timestamp-hash,payload-field,content-hash"`
	IDField              string              `yaml:"id-field"`
	IDIncludesTopic      bool                `yaml:"id-includes-topic"`
	DeadLetterCollection string              `yaml:"dead-letter-collection"`
	SharedSubscriptions  bool                `yaml:"shared-subscriptions"`
	SingleWriter         SingleWriterOptions `yaml:"single-writer"`
}

// SetDefaults implements setting.Defaulter.
func (o *Options) SetDefaults() {
	o.IDStrategy, o.IDField, o.DeadLetterCollection = document.Auto, "messageId", "mqtt-dead-letter"
	o.Drain.SetDefaults()
	o.SingleWriter.SetDefaults()
}

// Validate implements setting.Validator.
func (o *Options) Validate() []setting.Fault {
	var f faults
	f.check("id-field", document.ValidatePath(o.IDField))
	f.check("dead-letter-collection", mongodb.ValidateCollection(o.DeadLetterCollection))
	if o.IDIncludesTopic && o.IDStrategy != document.PayloadField {
		f.add("id-includes-topic", "it applies only to id-strategy: payload-field; set that, or remove this key")
	}
	if o.SingleWriter.Enabled && !document.Converges(o.IDStrategy) {
		f.add("id-strategy", "single-writer needs ids that are the same on every gateway; set id-strategy to payload-field or content-hash")
	}
	if o.SingleWriter.Enabled && o.SharedSubscriptions {
		f.add("shared-subscriptions", "it cannot be combined with single-writer; switch one of them off")
	}
	for i, s := range o.Sinks {
		key := fmt.Sprintf("mongo-sink[%d].", i)
		if s.Timeseries && o.IDStrategy != document.Auto {
			f.add(key+"timeseries", "a time series has no unique _id, so it needs id-strategy: auto")
		}
		if s.Collection == o.DeadLetterCollection {
			f.add(key+"collection", "it is the dead-letter-collection; give one of them another name")
		}
		for j, earlier := range o.Sinks[:i] {
			switch {
			case s.Database != earlier.Database && strings.EqualFold(s.Database, earlier.Database):
				f.add(key+"database", fmt.Sprintf("MongoDB refuses names that differ only in case; write %s, as mongo-sink[%d] does", earlier.Database, j))
			case s.namespace() == earlier.namespace() && (s.Timeseries != earlier.Timeseries || s.ExpireAfter != earlier.ExpireAfter):
				f.add(key+"collection", fmt.Sprintf("mongo-sink[%d] writes to it too; give both the same timeseries and expire-after-seconds", j))
			}
		}
	}
	return f
}

// Subscriptions returns the filter and QoS of each sink.
func (o *Options) Subscriptions() []topic.Subscription {
	subs := make([]topic.Subscription, len(o.Sinks))
	for i, s := range o.Sinks {
		subs[i] = topic.Subscription{Filter: s.Topic, QoS: s.QoS}
	}
	return subs
}

// Sink is one entry of mongo-sink: which messages go where, and in what form.
type Sink struct {
	Topic         string          `yaml:"topic" required:"true"`
	Database      string          `yaml:"database" required:"true"`
	Collection    string          `yaml:"collection" required:"true"`
	QoS           byte            `yaml:"qos" min:"0" max:"2"`
	PayloadFormat string          `yaml:"payload-format" oneof:"raw,json"`
	TopicFields   string          `yaml:"topic-fields"`
	TimeField     string          `yaml:"time-field"`
	GatewayField  string          `yaml:"gateway-field"`
	Timeseries    bool            `yaml:"timeseries"`
	ExpireAfter   setting.Seconds `yaml:"expire-after-seconds" min:"1" max:"2147483647"`
	StoreRetained string          `yaml:"store-retained" oneof:"first,always,never"`
}

// SetDefaults implements setting.Defaulter.
func (s *Sink) SetDefaults() { s.QoS, s.PayloadFormat, s.StoreRetained = 1, "raw", "first" }

// Validate implements setting.Validator.
func (s *Sink) Validate() []setting.Fault {
	var f faults
	f.check("topic", topic.ValidateFilter(s.Topic))
	f.check("database", mongodb.ValidateDatabase(s.Database))
	f.check("collection", mongodb.ValidateCollection(s.Collection))
	if s.TimeField != "" {
		f.check("time-field", document.ValidatePath(s.TimeField))
	}
	names := s.topicFields()
	for i, name := range names {
		if name == document.SkipLevel {
			continue
		}
		f.check("topic-fields", document.ValidateName(name))
		if slices.Contains(names[:i], name) {
			f.add("topic-fields", fmt.Sprintf("it names %q twice; write _ for a level to skip", name))
		}
	}
	if s.GatewayField != "" {
		f.check("gateway-field", document.ValidateName(s.GatewayField))
		if slices.Contains(names, s.GatewayField) {
			f.add("gateway-field", "topic-fields has the same name; rename one of them")
		}
	}
	return f
}

func (s *Sink) topicFields() []string {
	if s.TopicFields == "" {
		return nil
	}
	return strings.Split(s.TopicFields, "/")
}

func (s *Sink) namespace() mongodb.Namespace {
	return mongodb.Namespace{Database: s.Database, Collection: s.Collection}
}

// DrainOptions pace the writer.
type DrainOptions struct {
	BatchSize       int            `yaml:"batch-size" min:"1" max:"100000"`
	FlushInterval   setting.Millis `yaml:"flush-interval-ms" min:"0" max:"3600000"`
	RetryDelay      setting.Millis `yaml:"retry-delay-ms" min:"1" max:"30000"`
	ShutdownTimeout setting.Millis `yaml:"shutdown-timeout-ms" min:"0" max:"3600000"`
}

// SetDefaults implements setting.Defaulter.
func (o *DrainOptions) SetDefaults() {
	*o = DrainOptions{BatchSize: 5000, FlushInterval: 10, RetryDelay: 1000, ShutdownTimeout: 5000}
}

// SingleWriterOptions describe the lease that gateways compete for.
type SingleWriterOptions struct {
	Enabled           bool           `yaml:"enabled"`
	LockTTL           setting.Millis `yaml:"lock-ttl-ms" min:"100" max:"3600000"`
	HeartbeatInterval setting.Millis `yaml:"heartbeat-interval-ms" min:"10" max:"3600000"`
	LockDatabase      string         `yaml:"lock-database"`
	LockName          string         `yaml:"lock-name"`
}

// SetDefaults implements setting.Defaulter.
func (o *SingleWriterOptions) SetDefaults() {
	*o = SingleWriterOptions{LockTTL: 10000, HeartbeatInterval: 3000, LockDatabase: "spillway", LockName: "writer"}
}

// Validate implements setting.Validator.
func (o *SingleWriterOptions) Validate() []setting.Fault {
	var f faults
	f.check("lock-database", mongodb.ValidateDatabase(o.LockDatabase))
	if o.LockName == "" {
		f.add("lock-name", "it is empty; give the name that all gateways of the group share")
	}
	if o.HeartbeatInterval >= o.LockTTL {
		f.add("heartbeat-interval-ms", "the lease would run out between renewals; use about a third of lock-ttl-ms")
	}
	return f
}

type faults []setting.Fault

func (f *faults) add(key, reason string) { *f = append(*f, setting.Fault{Key: key, Reason: reason}) }

func (f *faults) check(key string, err error) {
	if err != nil {
		f.add(key, err.Error())
	}
}
