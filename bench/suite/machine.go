package suite

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/spillway-edge/spillway/bench/report"
	"github.com/spillway-edge/spillway/bench/rig"
)

// describe returns the hardware and the versions of the programs that take part.
func describe(t rig.T, binary string, chosen []suite, absent []string) []string {
	var (
		system unix.Sysinfo_t
		kernel unix.Utsname
	)
	rig.Check(t, unix.Sysinfo(&system))
	rig.Check(t, unix.Uname(&kernel))
	cpuinfo, err := os.ReadFile("/proc/cpuinfo")
	rig.Check(t, err)
	model := runtime.GOARCH
	if m := regexp.MustCompile(`(?m)^(?:model name|Model)\s*: (.*)`).FindSubmatch(cpuinfo); m != nil {
		model += " " + string(m[1])
	}
	facts := []string{
		fmt.Sprintf("%d cores of %s, %.0f GB, Linux %s", runtime.NumCPU(), model,
			float64(system.Totalram)*float64(system.Unit)/(1<<30), unix.ByteSliceToString(kernel.Release[:])),
		fmt.Sprintf("an append and its fsync take %s ms", report.Number(fsyncTime(t).Seconds()*1e3)),
	}

	programs := []string{binary, "mosquitto", "mongod"}
	for _, s := range chosen {
		for _, c := range s.cases {
			for _, sub := range c.subjects {
				if sub.program != "" && !slices.Contains(programs, sub.program) {
					programs = append(programs, sub.program)
				}
			}
		}
	}
	for _, program := range programs {
		facts = append(facts, filepath.Base(program)+": "+version(t, program, program == binary))
	}
	if len(absent) > 0 {
		facts = append(facts, "not installed, so not compared: "+strings.Join(absent, ", "))
	}
	return facts
}

func version(t rig.T, program string, isDaemon bool) string {
	arg := "--version"
	switch {
	case isDaemon:
		arg = "version"
	case program == "mosquitto":
		arg = "-h"
	case program == "nginx":
		arg = "-v"
	}
	p := rig.NewProcess(t, program, arg)
	p.Launch()
	p.Wait() // "mosquitto -h" exits with 3
	first, _, _ := strings.Cut(p.Log(), "\n")
	return first
}

// fsyncTime is the median time to append a window of readings to a file and sync it.
func fsyncTime(t rig.T) time.Duration {
	f, err := os.Create(filepath.Join(t.TempDir(), "log"))
	rig.Check(t, err)
	defer func() { _ = f.Close() }()
	window := make([]byte, defaultWindow*150)
	var times []float64
	for begin := time.Now(); len(times) < 500 && time.Since(begin) < time.Second; {
		start := time.Now()
		_, err := f.Write(window)
		rig.Check(t, err)
		rig.Check(t, f.Sync())
		times = append(times, float64(time.Since(start)))
	}
	return time.Duration(report.Quantile(times, 0.5))
}
