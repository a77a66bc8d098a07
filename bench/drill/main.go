// Command drill kills the daemon, cuts its power and fills its disk under load, and
// judges what MongoDB holds afterwards against a ledger. It needs root.
//
// Every message that the broker has confirmed to the publisher is owed. The broker
// keeps each one until the daemon acknowledges it, so one that is missing at the end
// was acknowledged and then lost.
package main

import (
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"regexp"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/spillway-edge/spillway/bench/rig"
)

func main() {
	log.SetFlags(0)
	var p plan
	binary := flag.String("binary", "bin/spillway", "the daemon")
	flag.Uint64Var(&p.seed, "seed", uint64(rand.Uint32()), "decides the readings, and the order and delay of the faults")
	flag.IntVar(&p.kills, "kills", 1000, "kill -9s for each profile")
	flag.IntVar(&p.powerCuts, "power-cuts", 200, "power cuts for each profile")
	flag.IntVar(&p.rate, "rate", 1000, "messages a second in each drill")
	flag.BoolVar(&p.direct, "direct", false, "leave out the link in front of the broker at QoS 2, to see Mosquitto republish")
	only := flag.String("only", "", "run only the drills whose name matches this regular expression")
	parallel := flag.Int("parallel", 2, "drills at a time")
	flag.Parse()
	wanted, err := regexp.Compile(*only)
	if err != nil {
		log.Fatal(err)
	}
	drills := slices.DeleteFunc(p.drills(), func(d drill) bool { return !wanted.MatchString(d.name()) })
	if len(drills) == 0 {
		log.Fatalf("no drill matches %q", *only)
	}
	if err := rig.PrivateMounts(); err != nil {
		log.Fatal(err)
	}

	log.Printf("seed %d", p.seed)
	began := time.Now()
	outcomes := make([]outcome, len(drills))
	rig.Main(func(s *rig.Scope) {
		var group errgroup.Group
		group.SetLimit(max(1, *parallel))
		for i, d := range drills {
			group.Go(func() error {
				s.Sub(func(s *rig.Scope) { outcomes[i] = d.run(named{s, d.name()}, *binary) })
				log.Printf("%s: %v", d.name(), outcomes[i].Report)
				return nil
			})
		}
		_ = group.Wait() // a drill that cannot go on ends the program
	})
	fmt.Printf("\n%s\nseed %d, %v\n", table(outcomes), p.seed, time.Since(began).Round(time.Second))
	if slices.ContainsFunc(outcomes, func(o outcome) bool { return !o.passed() }) {
		log.Fatal("FAILED")
	}
}

// named says which drill a failure belongs to.
type named struct {
	*rig.Scope
	name string
}

func (n named) Fatalf(format string, args ...any) {
	n.Scope.Fatalf("%s: %s", n.name, fmt.Sprintf(format, args...))
}
