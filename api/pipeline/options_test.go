package pipeline

import (
	"slices"
	"strings"
	"testing"
)

func TestValidateNamesEveryFaultyKey(t *testing.T) {
	for stage, want := range map[string][]string{
		"{type: filter}":                                        {""},
		"{type: filter, jsonpath: $.v}":                         {"jsonpath"},
		"{type: filter, condition: '> 1'}":                      {"condition"},
		"{type: filter, jsonpath: $..v, condition: '=> 1'}":     {"jsonpath", "condition"},
		"{type: filter, topic-regex: 'a)(b'}":                   {"topic-regex"},
		"{type: map}":                                           {""},
		"{type: map, extract-field: '', field: $.v}":            {"field", "extract-field"},
		"{type: throttle, window-ms: 1000, min-qos: 0}":         {"min-qos", "window-ms"},
		"{type: tumbling-window, window-size: 10}":              {"window-size"},
		"{type: sliding-window, window-ms: 5, field: '$[*]'}":   {"window-ms", "field"},
		"{type: Sliding-Window, function: avg, group-by: none}": nil,
	} {
		var got []string
		for _, fault := range parseStages(t, stage)[0].Validate() {
			got = append(got, fault.Key)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: faults at %q, want %q", stage, got, want)
		}
	}
}

func TestValidateRefusesABadFilter(t *testing.T) {
	if faults := (&Options{Topic: "a/#/b"}).Validate(); len(faults) != 1 || faults[0].Key != "topic" {
		t.Errorf("got %v", faults)
	}
}

func TestCompileReportsAllFaults(t *testing.T) {
	_, err := Compile([]Options{{"a", parseStages(t, "{type: map}, {type: sort}")}, {"a", nil}, {"a+", nil}}, newCounters())
	for _, want := range []string{"pipeline[0].stages[0]: ", "pipeline[0].stages[1].type: ", "pipeline[1].topic: ", "pipeline[2].topic: "} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v lacks %q", err, want)
		}
	}
}
