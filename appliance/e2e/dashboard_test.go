package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/spillway-edge/spillway/bench/rig"
	"github.com/spillway-edge/spillway/ingest/topic"
)

const markup = `<img src=x onerror="window.forged=1"><script>window.forged=1</script><b>bold`

// dashboard is a browser on a gateway's page.
type dashboard struct {
	*browser
	g *gateway
}

// openDashboard loads the page. Any exception or policy violation on it fails the test.
func openDashboard(g *gateway, fragment string) dashboard {
	g.t.Helper()
	d := dashboard{newBrowser(g.t), g}
	d.do(chromedp.Navigate(g.URL("/" + fragment)))
	g.t.Cleanup(func() {
		for _, m := range d.logged() {
			if strings.HasPrefix(m.URL, g.URL("/ui/")) && m.Source != "network" {
				g.t.Errorf("on the console: %v", m)
			}
		}
	})
	return d
}

// sees waits until the element is visible and its text contains want.
func (d dashboard) sees(selector, want string) {
	d.t.Helper()
	d.await(`(e => e?.checkVisibility() && e.innerText.includes(%q))(document.querySelector(%q))`, want, selector)
}

func (d dashboard) text(selector string) string {
	d.t.Helper()
	return evaluate[string](d.browser, `document.querySelector(%q).innerText`, selector)
}

func (d dashboard) press(keys ...string) {
	d.t.Helper()
	d.do(chromedp.KeyEvent(strings.Join(keys, "")))
}

// search presses the shortcut and then keys. chromedp.KeyEvent would type the
// slash although the page has prevented that.
func (d dashboard) search(keys ...string) {
	d.t.Helper()
	_, err := chromedp.Call(d.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: "keyDown", Key: "/", Text: "/"})
	rig.Check(d.t, err)
	d.press(keys...)
}

// tabTo presses Tab until the focus is on the element.
func (d dashboard) tabTo(selector string) {
	d.t.Helper()
	for range 40 {
		if evaluate[bool](d.browser, `document.activeElement.matches(%q)`, selector) {
			return
		}
		d.press(kb.Tab)
	}
	d.t.Fatalf("Tab never reaches %s", selector)
}

func (d dashboard) wantNoMarkup() {
	d.t.Helper()
	if evaluate[bool](d.browser, `'forged' in window || document.querySelector('main :is(b, script, img[src=x])') !== null`) {
		d.t.Error("a topic or payload became markup")
	}
}

// The operator uses nothing but the keyboard.
func TestDashboardShowsLiveValuesUnderTheACL(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	g.set(`
users: [{userid: tester, token: %s, roles: [admin]}, {userid: operator, password: "pässword-1", roles: [line]}]
mqtt-topic-authorizer: {acl: {line: ["+/line1/#"]}}
mqtt-sse: {pipeline: [{topic: "#", stages: [{type: sliding-window, window-size: 1}]}]}`, token)
	g.start()
	g.publish("sensors/line1/oven", `{"serial":18446744073709551615,"value":180.5}`)
	g.publish("sensors/line2/secret", "42")

	d := openDashboard(g, "")
	d.sees("#sign-in", "Sign in")
	d.press("operator", kb.Tab, "wrong", kb.Enter)
	d.sees("#sign-in-error", "Wrong user or password")
	d.do(chromedp.SetValue("#password", "pässword-1"))
	d.press(kb.Enter)
	d.sees("#stream-state", "Live")
	d.sees("#payload", `"serial": 18446744073709551615`)
	d.sees("#guarantee", "loses what is in memory")

	g.publish("sensors/line1/oven", `{"value":191.25}`)
	d.sees("#tree", "191.25")
	d.sees("#field-value", "191.25")
	d.sees("#headline", "Data is flowing and stored")
	d.await(`document.querySelector('#plot .curve')?.getBBox().height > 0`)

	odd := `sensors/line1/<b>it's $(a) b&c`
	g.publish(odd, markup)
	d.sees("#tree", "<b>it's")
	d.search("it's", kb.Enter)
	d.sees("#topic-count", "1 of 2")
	d.sees("#detail-topic", odd)
	d.sees("#payload", markup)
	d.wantNoMarkup()

	// The printed line works in a shell. curl would ask for the password.
	line := strings.Replace(d.text("#curl-last"), "-u operator", "-s --noproxy '*' -u operator:pässword-1", 1)
	if output, err := exec.CommandContext(t.Context(), "sh", "-c", line).Output(); err != nil || !strings.Contains(string(output), "window.forged") {
		t.Errorf("%s: %v: %s", line, err, output)
	}
	evaluate[chromedp.Void](d.browser, `{ const token = %q, console = { log: (data) => window.heard = data }; %s }`, token, d.text("#event-source"))
	d.await(`window.heard === '1'`) // unlike the page, it gets the pipeline's count

	d.search(kb.Backspace)
	d.tabTo("#tree")
	d.press(kb.End)
	d.sees("#detail-topic", "sensors/line1/oven")
	d.press(kb.ArrowLeft, kb.ArrowLeft)
	d.await(`document.querySelectorAll('[role=treeitem]').length === 2`)
	d.press(kb.ArrowRight, kb.ArrowDown)
	d.sees("#detail-topic", odd)

	if page := d.text("body"); strings.Contains(page, "line2") || strings.Contains(page, "Dead letters") {
		t.Errorf("the operator sees too much:\n%s", page)
	}
	wantEqual(t, "the broker's subscriptions", g.broker.Subscriptions(), []string{clientID + " 1 sensors/#"})

	g.publish("sensors/line1/zone", `{"note":"`+strings.Repeat("x", 3000)+`","speed":7}`)
	d.sees("#tree", "zone")
	d.press(kb.End)
	d.sees("#payload", `"speed": 7`) // beyond what the tree keeps

	d.tabTo("#watch-filter")
	d.press("other/#", kb.Enter)
	d.sees("#watching", "other/line1/#")
	g.broker.Publish(rig.Message{Topic: "other/line1/door", Payload: []byte("ajar"), Retain: true})
	d.sees("#tree", "ajar")

	g.set(`mqtt-topic-authorizer: {acl: {line: ["other/#"]}}`)
	g.Signal(syscall.SIGHUP)
	d.await(`!document.body.innerText.includes('oven')`)

	g.set(`users: [{userid: tester, token: %s, roles: [admin]}]`, token)
	g.Signal(syscall.SIGHUP)
	d.sees("#sign-in-error", "Sign in again")

	wantFiltersAsInTheDaemon(d)
}

