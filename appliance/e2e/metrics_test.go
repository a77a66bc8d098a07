package e2e

import (
	"maps"
	"os"
	"regexp"
	"slices"
	"testing"

	"github.com/spillway-edge/spillway/bench/rig"
)

func TestTheMetricsPageListsExactlyWhatIsServed(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/metrics.md")
	rig.Check(t, err)
	types := func(pattern, text string) map[string]string {
		found := map[string]string{}
		for _, m := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
			found[m[1]] = m[2]
		}
		return found
	}
	g := newGateway(t)
	g.start()
	listed := types("(?m)^\\| `(\\w+)` \\| (\\w+) \\|", string(page))
	served := types(`(?m)^# TYPE (\w+) (\w+)$`, g.Get("/metrics").Body)

	all := maps.Clone(listed)
	maps.Copy(all, served)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if listed[name] != served[name] {
			t.Errorf("%s is served as %q but docs/metrics.md has it as %q", name, served[name], listed[name])
		}
	}
	for _, name := range regexp.MustCompile(`\b(?:spillway|mqtt|process|go)_\w+`).FindAllString(string(page), -1) {
		if served[regexp.MustCompile(`_(bucket|sum|count)$`).ReplaceAllString(name, "")] == "" {
			t.Errorf("docs/metrics.md mentions %s, which is not served", name)
		}
	}
}
