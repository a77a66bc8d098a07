package sink

import (
	"slices"
	"strings"
	"testing"

	"github.com/spillway-edge/spillway/ingest/sink/document"
)

func TestEachFaultNamesItsKeyAndTheFix(t *testing.T) {
	for _, c := range []struct {
		key, fix string
		change   func(*Options)
	}{
		{"id-strategy", "payload-field or content-hash", func(o *Options) { o.SingleWriter.Enabled = true }},
		{"id-strategy", "payload-field or content-hash", func(o *Options) { o.SingleWriter.Enabled, o.IDStrategy = true, document.TopicTimestampHash }},
		{"shared-subscriptions", "switch one", func(o *Options) {
			o.SingleWriter.Enabled, o.SharedSubscriptions, o.IDStrategy = true, true, document.ContentHash
		}},
		{"heartbeat-interval-ms", "a third", func(o *Options) { o.SingleWriter.HeartbeatInterval = 10000 }},
		{"id-includes-topic", "payload-field", func(o *Options) { o.IDIncludesTopic = true }},
		{"id-field", "write head.id", func(o *Options) { o.IDField = "$.head.id" }},
		{"mongo-sink[0].timeseries", "auto", func(o *Options) { o.Sinks[0].Timeseries, o.IDStrategy = true, document.ContentHash }},
		{"mongo-sink[0].collection", "another name", func(o *Options) { o.DeadLetterCollection = "a" }},
		{"mongo-sink[1].collection", "the same", func(o *Options) { o.Sinks[1].Collection, o.Sinks[1].ExpireAfter = "a", 1 }},
		{"mongo-sink[1].database", "write iot", func(o *Options) { o.Sinks[1].Database = "IoT" }},
		{"database", "no space", func(o *Options) { o.Sinks[0].Database = "a.b" }},
		{"collection", "system.", func(o *Options) { o.Sinks[0].Collection = "system.x" }},
		{"topic-fields", "_ skips", func(o *Options) { o.Sinks[0].TopicFields = "+/line" }},
		{"topic-fields", "twice", func(o *Options) { o.Sinks[0].TopicFields = "_/_/a/a" }},
		{"gateway-field", "rename", func(o *Options) { o.Sinks[0].TopicFields, o.Sinks[0].GatewayField = "a", "a" }},
		{"time-field", "joined by dots", func(o *Options) { o.Sinks[0].TimeField = "a..b" }},
	} {
		o := Options{Sinks: []Sink{{Topic: "a", Database: "iot", Collection: "a"}, {Topic: "b", Database: "iot", Collection: "b"}}}
		o.SetDefaults()
		c.change(&o)
		faults := slices.Concat(o.Validate(), o.SingleWriter.Validate(), o.Sinks[0].Validate())
		if len(faults) != 1 || faults[0].Key != c.key || !strings.Contains(faults[0].Reason, c.fix) {
			t.Errorf("want %s with %q, got %+v", c.key, c.fix, faults)
		}
	}
}
