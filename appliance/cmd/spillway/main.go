// Spillway stores MQTT messages in MongoDB and serves them live over REST and SSE.
package main

import (
	"os"

	"github.com/spillway-edge/spillway/appliance/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:], os.Stdin, os.Stdout, os.Stderr)) }
