package rig

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Process is a program that can be run again and again, one run at a time.
type Process struct {
	// Args and Env (added to ours) apply from the next Launch on.
	Args, Env []string
	// WithoutFsync makes the program's fsyncs do nothing, which shows whether a drill would notice.
	WithoutFsync bool

	t       T
	logPath string

	mu   sync.Mutex
	last *run
}

type run struct {
	cmd      *exec.Cmd
	logStart int64
	ended    chan struct{}
}

// NewProcess prepares a program without starting it. It is killed when t ends.
func NewProcess(t T, args ...string) *Process {
	p := &Process{Args: args, t: t, logPath: filepath.Join(t.TempDir(), "output.log")}
	t.Cleanup(p.Kill)
	return p
}

// Launch starts the program and does not wait for it to be ready.
func (p *Process) Launch() {
	p.t.Helper()
	if p.Running() {
		p.t.Fatalf("%s is already running", p.name())
	}
	log, err := os.OpenFile(p.logPath, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	Check(p.t, err)
	defer func() { _ = log.Close() }()
	info, err := log.Stat()
	Check(p.t, err)

	r := &run{cmd: exec.Command(p.Args[0], p.Args[1:]...), logStart: info.Size(), ended: make(chan struct{})}
	r.cmd.Env = append(os.Environ(), p.Env...)
	r.cmd.Stdout, r.cmd.Stderr = log, log
	// Its own group keeps Ctrl-C from it, so that we choose the order of stopping.
	r.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	started := make(chan error)
	go func() {
		// Pdeathsig fires when the parent thread ends, so that thread must outlive the child.
		// Staying locked ends the thread with this goroutine, and any filter on it too.
		runtime.LockOSThread()
		defer close(r.ended)
		err := p.startOnThisThread(r.cmd)
		started <- err
		if err == nil {
			_ = r.cmd.Wait() // the outcome is in ProcessState
		}
	}()
	Check(p.t, <-started)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.last = r
}

func (p *Process) startOnThisThread(cmd *exec.Cmd) error {
	if p.WithoutFsync {
		if err := ignoreFsync(); err != nil {
			return err
		}
	}
	return cmd.Start()
}

// Await polls until done reports true. It fails, with the end of the log, if the
// program exits first or Patience runs out.
func (p *Process) Await(what string, done func() bool) {
	p.t.Helper()
	ok := false
	Poll(Patience, func() bool {
		running := p.Running()
		ok = done()
		return ok || !running
	})
	if !ok {
		p.t.Fatalf("%s (running: %t): gave up waiting for %s\n%s", p.name(), p.Running(), what, p.LogTail())
	}
}

// AwaitLog waits until the log of the latest run contains text.
func (p *Process) AwaitLog(text string) {
	p.t.Helper()
	p.Await(fmt.Sprintf("%q in the log", text), func() bool { return strings.Contains(p.Log(), text) })
}

// Running reports whether the program has been launched and has not ended.
func (p *Process) Running() bool {
	r := p.current()
	if r == nil {
		return false
	}
	select {
	case <-r.ended:
		return false
	default:
		return true
	}
}

// PID is the process id of the latest run.
func (p *Process) PID() int { return p.current().cmd.Process.Pid }

// Signal sends sig to the running program.
func (p *Process) Signal(sig os.Signal) {
	p.t.Helper()
	if err := p.current().cmd.Process.Signal(sig); err != nil {
		p.t.Fatalf("%s: %v\n%s", p.name(), err, p.LogTail())
	}
}

// Wait waits for the program to end, and returns its exit status, or -1 after a signal.
func (p *Process) Wait() int {
	p.t.Helper()
	r := p.current()
	select {
	case <-r.ended:
	case <-time.After(Patience):
		p.t.Fatalf("%s did not end\n%s", p.name(), p.LogTail())
	}
	return r.cmd.ProcessState.ExitCode()
}

// Stop sends SIGTERM and requires exit status 0.
func (p *Process) Stop() {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	if status := p.Wait(); status != 0 {
		p.t.Fatalf("%s stopped with status %d\n%s", p.name(), status, p.LogTail())
	}
}

// Kill is kill -9. It returns once the program is gone, at once if it is not running.
func (p *Process) Kill() {
	if r := p.current(); r != nil {
		_ = r.cmd.Process.Kill()
		<-r.ended
	}
}

// Log returns what the latest run wrote to standard output and standard error.
func (p *Process) Log() string {
	r := p.current()
	if r == nil {
		return ""
	}
	log := p.FullLog()
	return log[min(int(r.logStart), len(log)):]
}

// FullLog is Log for all runs together.
func (p *Process) FullLog() string {
	log, _ := os.ReadFile(p.logPath) // missing before the first run
	return string(log)
}

// LogTail returns the end of FullLog, for a failure's message.
func (p *Process) LogTail() string {
	log := p.FullLog()
	return log[max(0, len(log)-6000):]
}

// CPU returns the user and system time that the running program has used.
func (p *Process) CPU() time.Duration {
	p.t.Helper()
	// The id that clock_getcpuclockid(3) gives. It counts nanoseconds, /proc only ticks.
	clock := int32(^p.PID()<<3 | 2)
	var used unix.Timespec
	Check(p.t, unix.ClockGettime(clock, &used))
	return time.Duration(used.Nano())
}

// RSS returns the resident memory of the running program, in bytes.
func (p *Process) RSS() int64 { return p.memory("VmRSS") }

// PeakRSS returns the most that RSS has been in this run.
func (p *Process) PeakRSS() int64 { return p.memory("VmHWM") }

func (p *Process) memory(field string) int64 {
	p.t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	Check(p.t, err)
	match := regexp.MustCompile(field + `:\s*(\d+) kB`).FindSubmatch(status)
	if match == nil {
		p.t.Fatalf("%s has no %s", p.name(), field)
	}
	kB, err := strconv.ParseInt(string(match[1]), 10, 64)
	Check(p.t, err)
	return kB << 10
}

func (p *Process) name() string { return filepath.Base(p.Args[0]) }

func (p *Process) current() *run {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.last
}

// Run runs a short command and returns its output. It must succeed.
func Run(t T, args ...string) string {
	t.Helper()
	out, err := exec.Command(args[0], args[1:]...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", strings.Join(args, " "), err, out)
	}
	return string(out)
}

// WriteFile writes text to a file that only we can read, and returns its path.
func WriteFile(t T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	Check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}