// wantFiltersAsInTheDaemon holds the page's intersection of filters against the daemon's matching.
func wantFiltersAsInTheDaemon(d dashboard) {
	d.t.Helper()
	filters := []string{"#", "+", "a", "$s", "$s/#", "a/#", "a/+", "+/b", "+/#", "a/b", "a/b/#", "+/+/a", "b/+/#"}
	names := []string{"a", "b", "$s", "$s/b", "a/a", "a/b", "b/b", "a/b/a", "a/b/b", "b/a/a", "$s/a/a"}
	list, err := json.Marshal(filters)
	rig.Check(d.t, err)
	both := evaluate[[][]string](d.browser, `import('./ui/filters.js').then(({ intersect }) => %s.map((a, _, all) => all.map((b) => intersect(a, b) ?? '')))`, list)
	for i, a := range filters {
		for j, b := range filters {
			for _, name := range names {
				if got := both[i][j] != "" && topic.Match(both[i][j], name); got != (topic.Match(a, name) && topic.Match(b, name)) {
					d.t.Errorf("%s and %s give %q, which is wrong about %s", a, b, both[i][j], name)
				}
			}
		}
	}
}

func TestDashboardKnowsEveryLossCounter(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	g.start()
	script, metrics := g.Get("/ui/losses.js").Body, g.Get("/metrics").Body
	for _, known := range regexp.MustCompile(`(?m)^  (\w+): \[`).FindAllStringSubmatch(script, -1) {
		if !regexp.MustCompile(`(?m)^` + known[1] + `(_total)?[ {]`).MatchString(metrics) {
			t.Errorf("the page knows %s, and the daemon does not", known[1])
		}
	}
	for _, name := range regexp.MustCompile(`(?m)^\w+_(dropped|lost|damaged|abandoned|evicted|skipped|oversize|dead_letters)`).FindAllString(metrics, -1) {
		if !strings.Contains(script, name) {
			t.Errorf("the page does not show %s", name)
		}
	}
}

func TestDashboardShowsOutagesAndTheirEnd(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	g.set(`mqtt-mongo-writer: {buffer: {capacity: 100, strategy: drop-incoming}}`)
	brokerLink := g.linkBroker()
	g.start()
	d := openDashboard(g, "")
	d.sees("#sign-in", "Sign in")
	d.tabTo("#switch-method")
	d.press(kb.Enter, token, kb.Enter)
	d.sees("#headline", "Waiting for data")
	d.sees("#no-losses", "zero")

	g.mongoLink.Down()
	g.publish("sensors/a", numbered(0, 40)...)
	d.sees("#forecast", "Full in about")
	d.sees("#headline", "MongoDB is not connected")
	d.sees("#explanation", "40 messages wait in memory")
	d.sees("#mongo", "Disconnected")
	d.await(`document.querySelector('#backlog-chart .curve').getBBox().height > 0`)
	g.Await("a problem's remedy on the page", func() bool {
		return slices.ContainsFunc(g.problems(), func(p problem) bool { return strings.Contains(d.text("#problems"), p.Remedy) })
	})
	g.publish("sensors/a", numbered(40, 107)...)
	d.sees("#losses", "Messages dropped by the full buffer\n7")
	g.mongoLink.Heal()
	d.sees("#mongo", "100 stored")
	d.sees("#forecast", "No backlog")

	brokerLink.Down()
	d.sees("#headline", "No data is arriving")
	brokerLink.Heal()
	d.sees("#broker", "Connected")

	g.Stop()
	d.sees("#headline", "Lost contact with the gateway")
	g.start()
	g.publish("sensors/a", "after the restart")
	d.sees("#headline", "Data is flowing and stored")
	d.sees("#tree", "after the restart")
	d.sees("#no-problems", "None")

	// A daemon that hangs closes no connection.
	g.Signal(syscall.SIGSTOP)
	d.sees("#headline", "Lost contact with the gateway")
	g.Signal(syscall.SIGCONT)
	d.sees("#stream-state", "Live")

	d.tabTo("#sign-out")
	d.press(kb.Enter)
	d.sees("#sign-in", "Sign in")
	d.do(chromedp.Reload())
	d.sees("#sign-in", "Sign in")
}

