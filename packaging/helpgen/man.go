package main

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"github.com/spillway-edge/spillway/appliance/config"
)

var escapeRoff = strings.NewReplacer(`\`, `\e`, "-", `\-`, "\n\n", "\n.PP\n\\&", "\n", "\n\\&")

// roff keeps text from being read as requests.
func roff(text string) string { return `\&` + escapeRoff.Replace(text) }

func manPage(out io.Writer, app *kong.Node) {
	date := time.Now()
	if epoch, err := strconv.ParseInt(os.Getenv("SOURCE_DATE_EPOCH"), 10, 64); err == nil {
		date = time.Unix(epoch, 0)
	}
	fmt.Fprintf(out, ".TH SPILLWAY 1 %s Spillway\n", date.UTC().Format(time.DateOnly))
	fmt.Fprint(out, ".SH NAME\nspillway \\- store MQTT messages in MongoDB and serve them over REST and SSE\n")
	fmt.Fprint(out, ".SH SYNOPSIS\n.B spillway\n.I command\n.RI [ flags ]\n")
	fmt.Fprintf(out, ".SH DESCRIPTION\n%s\n.SH OPTIONS\nEvery command takes these.\n", roff(app.Help))
	manFlags(out, app)

	fmt.Fprint(out, ".SH COMMANDS\n")
	for _, command := range app.Leaves(true) {
		fmt.Fprintf(out, ".SS %s\n%s\n", roff("spillway "+strings.TrimSuffix(command.Summary(), " [flags]")), roff(command.Help))
		if command.Detail != "" {
			fmt.Fprintf(out, ".PP\n%s\n", roff(command.Detail))
		}
		for _, argument := range command.Positional {
			manItem(out, argument.Summary(), argument.Help)
		}
		manFlags(out, command)
	}

	fmt.Fprint(out, ".SH FILES\n")
	manItem(out, config.DefaultFile, "The configuration.")
	manItem(out, config.DefaultEnvFile, "Variables for it, such as passwords.")
	manItem(out, config.ServiceStateDir, "The service's state-dir. The backlog is in wal/.")
	manItem(out, "/usr/share/spillway/mosquitto.conf", "Broker settings for a queue that outlasts an outage.")
	manItem(out, "/usr/share/doc/spillway", "The manual.")
	fmt.Fprint(out, ".SH SEE ALSO\n.BR systemctl (1),\n.BR journalctl (1),\n.BR mosquitto.conf (5)\n")
}

func manFlags(out io.Writer, node *kong.Node) {
	for _, flag := range node.Flags {
		manItem(out, flag.String(), flag.Help)
	}
}

func manItem(out io.Writer, name, help string) {
	fmt.Fprintf(out, ".TP\n.B %s\n%s\n", roff(name), roff(help))
}
