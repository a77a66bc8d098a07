package config

import (
	"reflect"
	"slices"
)

// reloadable are the keys that a running daemon can change, with all below them.
var reloadable = []string{
	"logging.log-level",
	"users",
	"mqtt-topic-authorizer",
	"mqtt-sse.pipeline",
	"https-listener.cert-file",
	"https-listener.key-file",
}

// NeedsRestart returns the keys that differ in next and that a reload does not apply.
func (c *Config) NeedsRestart(next *Config) []string {
	return changedKeys("", reflect.ValueOf(c).Elem(), reflect.ValueOf(next).Elem())
}

func changedKeys(path string, old, next reflect.Value) []string {
	switch {
	case slices.Contains(reloadable, path):
		return nil
	case old.Kind() == reflect.Pointer && !old.IsNil() && !next.IsNil():
		return changedKeys(path, old.Elem(), next.Elem())
	case old.Kind() == reflect.Struct:
		var changed []string
		nextFields := fieldsOf(next)
		for i, f := range fieldsOf(old) {
			changed = append(changed, changedKeys(join(path, f.key), f.value, nextFields[i].value)...)
		}
		return changed
	case old.Kind() == reflect.Slice && old.Len()+next.Len() == 0, reflect.DeepEqual(old.Interface(), next.Interface()):
		return nil
	default:
		return []string{path}
	}
}
