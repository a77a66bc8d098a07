package config

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

const (
	// maxWork bounds the text that aliases, merge keys and ${...} may multiply a file to.
	maxWork = 16 * maxFileBytes
	// nodeWork is what a node counts for beside its text.
	nodeWork = 32
	// maxFaults is where a list of faults stops being useful.
	maxFaults = 100
)

// reader fills options structs from YAML nodes, and goes on after a fault.
type reader struct {
	places  map[string]place // by path, for the keys that the file has
	failed  map[string]bool  // paths with a fault, whose consequences are not worth reporting
	faults  []Fault
	work    int
	stopped bool
}

// place is where a key stands in the file.
type place struct {
	line  int
	value string // as a fault shows it
	set   bool   // false if it asks for the default
}

// target is a value to fill.
type target struct {
	field
	path string
	// off is true inside a block that is switched off, which need not be complete.
	off bool
}

// read fills t from the node on the given line.
func (r *reader) read(t target, line int, written *yaml.Node) {
	node := follow(written)
	if !r.spend(node) {
		return
	}
	r.places[t.path] = place{line: line, set: !isNull(node)}
	switch trap := misread(node); {
	case trap != "":
		r.fail(t.path, trap)
	case !isNull(node):
		r.readValue(t, node)
	case strings.HasSuffix(t.path, "]"):
		r.fail(t.path, `is empty; fill it in or remove it (a # needs quotes, or it starts a comment)`)
	case t.value.Kind() == reflect.Struct:
		r.readBlock(t, nil)
	}
}

func (r *reader) readValue(t target, node *yaml.Node) {
	switch t.value.Kind() {
	case reflect.Pointer:
		r.readOptional(t, node)
	case reflect.Struct:
		if node.Kind != yaml.MappingNode {
			r.fail(t.path, `must be a block of "key: value" lines; `+acceptedKeys(fieldsOf(t.value)))
			return
		}
		r.readBlock(t, r.entries(t.path, node, 0))
	case reflect.Map:
		r.readMap(t, node)
	case reflect.Slice:
		r.readList(t, node)
	default:
		r.readScalar(t, node)
	}
}

// readOptional fills a pointer. It stays nil for a block that is switched off.
func (r *reader) readOptional(t target, node *yaml.Node) {
	pointer := t.value
	t.value = newValue(pointer.Type().Elem())
	if t.value.Kind() == reflect.Struct && node.Kind == yaml.MappingNode {
		entries := r.entries(t.path, node, 0)
		absent := r.switchedOff(t.path, entries) || isBlankWill(t.path, entries)
		t.off = t.off || absent
		if r.readBlock(t, entries); absent {
			return
		}
	} else {
		r.readValue(t, node)
	}
	pointer.Set(t.value.Addr())
}

func (r *reader) readScalar(t target, node *yaml.Node) {
	if node.Kind != yaml.ScalarNode {
		r.fail(t.path, "must be one value, not a list or block; put text that starts with { or [ in quotes")
		return
	}
	if !isSecret(t.value.Type()) {
		at := r.places[t.path]
		at.value = quote(node.Value)
		r.places[t.path] = at
	}
	text, err := expand(node.Value)
	r.work += len(text)
	if err == nil {
		err = setScalar(t.value, t.tag, text)
	}
	if err != nil {
		r.fail(t.path, err.Error())
	}
}

func (r *reader) readList(t target, node *yaml.Node) {
	if node.Kind != yaml.SequenceNode {
		r.fail(t.path, `must be a list: write [a, b], or start each entry with "- " on a line of its own`)
		return
	}
	list := reflect.MakeSlice(t.value.Type(), 0, 0)
	for i, item := range node.Content {
		if r.stopped {
			return
		}
		value := newValue(t.value.Type().Elem())
		r.read(target{field{tag: t.tag, value: value}, fmt.Sprintf("%s[%d]", t.path, i), t.off}, item.Line, item)
		list = reflect.Append(list, value)
	}
	t.value.Set(list)
}

func (r *reader) readMap(t target, node *yaml.Node) {
	if node.Kind != yaml.MappingNode {
		r.fail(t.path, "must be a block of names, each with its value")
		return
	}
	t.value.Set(reflect.MakeMap(t.value.Type()))
	for _, e := range r.entries(t.path, node, 0) {
		value := newValue(t.value.Type().Elem())
		r.read(target{field{key: e.key, value: value}, join(t.path, printable(e.key)), t.off}, e.line, e.value)
		t.value.SetMapIndex(reflect.ValueOf(e.key).Convert(t.value.Type().Key()), value)
	}
}

