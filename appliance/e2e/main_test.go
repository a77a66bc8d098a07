package e2e

import (
	"testing"

	"github.com/spillway-edge/spillway/bench/rig"
)

var (
	// binary has the race detector if these tests do.
	binary string
	// sharedMongo holds a database for each test. No test may stop or reconfigure it.
	sharedMongo *rig.Mongo
)

func TestMain(m *testing.M) {
	rig.Main(func(s *rig.Scope) {
		// Without a build time the daemon could not tell that a clock is unset.
		binary = rig.Build(s, "-ldflags", "-s -w -X github.com/spillway-edge/spillway/appliance.BuildTime=1700000000")
		sharedMongo = rig.StartMongo(s)
		m.Run()
	})
}
