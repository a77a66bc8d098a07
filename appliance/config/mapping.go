package config

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// maxMergeDepth stops a block that merges itself.
const maxMergeDepth = 16

// entry is one key of a mapping, with its value.
type entry struct {
	key   string
	line  int
	value *yaml.Node
	// comment is what follows the key on its line, from the # on.
	comment string
}

// lostToComment reports whether the value seems to start with a # that wanted
// quotes, as in "topic: #" and "password: #42".
func (e entry) lostToComment() bool {
	return isNull(e.value) && e.value.Value == "" && e.comment != "" && !strings.HasPrefix(e.comment, "# ")
}

func indexOfKey(entries []entry, key string) int {
	return slices.IndexFunc(entries, func(e entry) bool { return e.key == key })
}

// entries lists the keys of a mapping, each once, with merge keys (<<) resolved.
func (r *reader) entries(path string, mapping *yaml.Node, depth int) []entry {
	var own, merged []entry
	for pair := range slices.Chunk(mapping.Content, 2) {
		key, value := follow(pair[0]), pair[1]
		switch {
		case !r.spend(key):
			return nil
		case key.Kind != yaml.ScalarNode:
			r.failAt(key.Line, path, "has a list or block where a key belongs; put a value that starts with { or [ in quotes")
		case key.Value == "<<" && key.Style == 0:
			merged = append(merged, r.merge(path, key.Line, follow(value), depth+1)...)
		case path == "" && key.Value == "plugins-args":
			own = append(own, r.pluginsArgs(key.Line, follow(value), depth+1)...)
		default:
			own = append(own, entry{key.Value, key.Line, value, key.LineComment + value.LineComment})
		}
	}

	var unique []entry
	lines := map[string]int{}
	for i, e := range slices.Concat(own, merged) {
		if first, seen := lines[e.key]; !seen {
			lines[e.key] = e.line
			unique = append(unique, e)
		} else if i < len(own) {
			r.failAt(e.line, join(path, printable(e.key)), fmt.Sprintf("is already set on line %d; keep one of the two", first))
		}
	}
	return unique
}

// merge lists the keys that the value of a merge key brings in.
func (r *reader) merge(path string, line int, source *yaml.Node, depth int) []entry {
	switch {
	case !r.spend(source):
		return nil
	case depth > maxMergeDepth:
		r.stop(line, fmt.Sprintf("<< merges a block into itself, or more than %d levels deep", maxMergeDepth))
		return nil
	case source.Kind == yaml.MappingNode:
		return r.entries(path, source, depth)
	case source.Kind == yaml.SequenceNode:
		var merged []entry
		for _, item := range source.Content {
			merged = append(merged, r.merge(path, line, follow(item), depth+1)...)
		}
		return merged
	default:
		r.failAt(line, join(path, "<<"), "must name a block, as in <<: *defaults")
		return nil
	}
}

// pluginsArgs lifts the blocks under RESTHeart's plugins-args to the top level.
func (r *reader) pluginsArgs(line int, wrapper *yaml.Node, depth int) []entry {
	const path = "plugins-args"
	if wrapper.Kind != yaml.MappingNode && !isNull(wrapper) {
		r.failAt(line, path, "must be a block that holds mqtt-* blocks")
		return nil
	}
	return slices.DeleteFunc(r.entries(path, wrapper, depth), func(e entry) bool {
		misplaced := !strings.HasPrefix(e.key, "mqtt-")
		if misplaced {
			r.failAt(e.line, join(path, printable(e.key)), "only the mqtt-* blocks may sit here; move it to the top level, or remove it")
		}
		return misplaced
	})
}

// follow returns the node that an alias names, and any other node as it is.
func follow(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// printable makes a key from the file safe to show in a path.
func printable(key string) string {
	if quoted := quote(key); key == "" || quoted != `"`+key+`"` {
		return quoted
	}
	return key
}