// readBlock fills a struct that already has its defaults, then validates it.
func (r *reader) readBlock(t target, entries []entry) {
	fields := fieldsOf(t.value)
	if r.switchedOff(t.path, entries) {
		if !t.off && !slices.ContainsFunc(fields, func(f field) bool { return f.key == "enabled" }) {
			r.fail(join(t.path, "enabled"), cannotSwitchOff(t.path))
		}
		t.off = true
	}

	var afterSecret int // the line of the last secret
	for _, e := range entries {
		i := slices.IndexFunc(fields, func(f field) bool { return f.key == e.key })
		switch {
		case i >= 0 && fields[i].value.Kind() == reflect.String && e.lostToComment():
			r.places[join(t.path, e.key)] = place{line: e.line}
			r.fail(join(t.path, e.key), "has no value, because # starts a comment; put the value in quotes, or write ~ for the default")
		case i >= 0:
			r.read(target{fields[i], join(t.path, e.key), t.off}, e.line, e.value)
			if isSecret(fields[i].value.Type()) {
				afterSecret = e.line
			}
		case e.key == "enabled" && t.path != "":
		case t.path == "" && strings.HasPrefix(e.key, "x-"): // a place for anchors
		case e.line == afterSecret && isNull(e.value):
			r.failAt(e.line, t.path, "has a secret that a comma cuts in two; put it in quotes")
		default:
			r.unknownKey(t.path, e, entries, fields)
		}
	}
	if !t.off {
		r.complete(t, fields)
	}
}

// switchedOff reports whether a block says enabled: false.
func (r *reader) switchedOff(path string, entries []entry) bool {
	enabled := true
	if i := indexOfKey(entries, "enabled"); i >= 0 && path != "" {
		flag := field{key: "enabled", value: reflect.ValueOf(&enabled).Elem()}
		r.read(target{field: flag, path: join(path, flag.key)}, entries[i].line, entries[i].value)
	}
	return !enabled
}

// complete checks a block once its keys are read: what is absent, then its own rules.
func (r *reader) complete(t target, fields []field) {
	for _, f := range fields {
		path := join(t.path, f.key)
		at, present := r.places[path]
		switch {
		case f.tag.Get("required") == "true" && (!at.set || f.value.Kind() == reflect.String && f.value.IsZero()):
			r.fail(path, "is required; give "+cmp.Or(oneOf(strings.Split(f.tag.Get("oneof"), ",")), "it a value"))
		case f.value.Kind() == reflect.Struct && !present:
			r.readBlock(target{field: f, path: path}, nil)
		}
	}
	unread := slices.ContainsFunc(fields, func(f field) bool { return r.failed[join(t.path, f.key)] })
	for _, fault := range validate(t.value) {
		if fault.Key != "" || !unread {
			r.fail(join(t.path, fault.Key), fault.Reason)
		}
	}
}

func newValue(t reflect.Type) reflect.Value {
	value := reflect.New(t).Elem()
	setDefaults(value)
	return value
}

// fail reports a fault at path, unless it or a block around it could not be read.
// A key that the file lacks takes the line of the nearest block that it has.
func (r *reader) fail(path, reason string) {
	line := r.places[path].line
	for p := path; p != ""; p = parent(p) {
		if r.failed[p] {
			return
		}
		line = cmp.Or(line, r.places[p].line)
	}
	r.failed[path] = true
	r.report(Fault{Line: line, Key: path, Value: r.places[path].value, Reason: reason})
}

// failAt reports a fault in a key itself rather than in its value.
func (r *reader) failAt(line int, path, reason string) {
	r.report(Fault{Line: line, Key: path, Reason: reason})
}

func (r *reader) report(fault Fault) {
	switch {
	case r.stopped:
	case len(r.faults) == maxFaults:
		r.stop(fault.Line, fmt.Sprintf("reading stopped here, after %d faults", maxFaults))
	default:
		r.faults = append(r.faults, fault)
	}
}

// spend accounts for one visit to node, and reports whether reading goes on.
func (r *reader) spend(node *yaml.Node) bool {
	if r.work += nodeWork + len(node.Value); r.work > maxWork {
		r.stop(node.Line, "reading stopped here: the file expands to more than 16MB; use fewer aliases")
	}
	return !r.stopped
}

func (r *reader) stop(line int, reason string) {
	if !r.stopped {
		r.faults = append(r.faults, Fault{Line: line, Reason: reason})
		r.stopped = true
	}
}