// refuseAll makes every message for "events" a dead letter.
func (g *gateway) refuseAll() {
	g.t.Helper()
	validator := options.CreateCollection().SetValidator(bson.M{"never": bson.M{"$exists": true}})
	rig.Check(g.t, g.db.CreateCollection(g.t.Context(), "events", validator))
}

func TestDashboardHandlesDeadLettersAndOtherSitesCannot(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	g.set(`users: [{userid: tester, token: %s, roles: [admin]}, {userid: boss, password: password-1, roles: [admin]}]`, token)
	g.refuseAll()
	g.start()
	for _, name := range []string{"kept", "deleted", "replayed"} {
		g.publish("sensors/"+name, markup)
	}
	type letter struct{ ID, Topic string }
	letters := func() []letter { return getJSON[struct{ Items []letter }](g, "/mqtt/dead-letter").Items }

	d := openDashboard(g, "#token="+token)
	d.await(`document.querySelectorAll('#letters li').length === 3 && location.hash === ''`)
	d.sees("#headline", "Messages cannot be stored")
	d.tabTo("#letters summary")
	d.press(kb.Enter)
	d.sees("#letters pre", markup)
	d.wantNoMarkup()

	d.tabTo(`[aria-label="Replay the message on sensors/replayed"]`)
	d.press(kb.Enter)
	d.await(`document.querySelector('#letter-outcome[data-tone=bad]')?.innerText`)
	rig.Check(t, g.db.RunCommand(t.Context(), bson.D{{Key: "collMod", Value: "events"}, {Key: "validator", Value: bson.D{}}}).Err())
	d.await(`!document.querySelector('#letters[aria-busy=true]')`)
	d.tabTo(`[aria-label="Replay the message on sensors/replayed"]`)
	d.press(kb.Enter)
	d.await(`document.querySelectorAll('#letters li').length === 2`)
	g.wantStored(markup)

	d.tabTo(`[aria-label="Delete the message on sensors/kept"]`)
	d.press(kb.Enter, kb.Escape)
	d.tabTo(`[aria-label="Delete the message on sensors/deleted"]`)
	d.press(kb.Enter)
	d.sees("#confirm-delete", "sensors/deleted")
	d.press(kb.Tab, kb.Enter)
	d.await(`document.querySelectorAll('#letters li').length === 1`)
	kept := letters()
	if len(kept) != 1 || kept[0].Topic != "sensors/kept" {
		t.Fatalf("the dead letters are %v", kept)
	}

	// The worst case: the admin once gave the browser's own prompt a password, which it now sends by itself.
	target := g.URL("/mqtt/dead-letter/" + kept[0].ID)
	d.do(chromedp.Navigate(strings.Replace(target, "//", "//boss:password-1@", 1)), chromedp.Navigate(target))
	d.sees("body", "sensors/kept")
	otherSite := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, `<!doctype html><form method="post" action="%s/replay"></form><iframe src="%s"></iframe>`, target, g.URL("/"))
	}))
	defer otherSite.Close()
	d.do(chromedp.Navigate(otherSite.URL))
	evaluate[chromedp.Void](d.browser, `Promise.allSettled([
		fetch(%[1]q + '/replay', { method: 'POST', mode: 'no-cors', credentials: 'include' }),
		fetch(%[1]q, { method: 'DELETE', credentials: 'include' })])`, target)
	rig.Eventually(t, "the frame to be refused", func() bool {
		return slices.ContainsFunc(d.logged(), func(m chromedp.ConsoleMessage) bool { return strings.Contains(m.Text, "frame-ancestors") })
	})
	evaluate[chromedp.Void](d.browser, `document.forms[0].submit()`)
	d.sees("body", "another origin")
	wantEqual(t, "dead letters", letters(), kept)
}
