package rig

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
)

// Build compiles the daemon, with more flags for go build, and returns the binary's
// path. The working directory must be inside the repository. The binary has the race
// detector if this program does.
func Build(t T, flags ...string) string {
	t.Helper()
	binary := filepath.Join(t.TempDir(), "spillway")
	args := append([]string{"go", "build", "-buildvcs=false", "-o", binary}, flags...)
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		args = append(args, "-race")
	}
	Run(t, append(args, "github.com/spillway-edge/spillway/appliance/cmd/spillway")...)
	return binary
}

// Daemon is the spillway binary as a process. It keeps its port and its state from
// one run to the next.
type Daemon struct {
	*Process
	Binary, ConfigFile string
	// StateDir and Port go into the configuration at the next Configure.
	StateDir string
	Port     int
	// Token is sent as the bearer of every request, unless it is empty.
	Token string
}

// NewDaemon prepares a daemon without starting it. Call Configure, then Start.
func NewDaemon(t T, binary string) *Daemon {
	t.Helper()
	dir := shortTempDir(t)
	d := &Daemon{Binary: binary, ConfigFile: filepath.Join(dir, "spillway.yaml"), StateDir: filepath.Join(dir, "state"), Port: Port(t)}
	d.Process = NewProcess(t, binary, "run", "--config", d.ConfigFile)
	d.Env = []string{"GORACE=atexit_sleep_ms=0"}
	return d
}

// Configure writes the configuration file: yaml, plus state-dir and http-listener.
func (d *Daemon) Configure(yaml string) {
	d.t.Helper()
	yaml += fmt.Sprintf("\nstate-dir: %q\nhttp-listener: {host: 127.0.0.1, port: %d}\n", d.StateDir, d.Port)
	Check(d.t, os.WriteFile(d.ConfigFile, []byte(yaml), 0o600))
}

// Start runs the daemon and waits until it serves HTTP.
func (d *Daemon) Start() {
	d.t.Helper()
	d.Launch()
	d.Await("/healthz", func() bool { return d.Answers("/healthz") })
}

var crash = regexp.MustCompile(`(?m)^(WARNING: DATA RACE|panic: |fatal error: |.*runtime error: )`)

// Crash returns the log from the first data race or panic of any run on, if there was one.
func (d *Daemon) Crash() string {
	log := d.FullLog()
	if at := crash.FindStringIndex(log); at != nil {
		return log[at[0]:min(len(log), at[0]+20_000)]
	}
	return ""
}

// AwaitReady waits until the daemon is connected, subscribed and taking messages.
func (d *Daemon) AwaitReady() {
	d.t.Helper()
	d.Await("/readyz", func() bool { return d.Answers("/readyz") })
}

// Command runs another subcommand with this configuration, and returns its output
// and exit status.
func (d *Daemon) Command(args ...string) (output string, status int) {
	d.t.Helper()
	p := NewProcess(d.t, slices.Concat([]string{d.Binary}, args, []string{"--config", d.ConfigFile})...)
	p.Env = d.Env
	p.Launch()
	status = p.Wait()
	return p.Log(), status
}

// URL returns the address of path, which may have a query.
func (d *Daemon) URL(path string) string { return "http://" + Loopback(d.Port) + path }

// Response is an HTTP answer, read to its end.
type Response struct {
	Status int
	Header http.Header
	Body   string
}

// Get is Do with the method GET.
func (d *Daemon) Get(path string, headers ...string) Response {
	d.t.Helper()
	return d.Do(http.MethodGet, path, headers...)
}

// Do makes a request. Each header is "Name: value"; "Authorization:" takes the token out.
func (d *Daemon) Do(method, path string, headers ...string) Response {
	d.t.Helper()
	r, err := d.try(method, path, headers)
	if err != nil {
		d.t.Fatalf("%v\n%s", err, d.LogTail())
	}
	return r
}

// Answers reports whether GET path gives 200. The daemon need not be up.
func (d *Daemon) Answers(path string) bool {
	r, err := d.try(http.MethodGet, path, nil)
	return err == nil && r.Status == http.StatusOK
}

// Metrics returns every sample of /metrics by name, labels included.
func (d *Daemon) Metrics() map[string]float64 {
	d.t.Helper()
	r := d.Get("/metrics")
	if r.Status != http.StatusOK {
		d.t.Fatalf("/metrics: %d %s", r.Status, r.Body)
	}
	samples := map[string]float64{}
	for line := range strings.Lines(r.Body) {
		if space := strings.LastIndexByte(line, ' '); space > 0 && line[0] != '#' {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[space:]), 64)
			Check(d.t, err)
			samples[line[:space]] = value
		}
	}
	return samples
}

// Metric returns one sample, which must exist.
func (d *Daemon) Metric(name string) float64 {
	d.t.Helper()
	value, ok := d.Metrics()[name]
	if !ok {
		d.t.Fatalf("/metrics has no %s", name)
	}
	return value
}

// AwaitMetric waits until a sample is exactly want.
func (d *Daemon) AwaitMetric(name string, want int) {
	d.t.Helper()
	var got float64
	if !Poll(Patience, func() bool { got = d.Metric(name); return got == float64(want) }) {
		d.t.Fatalf("%s is %v, want %d\n%s", name, got, want, d.LogTail())
	}
}

// A connection for each request, since a kept one may belong to an earlier run.
var transport = &http.Transport{DisableKeepAlives: true, ResponseHeaderTimeout: Patience}

func (d *Daemon) try(method, path string, headers []string) (Response, error) {
	resp, err := d.send(&http.Client{Transport: transport, Timeout: Patience}, method, path, headers)
	if err != nil {
		return Response{}, err
	}
	defer func() { _ = resp.Body.Close() }()
	body, err := io.ReadAll(resp.Body)
	return Response{resp.StatusCode, resp.Header, string(body)}, err
}

func (d *Daemon) send(client *http.Client, method, path string, headers []string) (*http.Response, error) {
	// A literal # in a topic filter is meant as %23, never as a fragment.
	req, err := http.NewRequest(method, d.URL(strings.ReplaceAll(path, "#", "%23")), http.NoBody)
	if err != nil {
		return nil, err
	}
	if d.Token != "" {
		req.Header.Set("Authorization", "Bearer "+d.Token)
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ":")
		req.Header.Del(name)
		if value != "" {
			req.Header.Set(name, strings.TrimSpace(value))
		}
	}
	return client.Do(req)
}
