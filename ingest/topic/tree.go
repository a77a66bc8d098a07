package topic

import (
	"slices"
	"strings"
)

// Tree maps filters to values. The cost of a lookup depends on the filters that
// match, not on those that do not. The zero value is empty. Lookups may run
// concurrently with each other, but not with Add or Remove.
type Tree[T comparable] struct {
	values   []T // of the filter that ends here
	rest     []T // of the filter that ends here with "/#"
	plus     *Tree[T]
	children map[string]*Tree[T]
}

// Add files value under filter.
func (t *Tree[T]) Add(filter string, value T) {
	for level := range strings.SplitSeq(filter, "/") {
		if level == "#" {
			t.rest = append(t.rest, value)
			return
		}
		child := t.child(level)
		if child == nil {
			child = &Tree[T]{}
			t.setChild(level, child)
		}
		t = child
	}
	t.values = append(t.values, value)
}

// Remove undoes Add.
func (t *Tree[T]) Remove(filter string, value T) {
	level, rest, more := strings.Cut(filter, "/")
	if level == "#" {
		t.rest = without(t.rest, value)
		return
	}
	child := t.child(level)
	if child == nil {
		return
	}
	if more {
		child.Remove(rest, value)
	} else {
		child.values = without(child.values, value)
	}
	if child.Empty() {
		t.setChild(level, nil)
	}
}

// Empty reports whether the tree holds no filter.
func (t *Tree[T]) Empty() bool {
	return len(t.values) == 0 && len(t.rest) == 0 && t.plus == nil && len(t.children) == 0
}

// Match appends to dst the value of each filter that matches the topic name.
// A value that is filed under two such filters is appended twice.
func (t *Tree[T]) Match(dst []T, name string) []T {
	return t.match(dst, name, !strings.HasPrefix(name, "$"))
}

func (t *Tree[T]) match(dst []T, name string, wildcards bool) []T {
	var plus *Tree[T]
	if wildcards {
		dst, plus = append(dst, t.rest...), t.plus
	}
	if plus == nil && len(t.children) == 0 {
		return dst
	}
	level, rest, more := strings.Cut(name, "/")
	for _, child := range [...]*Tree[T]{t.children[level], plus} {
		switch {
		case child == nil:
		case more:
			dst = child.match(dst, rest, true)
		default:
			dst = append(append(dst, child.values...), child.rest...)
		}
	}
	return dst
}

// candidates appends the values of all filters that may overlap filter. It
// leaves the '$' rule to the caller.
func (t *Tree[T]) candidates(dst []T, filter string) []T {
	dst = append(dst, t.rest...)
	level, rest, more := strings.Cut(filter, "/")
	visit := func(child *Tree[T]) {
		switch {
		case child == nil:
		case level == "#":
			dst = child.candidates(dst, "#")
		case more:
			dst = child.candidates(dst, rest)
		default:
			dst = append(append(dst, child.values...), child.rest...)
		}
	}
	if level == "#" {
		dst = append(dst, t.values...)
	}
	visit(t.plus)
	if level != "#" && level != "+" {
		visit(t.children[level])
		return dst
	}
	for _, child := range t.children {
		visit(child)
	}
	return dst
}

func (t *Tree[T]) child(level string) *Tree[T] {
	if level == "+" {
		return t.plus
	}
	return t.children[level]
}

func (t *Tree[T]) setChild(level string, child *Tree[T]) {
	switch {
	case level == "+":
		t.plus = child
	case child == nil:
		delete(t.children, level)
	case t.children == nil:
		t.children = map[string]*Tree[T]{level: child}
	default:
		t.children[level] = child
	}
}

func without[T comparable](values []T, value T) []T {
	if i := slices.Index(values, value); i >= 0 {
		return slices.Delete(values, i, i+1)
	}
	return values
}
