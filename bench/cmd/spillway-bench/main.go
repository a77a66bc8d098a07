// Spillway-bench measures the daemon, beside any peers that are installed, on a real
// Mosquitto and MongoDB that it starts on loopback. See docs/benchmarking.md.
package main

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/spillway-edge/spillway/bench/report"
	"github.com/spillway-edge/spillway/bench/rig"
	"github.com/spillway-edge/spillway/bench/suite"
)

func main() {
	o := suite.Options{Progress: os.Stderr}
	flag.StringVar(&o.Binary, "spillway", "spillway", "the daemon's `binary`")
	flag.StringVar(&o.Out, "out", "bench-results", "the `directory` for the table, JSON, chart and profiles")
	flag.IntVar(&o.Runs, "runs", 0, "runs of each case (default: the suite's own)")
	flag.Float64Var(&o.Scale, "scale", 1, "multiply message counts and durations by this `factor`")
	flag.DurationVar(&o.Profile, "profile", 0, "save a CPU profile of the daemon for this `time` in each run, such as 2s")
	subjects := flag.String("subjects", "", "only these subjects: a comma-separated `list` of names or patterns")
	peers := flag.String("peers", "", "look for programs in these `directories`, separated by colons, before PATH")
	list := flag.Bool("list", false, "list the suites and their cases")
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "Usage: spillway-bench [flags] [suite or case ...]\n\nThe default is the suite headline. Names may be patterns, such as 'json-*'.")
		flag.PrintDefaults()
	}
	for flag.Parse(); flag.NArg() > 0; { // flags may follow names
		o.Names = append(o.Names, flag.Arg(0))
		_ = flag.CommandLine.Parse(flag.Args()[1:]) // exits on an error
	}
	if *list {
		fmt.Print(suite.List())
		return
	}
	if len(o.Names) == 0 {
		o.Names = []string{"headline"}
	}
	o.Subjects = strings.FieldsFunc(*subjects, func(r rune) bool { return r == ',' })

	r := &report.Report{Started: time.Now(), Command: "spillway-bench " + arguments(o.Names)}
	rig.Main(func(s *rig.Scope) {
		if !(o.Scale > 0 && o.Scale <= 1000) || o.Runs < 0 || o.Profile < 0 {
			s.Fatalf("-scale must be above 0 and at most 1000, and -runs and -profile not negative")
		}
		if *peers != "" {
			rig.Check(s, os.Setenv("PATH", *peers+string(filepath.ListSeparator)+os.Getenv("PATH")))
		}
		for _, program := range []string{o.Binary, "mosquitto", "mongod"} {
			_, err := exec.LookPath(program)
			rig.Check(s, err)
		}
		rig.Check(s, os.MkdirAll(o.Out, 0o755))
		suite.Run(s, o, r)
	})
	fmt.Print(r.Markdown())
	fmt.Fprintf(os.Stderr, "\nSaved in %s, after %s.\n", o.Out, time.Since(r.Started).Round(time.Second))
	if r.Failed() {
		os.Exit(1)
	}
}

// arguments repeats the command line without the paths of this machine.
func arguments(names []string) string {
	var args []string
	flag.Visit(func(f *flag.Flag) {
		if f.Name != "spillway" && f.Name != "out" && f.Name != "peers" {
			args = append(args, "-"+f.Name, f.Value.String())
		}
	})
	return strings.Join(append(args, names...), " ")
}
