package e2e

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/performance"
	"github.com/chromedp/chromedp"

	"github.com/spillway-edge/spillway/bench/rig"
)

// scrollAndTimeFrames scrolls the tree for ten seconds and resolves to the times
// between frames in milliseconds, shortest first.
const scrollAndTimeFrames = `new Promise((resolve) => {
	const gaps = [], start = performance.now();
	let last;
	requestAnimationFrame(function frame(now) {
		if (last) gaps.push(now - last);
		last = now;
		document.getElementById('tree').scrollTop += 20;
		if (now - start < 10000) requestAnimationFrame(frame);
		else resolve(gaps.sort((a, b) => a - b));
	});
})`

// BenchmarkDashboard measures how smooth the page is with 10,000 topics at 5,000 msg/s.
func BenchmarkDashboard(b *testing.B) {
	const topics, perSecond = 10_000, 5000
	broker := rig.StartBroker(b, rig.BrokerOptions{MaxQueued: 100_000})
	daemon := rig.NewDaemon(b, binary)
	daemon.Token = token
	daemon.Configure(fmt.Sprintf(`
users: [{userid: tester, token: %s, roles: [admin]}]
mqtt-topic-authorizer: {acl: {admin: ["#"]}}
mqtt-client: {broker-url: %q}
mqtt-router: {subscriptions: [{topic: "sensors/#"}]}
`, token, broker.URL()))
	daemon.Start()
	daemon.AwaitReady()
	page := newBrowser(b)
	page.do(chromedp.Navigate(daemon.URL("/#token=" + token)))

	client := broker.Client()
	var publisher sync.WaitGroup
	b.Cleanup(publisher.Wait)
	publisher.Go(func() {
		for sent, start := 0, time.Now(); b.Context().Err() == nil && client.Flush() == nil; time.Sleep(10 * time.Millisecond) {
			for ; float64(sent) < time.Since(start).Seconds()*perSecond; sent++ {
				n := sent % topics
				_ = client.Publish(rig.Message{ // Flush reports a failure
					Topic:   fmt.Sprintf("sensors/line%d/machine%d/point%d", n/1000, n/50%20, n%50),
					Payload: fmt.Appendf(nil, `{"value":%d.5,"unit":"C","quality":"good","ts":%d}`, sent%997, time.Now().UnixMilli()),
				})
			}
		}
	})
	page.await(`document.getElementById('topic-count').innerText === '10,000'`)

	_, err := chromedp.Call(page.ctx, performance.Enable, performance.EnableParams{TimeDomain: "threadTicks"})
	rig.Check(b, err)
	counters := func() map[string]float64 {
		result, err := chromedp.Call(page.ctx, performance.GetMetrics, struct{}{})
		rig.Check(b, err)
		byName := map[string]float64{}
		for _, m := range result.Metrics {
			byName[m.Name] = m.Value
		}
		return byName
	}
	for b.Loop() {
		before, received := counters(), daemon.Metric("mqtt_router_messages_received")
		gaps := evaluate[[]float64](page, scrollAndTimeFrames)
		after := counters()
		seconds := after["Timestamp"] - before["Timestamp"]
		b.ReportMetric((daemon.Metric("mqtt_router_messages_received")-received)/seconds, "msg/s")
		b.ReportMetric(daemon.Metric("mqtt_sse_dropped"), "missed")
		b.ReportMetric(float64(len(gaps))/10, "frames/s")
		b.ReportMetric(gaps[len(gaps)*99/100], "p99-frame-ms")
		b.ReportMetric(100*(after["TaskDuration"]-before["TaskDuration"])/seconds, "%main-thread")
		b.ReportMetric(after["JSHeapUsedSize"]/(1<<20), "heap-MB")
	}
}
