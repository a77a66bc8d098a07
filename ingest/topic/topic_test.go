package topic

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// universe is every topic of up to four levels over a small alphabet. The drawn
// filters have three levels at most and never name "z", so it tells any two apart.
var universe = func() []string {
	all := []string{"a", "b", "z", "", "$s"}
	for last := all; strings.Count(last[0], "/") < 3; {
		var next []string
		for _, prefix := range last {
			for _, level := range []string{"a", "b", "z", "", "$s"} {
				next = append(next, prefix+"/"+level)
			}
		}
		all, last = append(all, next...), next
	}
	return slices.DeleteFunc(all, func(name string) bool { return name == "" })
}()

// modelMatch is section 4.7 of the MQTT specification, level by level.
func modelMatch(filter, name string) bool {
	f, n := strings.Split(filter, "/"), strings.Split(name, "/")
	if name[0] == '$' && (f[0] == "+" || f[0] == "#") {
		return false
	}
	for i, level := range f {
		if level == "#" {
			return true
		}
		if i >= len(n) || level != "+" && level != n[i] {
			return false
		}
	}
	return len(f) == len(n)
}

var anyFilter = rapid.Custom(func(t *rapid.T) string {
	levels := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "", "$s", "+", "+"}), 0, 3).Draw(t, "levels")
	if len(levels) < 3 && rapid.Bool().Draw(t, "rest") {
		levels = append(levels, "#")
	}
	return strings.Join(levels, "/")
}).Filter(func(f string) bool { return f != "" })

var anySubscriptions = rapid.SliceOfN(rapid.Custom(func(t *rapid.T) Subscription {
	return Subscription{anyFilter.Draw(t, "filter"), rapid.ByteRange(0, 2).Draw(t, "qos")}
}), 0, 6)

func TestAlgebraAgreesWithModel(t *testing.T) {
	for range 10 {
		rapid.Check(t, func(t *rapid.T) {
			a, b := anyFilter.Draw(t, "a"), anyFilter.Draw(t, "b")
			contains, overlaps := true, false
			for _, name := range universe {
				inA, inB := modelMatch(a, name), modelMatch(b, name)
				if Match(a, name) != inA {
					t.Fatalf("Match(%q, %q) = %v", a, name, !inA)
				}
				contains, overlaps = contains && (inA || !inB), overlaps || inA && inB
			}
			if Contains(a, b) != contains {
				t.Fatalf("Contains(%q, %q) = %v", a, b, !contains)
			}
			if Overlaps(a, b) != overlaps {
				t.Fatalf("Overlaps(%q, %q) = %v", a, b, !overlaps)
			}
		})
	}
}

func TestCoverDeliversEachTopicOnceAtItsQoS(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		subs := anySubscriptions.Draw(t, "subs")
		cover := Cover(subs)
		for _, name := range universe {
			hits := slices.DeleteFunc(slices.Clone(cover), func(c Subscription) bool { return !modelMatch(c.Filter, name) })
			if len(hits) > 1 {
				t.Fatalf("%q is delivered by %v", name, hits)
			}
			for _, sub := range subs {
				if modelMatch(sub.Filter, name) && (len(hits) == 0 || hits[0].QoS < sub.QoS) {
					t.Fatalf("%v wants %q, and gets %v", sub, name, hits)
				}
			}
		}
		if shuffled := Cover(rapid.Permutation(subs).Draw(t, "order")); !slices.Equal(shuffled, cover) {
			t.Fatalf("the order changes %v to %v", cover, shuffled)
		}
	})
}

func TestCoverIsNoWiderThanNeeded(t *testing.T) {
	for given, want := range map[string]string{
		"a/+/c a/b/#":       "a/+/#",
		"a/# a/b a":         "a/#",
		"a/b a/c":           "a/b a/c",
		"# $SYS/# +/x":      "# $SYS/#",
		"a/+/c a/b/+ x":     "a/+/+ x",
		"a/b/+ a/+/c a/d/e": "a/+/+",
	} {
		var subs []Subscription
		for filter := range strings.FieldsSeq(given) {
			subs = append(subs, Subscription{Filter: filter})
		}
		var got []string
		for _, sub := range Cover(subs) {
			got = append(got, sub.Filter)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("Cover(%s) = %v, want %s", given, got, want)
		}
	}
}

func TestTreeAndSetAgreeWithAList(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		kept, removed := anySubscriptions.Draw(t, "kept"), anySubscriptions.Draw(t, "removed")
		var tree Tree[int]
		for i, sub := range slices.Concat(kept, removed) {
			tree.Add(sub.Filter, i)
		}
		for i, sub := range removed {
			tree.Remove(sub.Filter, len(kept)+i)
		}
		if tree.Empty() != (len(kept) == 0) {
			t.Fatalf("Empty() = %v", tree.Empty())
		}
		for _, name := range universe {
			var want []int
			for i, sub := range kept {
				if modelMatch(sub.Filter, name) {
					want = append(want, i)
				}
			}
			if got := slices.Sorted(slices.Values(tree.Match(nil, name))); !slices.Equal(got, want) {
				t.Fatalf("Match(%q) = %v, want %v", name, got, want)
			}
		}
		set, probe := NewSet(kept), anyFilter.Draw(t, "probe")
		if set.Contains(probe) != slices.ContainsFunc(kept, func(s Subscription) bool { return Contains(s.Filter, probe) }) {
			t.Fatalf("Contains(%q) is wrong", probe)
		}
		if set.Overlaps(probe) != slices.ContainsFunc(kept, func(s Subscription) bool { return Overlaps(s.Filter, probe) }) {
			t.Fatalf("Overlaps(%q) is wrong", probe)
		}
	})
}

func TestValidateFilter(t *testing.T) {
	for _, good := range []string{"#", "+", "/", "a/+/#", "$SYS/#", "Straße/温度", "a b", "$shared/x"} {
		if err := ValidateFilter(good); err != nil {
			t.Errorf("%q: %v", good, err)
		}
	}
	for _, bad := range []string{"", "a#", "a/#/b", "+a", "a\x00", "a\n", "\xff", "a\uffff", "$share/g/a", strings.Repeat("a/", 200), strings.Repeat("a", 65536)} {
		if ValidateFilter(bad) == nil {
			t.Errorf("%.20q was accepted", bad)
		}
	}
}

func FuzzFilter(f *testing.F) {
	f.Add("a/+/#", "a/b")
	f.Fuzz(func(t *testing.T, filter, name string) {
		if ValidateFilter(filter) != nil || ValidateName(name) != nil {
			return
		}
		want := modelMatch(filter, name)
		if Match(filter, name) != want || NewSet([]Subscription{{Filter: filter}}).Matches(name) != want {
			t.Fatalf("%q against %q should be %v", filter, name, want)
		}
	})
}

func BenchmarkTreeMatch(b *testing.B) {
	for _, others := range []int{0, 100, 100_000} {
		b.Run(fmt.Sprint(others, " other filters"), func(b *testing.B) {
			var tree Tree[int]
			tree.Add("sensors/line1/+/temp", -1)
			for i := range others {
				tree.Add(fmt.Sprintf("sensors/other%d/#", i), i)
			}
			var found []int
			for b.Loop() {
				found = tree.Match(found[:0], "sensors/line1/press/temp")
			}
		})
	}
}
