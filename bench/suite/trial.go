package suite

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"path/filepath"
	"time"

	"go.mongodb.org/mongo-driver/v2/mongo"
	"golang.org/x/sync/errgroup"

	"github.com/spillway-edge/spillway/bench/report"
	"github.com/spillway-edge/spillway/bench/rig"
)

// The figures that more than one suite reports.
const (
	rateFigure = "msg/s"
	cpuFigure  = "CPU µs/msg"
	peakFigure = "peak MB"
	rssFigure  = "resident MB"
)

const megabyte = 1 << 20

// trial is one run of one subject. It is a rig.T whose failure ends only that run.
type trial struct {
	*rig.Scope
	*bench
	subject subject
	name    string
	db      *mongo.Database
	figures []report.Figure
}

type failure string

// Fatalf ends the run. Only the run's own goroutine may call it.
func (t *trial) Fatalf(format string, args ...any) { panic(failure(fmt.Sprintf(format, args...))) }

func (t *trial) attempt(run func(*trial)) (failed failure) {
	defer func() {
		switch p := recover().(type) {
		case nil:
		case failure:
			failed = p
		default:
			panic(p)
		}
	}()
	run(t)
	return ""
}

func (t *trial) record(name string, value float64) {
	t.figures = append(t.figures, report.Figure{Name: name, Value: value})
}

// recordEach records a time in microseconds for each of n things.
func (t *trial) recordEach(name string, d time.Duration, n int) {
	t.record(name, d.Seconds()*1e6/float64(n))
}

func (t *trial) recordMB(name string, bytes int64) { t.record(name, float64(bytes)/megabyte) }

func (t *trial) scaled(n int) int { return max(1, int(float64(n)*t.Scale)) }

func (t *trial) scaledTime(d time.Duration) time.Duration { return time.Duration(float64(d) * t.Scale) }

// background runs work until stop is called, which fails the run if work did.
func (t *trial) background(work func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var g errgroup.Group
	g.Go(func() error { return work(ctx) })
	wait := func() error {
		cancel()
		return g.Wait()
	}
	t.Cleanup(func() { _ = wait() })
	return func() { rig.Check(t, wait()) }
}

// cpuMeter returns a function that gives the CPU time that the processes have used since.
func cpuMeter(processes ...*rig.Process) func() time.Duration {
	total := func() (sum time.Duration) {
		for _, p := range processes {
			sum += p.CPU()
		}
		return sum
	}
	before := total()
	return func() time.Duration { return total() - before }
}

// profile starts a CPU profile of the daemon, if one was asked for. The function that
// it returns waits for it and saves it, with a profile of allocations.
func (t *trial) profile(d *rig.Daemon) (save func()) {
	if t.Profile == 0 || d == nil {
		return func() {}
	}
	var cpu string
	wait := t.background(func(context.Context) (err error) {
		cpu, err = pprof(d, fmt.Sprintf("profile?seconds=%g", t.Profile.Seconds()))
		return err
	})
	return func() {
		wait()
		allocs, err := pprof(d, "allocs")
		rig.Check(t, err)
		rig.WriteFile(t, t.Out, t.name+".allocs.pprof", allocs)
		t.progress("saved %s", rig.WriteFile(t, t.Out, t.name+".cpu.pprof", cpu))
	}
}

func pprof(d *rig.Daemon, page string) (string, error) {
	client := http.Client{Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", filepath.Join(d.StateDir, "spillway.sock"))
		},
	}}
	resp, err := client.Get("http://localhost/debug/pprof/" + page)
	if err != nil {
		return "", err
	}
	defer func() { _ = resp.Body.Close() }()
	body, err := io.ReadAll(resp.Body)
	if resp.StatusCode != http.StatusOK {
		return "", fmt.Errorf("pprof %s: %s %s", page, resp.Status, body)
	}
	return string(body), err
}

// diskUse adds up the files under dir, leaving out any that go away meanwhile.
func diskUse(dir string) (bytes int64) {
	_ = filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().IsRegular() {
			bytes += info.Size()
		}
		return nil
	})
	return bytes
}
