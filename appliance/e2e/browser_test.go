package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"sync"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/spillway-edge/spillway/bench/rig"
)

// browser is a headless Chromium with one tab.
type browser struct {
	t   testing.TB
	ctx context.Context

	mu      sync.Mutex
	console []chromedp.ConsoleMessage
}

// newBrowser starts the chromium on PATH. It can reach nothing but loopback.
func newBrowser(t testing.TB) *browser {
	t.Helper()
	path, err := exec.LookPath("chromium")
	rig.Check(t, err)
	allocator, stop := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.WindowSize(1440, 1000), chromedp.StartTimeout(rig.Patience),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), // it will not start as root otherwise
	)...)
	ctx, closeTab := chromedp.NewContext(allocator)
	b := &browser{t: t, ctx: ctx}
	var listener sync.WaitGroup
	t.Cleanup(func() {
		closeTab()
		stop()
		listener.Wait()
	})
	rig.Check(t, chromedp.Do(ctx))
	messages := chromedp.Console(ctx)
	listener.Go(func() {
		for m, err := range messages {
			if err != nil {
				return
			}
			b.mu.Lock()
			b.console = append(b.console, m)
			b.mu.Unlock()
		}
	})
	return b
}

// logged returns the console's messages so far, with exceptions and policy violations.
func (b *browser) logged() []chromedp.ConsoleMessage {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.console)
}

// do runs actions such as chromedp.Navigate, and requires that they succeed.
func (b *browser) do(actions ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	inBrowser(b, chromedp.Steps(actions...))
}

func inBrowser[T any](b *browser, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, rig.Patience)
	defer cancel()
	value, err := chromedp.Run(ctx, action)
	if err != nil {
		b.t.Fatalf("%v\nconsole: %v", err, b.logged())
	}
	return value
}

// evaluate returns the value of a JavaScript expression, after awaiting it if it is a promise.
func evaluate[T any](b *browser, format string, args ...any) T {
	b.t.Helper()
	return inBrowser(b, chromedp.Evaluate[T](fmt.Sprintf(format, args...), chromedp.EvalAwaitPromise))
}

// await waits until a JavaScript expression is truthy.
func (b *browser) await(format string, args ...any) {
	b.t.Helper()
	expression := fmt.Sprintf(format, args...)
	ctx, cancel := context.WithTimeout(b.ctx, 2*rig.Patience)
	defer cancel()
	var lastErr error
	if !rig.Poll(rig.Patience, func() bool {
		// An error may only mean that the page is being replaced.
		holds, err := chromedp.Run(ctx, chromedp.Evaluate[bool]("Boolean("+expression+")"))
		lastErr = err
		return holds
	}) {
		b.t.Fatalf("never true: %s (%v)\npage: %.4000s\nconsole: %v", expression, lastErr, evaluate[string](b, "document.body.innerText"), b.logged())
	}
}
