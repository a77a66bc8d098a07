package cli

import (
	"fmt"
	"runtime"

	"github.com/spillway-edge/spillway/appliance"
)

type versionCommand struct{}

func (*versionCommand) Run(g *globals) error {
	_, err := fmt.Fprintf(g.stdout, "spillway %s (%s, %s/%s)\n", appliance.Version, runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return err
}
