package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"
)

func TestDashboardSaysHowManyFiltersItLeavesOut(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	var subscriptions []string
	for line := range 70 {
		subscriptions = append(subscriptions, fmt.Sprintf(`{topic: "line%02d/#"}`, line))
	}
	g.set(`{mqtt-mongo-writer: {mongo-sink: []}, mqtt-router: {subscriptions: [%s]}}`, strings.Join(subscriptions, ", "))
	g.start()
	d := openDashboard(g, "#token="+token)
	d.sees("#watching", "Not watching 6 filters")
	d.sees("#stream-state", "Live")
	g.publish("line00/oven", "within the limit")
	d.sees("#tree", "within the limit")
}

func TestDashboardKeepsItsTopicsFreshOnceItHasTooMany(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	g.start()
	d := openDashboard(g, "")
	// The store alone, since a daemon with the race detector needs long for so many.
	got := evaluate[string](d.browser, `import('./ui/store.js').then(({ Store, MAX_TOPICS }) => {
		const store = new Store();
		for (let n = 0; n <= MAX_TOPICS; n++) store.put({ topic: 'a/' + n, payload: 'old' }, n);
		store.put({ topic: 'a/0', payload: 'new' }, Infinity);
		return [store.size, store.full, store.find('a/0').message.payload].join();
	})`)
	if want := "50000,true,new"; got != want {
		t.Errorf("size, full and the first value are %s, want %s", got, want)
	}
}

func TestDashboardPagesThroughDeadLetters(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	g.refuseAll()
	g.start()
	var topics []string
	for n := range 13 {
		topics = append(topics, fmt.Sprintf("sensors/%02d", n))
		g.publish(topics[n], "refused")
	}
	g.documents("mqtt-dead-letter", len(topics))

	d := openDashboard(g, "#token="+token)
	page := func(length int, lacks string) []string {
		d.await(`document.querySelectorAll('#letters li').length === %d && document.querySelector(%q).hidden`, length, lacks)
		return regexp.MustCompile(`sensors/\d+`).FindAllString(d.text("#letters"), -1)
	}
	first := page(10, "#newer-letters")
	d.tabTo("#older-letters")
	d.press(kb.Enter)
	both := slices.Concat(first, page(3, "#older-letters"))
	slices.Sort(both)
	wantEqual(t, "the two pages", both, topics)
	d.tabTo("#newer-letters")
	d.press(kb.Enter)
	wantEqual(t, "the first page again", page(10, "#newer-letters"), first)
}
