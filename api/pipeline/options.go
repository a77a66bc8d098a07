package pipeline

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spillway-edge/spillway/ingest/setting"
	"github.com/spillway-edge/spillway/ingest/topic"
)

// Options is one entry of mqtt-sse.pipeline.
type Options struct {
	Topic  string  `yaml:"topic" required:"true"`
	Stages []Stage `yaml:"stages"`
}

// Stage is one step of a pipeline. Its keys are pointers so that a key of another
// type of stage can be refused even when it holds a default.
type Stage struct {
	Type string `yaml:"type" required:"true" oneof:"filter,map,throttle,tumbling-window,sliding-window"`

	JSONPath   *string `yaml:"jsonpath"`
	Condition  *string `yaml:"condition"`
	TopicRegex *string `yaml:"topic-regex"`
	MinQoS     *int    `yaml:"min-qos" min:"0" max:"2"`

	ExtractField *string `yaml:"extract-field"`

	MaxEventsPerSecond *int `yaml:"max-events-per-second" min:"1" max:"1000000"`

	WindowMs   *setting.Millis `yaml:"window-ms" min:"1" max:"86400000"`
	WindowSize *int            `yaml:"window-size" min:"1" max:"100000"`
	Function   *string         `yaml:"function" oneof:"count,sum,avg,min,max,array,last"`
	Field      *string         `yaml:"field"`
	GroupBy    *string         `yaml:"group-by" oneof:"topic,none"`
}

const (
	defaultEventsPerSecond                = 10
	defaultWindowMs        setting.Millis = 1000
	defaultWindowSize                     = 10
)

var keysOfType = map[string][]string{
	"filter":          {"jsonpath", "condition", "topic-regex", "min-qos"},
	"map":             {"extract-field"},
	"throttle":        {"max-events-per-second"},
	"tumbling-window": {"window-ms", "function", "field", "group-by"},
	"sliding-window":  {"window-size", "function", "field", "group-by"},
}

// Validate checks the entry's filter. Each Stage checks itself.
func (o *Options) Validate() []setting.Fault {
	if err := topic.ValidateFilter(o.Topic); err != nil && o.Topic != "" { // an absent one is reported as required
		return []setting.Fault{{Key: "topic", Reason: err.Error()}}
	}
	return nil
}

// Repeats reports the entries that can never be chosen because an earlier one has
// the same filter. The keys of the faults start with "pipeline".
func Repeats(entries []Options) []setting.Fault {
	var found faults
	seen := map[string]bool{}
	for i, entry := range entries {
		if seen[entry.Topic] {
			found.add(fmt.Sprintf("pipeline[%d].topic", i), "an earlier pipeline has this filter; put all its stages in one entry")
		}
		seen[entry.Topic] = true
	}
	return found
}

// Validate finds every fault of the stage that its tags cannot express.
func (s *Stage) Validate() []setting.Fault {
	_, found := s.compile()
	return found
}

// compile returns what makes the stage for one stream. It is nil if the type is unknown.
func (s *Stage) compile() (factory, faults) {
	var found faults
	kind := strings.ToLower(s.Type)
	own, known := keysOfType[kind]
	if !known {
		return nil, nil
	}
	for _, key := range s.presentKeys() {
		if !slices.Contains(own, key) {
			found.add(key, fmt.Sprintf("a %s stage has no such key; it takes %s", kind, strings.Join(own, ", ")))
		}
	}

	var create factory
	switch kind {
	case "filter":
		create = s.compileFilter(&found)
	case "map":
		if s.ExtractField == nil {
			found.add("", "a map stage needs extract-field, such as $.value")
		}
		field := found.path("extract-field", s.ExtractField)
		create = func(e env) stage { return &extractor{field, e.counters} }
	case "throttle":
		perSecond := valueOr(s.MaxEventsPerSecond, defaultEventsPerSecond)
		create = func(e env) stage { return newThrottle(perSecond, e.counters) }
	case "tumbling-window":
		rule, length := s.compileRule(&found), valueOr(s.WindowMs, defaultWindowMs).Duration()
		create = func(e env) stage { return &tumbling{windows: windows{rule: rule, env: e}, length: length} }
	case "sliding-window":
		rule, size := s.compileRule(&found), valueOr(s.WindowSize, defaultWindowSize)
		create = func(e env) stage { return &sliding{windows: windows{rule: rule, env: e}, size: size} }
	}
	return create, found
}

func (s *Stage) compileFilter(found *faults) factory {
	switch {
	case s.JSONPath != nil && s.Condition == nil:
		found.add("jsonpath", `it needs a condition, such as "> 30", or "!= null" for any value`)
	case s.JSONPath == nil && s.Condition != nil:
		found.add("condition", "it needs a jsonpath, such as $.value, or $ for the whole payload")
	case s.JSONPath == nil && s.TopicRegex == nil && s.MinQoS == nil:
		found.add("", "a filter stage needs jsonpath with condition, or topic-regex, or min-qos")
	}
	f := filter{field: found.path("jsonpath", s.JSONPath), minQoS: valueOr(s.MinQoS, 0)}
	var err error
	if s.Condition != nil {
		if f.condition, err = parseCondition(*s.Condition); err != nil {
			found.add("condition", err.Error())
		}
	}
	if s.TopicRegex != nil {
		if f.topics, err = compileTopicRegex(*s.TopicRegex); err != nil {
			found.add("topic-regex", err.Error()+"; the syntax is RE2")
		}
	}
	return func(e env) stage {
		own := f
		own.counters = e.counters
		return &own
	}
}

func (s *Stage) compileRule(found *faults) rule {
	return rule{
		function: function(strings.ToLower(valueOr(s.Function, string(count)))),
		field:    found.path("field", s.Field),
		hasField: s.Field != nil,
		together: strings.EqualFold(valueOr(s.GroupBy, ""), "none"),
	}
}

func (s *Stage) presentKeys() []string {
	var keys []string
	for key, present := range map[string]bool{
		"jsonpath": s.JSONPath != nil, "condition": s.Condition != nil, "topic-regex": s.TopicRegex != nil,
		"min-qos": s.MinQoS != nil, "extract-field": s.ExtractField != nil,
		"max-events-per-second": s.MaxEventsPerSecond != nil, "window-ms": s.WindowMs != nil,
		"window-size": s.WindowSize != nil, "function": s.Function != nil, "field": s.Field != nil,
		"group-by": s.GroupBy != nil,
	} {
		if present {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

type faults []setting.Fault

func (f *faults) add(key, reason string) { *f = append(*f, setting.Fault{Key: key, Reason: reason}) }

// path parses the value of key. An absent one selects the whole payload.
func (f *faults) path(key string, text *string) path {
	p, err := parsePath(valueOr(text, "$"))
	if err != nil {
		f.add(key, err.Error())
	}
	return p
}

func valueOr[T any](value *T, fallback T) T {
	if value == nil {
		return fallback
	}
	return *value
}
