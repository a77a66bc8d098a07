package topic

import (
	"cmp"
	"slices"
	"strings"
)

// Cover returns disjoint filters, sorted, that match all that subs match, each at
// the highest QoS of what it covers. A broker then delivers each message once.
// Filters that overlap in part are widened: a/+/c and a/b/# become a/+/#.
func Cover(subs []Subscription) []Subscription {
	var tree Tree[Subscription]
	// Sorted, so that the result does not depend on the order given.
	for _, sub := range sorted(slices.Clone(subs)) {
		for merged := true; merged; {
			merged = false
			for _, other := range sorted(tree.candidates(nil, sub.Filter)) {
				if Overlaps(sub.Filter, other.Filter) {
					tree.Remove(other.Filter, other)
					sub = Subscription{widen(sub.Filter, other.Filter), max(sub.QoS, other.QoS)}
					merged = true
				}
			}
		}
		tree.Add(sub.Filter, sub)
	}
	return sorted(tree.candidates(nil, "#"))
}

func sorted(subs []Subscription) []Subscription {
	slices.SortFunc(subs, func(a, b Subscription) int { return cmp.Compare(a.Filter, b.Filter) })
	return subs
}

// widen returns the narrowest filter that contains two overlapping filters.
func widen(a, b string) string {
	as, bs := strings.Split(a, "/"), strings.Split(b, "/")
	var levels []string
	for i := range max(len(as), len(bs)) {
		if i >= len(as) || i >= len(bs) || as[i] == "#" || bs[i] == "#" {
			levels = append(levels, "#")
			break
		}
		if as[i] == bs[i] {
			levels = append(levels, as[i])
		} else {
			levels = append(levels, "+")
		}
	}
	return strings.Join(levels, "/")
}

// Set is a fixed set of filters. The zero value is empty. It is safe for
// concurrent use.
type Set struct{ tree Tree[string] }

// NewSet returns the set of the filters of subs.
func NewSet(subs []Subscription) *Set {
	var s Set
	for _, sub := range subs {
		s.tree.Add(sub.Filter, sub.Filter)
	}
	return &s
}

// Matches reports whether a filter of the set matches the topic name.
func (s *Set) Matches(name string) bool {
	var found [4]string
	return len(s.tree.Match(found[:0], name)) > 0
}

// Matching returns the filters of the set that match the topic name.
func (s *Set) Matching(name string) []string { return s.tree.Match(nil, name) }

// Contains reports whether one filter of the set contains filter.
func (s *Set) Contains(filter string) bool {
	return slices.ContainsFunc(s.tree.candidates(nil, filter), func(outer string) bool { return Contains(outer, filter) })
}

// Overlaps reports whether a filter of the set overlaps filter.
func (s *Set) Overlaps(filter string) bool {
	return slices.ContainsFunc(s.tree.candidates(nil, filter), func(other string) bool { return Overlaps(other, filter) })
}
