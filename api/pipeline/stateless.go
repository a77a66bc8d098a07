package pipeline

import (
	"regexp"
	"strings"
	"time"
	"unsafe"

	"github.com/spillway-edge/spillway/ingest"
)

// filter passes the messages that meet all of its tests.
type filter struct {
	minQoS    int
	topics    *regexp.Regexp // nil for any topic
	field     path
	condition *condition // nil for any payload
	counters  *Counters
}

// compileTopicRegex makes the pattern match whole topics, as in RESTHeart, unless
// it says itself where it is anchored.
func compileTopicRegex(pattern string) (*regexp.Regexp, error) {
	asWritten, err := regexp.Compile(pattern)
	if err != nil || strings.HasPrefix(pattern, "^") || strings.HasSuffix(pattern, "$") {
		return asWritten, err
	}
	return regexp.Compile("^(?:" + pattern + ")$")
}

func (f *filter) apply(m *ingest.Message, _ time.Time) bool {
	if int(m.QoS) < f.minQoS || f.topics != nil && !f.topics.MatchString(m.Topic) {
		return false
	}
	if f.condition == nil {
		return true
	}
	holds := false
	value, readable := f.field.find(m.Text())
	if readable {
		holds, readable = f.condition.test(value)
	}
	if !readable {
		f.counters.skipped.Inc()
	}
	return holds
}

// extractor is the map stage. It replaces the payload with one value in it.
type extractor struct {
	field    path
	counters *Counters
}

func (e *extractor) apply(m *ingest.Message, _ time.Time) bool {
	value, found := e.field.find(m.Text())
	if !found {
		e.counters.skipped.Inc()
		return false
	}
	m.Payload = unsafe.Slice(unsafe.StringData(value), len(value)) // payloads are never written to
	return true
}
