// Package cli is the spillway command. Its help tags are also the source of the man
// page and the shell completions.
//
// Results go to standard output, and everything else to standard error.
package cli

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/spillway-edge/spillway/appliance/config"
)

const description = `Spillway subscribes to an MQTT broker, stores the messages in MongoDB through a buffer, and serves them live over REST and SSE.`

type commands struct {
	globals

	Run     runCommand     `cmd:"" help:"Run the daemon."`
	Check   checkCommand   `cmd:"" help:"Validate the configuration, and with --connect try it."`
	Status  statusCommand  `cmd:"" help:"Show what the running daemon is doing."`
	User    userCommand    `cmd:"" help:"Print a users entry with a hashed password or a new token."`
	WAL     walCommand     `cmd:"" name:"wal" help:"Look into the backlog on disk, export it, or add to it."`
	Version versionCommand `cmd:"" help:"Print the version."`
}

// globals are what every command has.
type globals struct {
	Config  string `short:"c" placeholder:"FILE" default:"${config}" help:"The configuration file (${config})."`
	EnvFile string `placeholder:"FILE" default:"${env_file}" help:"Variables for the configuration, in systemd's EnvironmentFile format (${env_file})."`

	stdin          io.Reader
	stdout, stderr io.Writer
	env            environment
}

// exitStatus is an error that ends the program with that status, and no more words.
type exitStatus int

const (
	exitFailure    exitStatus = 1
	exitNotRunning exitStatus = 3  // as for an init script
	exitUsage      exitStatus = 64 // EX_USAGE
	exitConfig     exitStatus = 78 // EX_CONFIG; the unit does not restart after it
)

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// Main runs the command that args name, and returns its exit status.
func Main(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	all := commands{globals: globals{stdin: stdin, stdout: stdout, stderr: stderr}}
	helped := false
	parser := newParser(&all, kong.Writers(stdout, stderr), kong.Exit(func(int) { helped = true }))

	command, err := parser.Parse(spellOut(args))
	switch {
	case helped:
		return 0
	case err != nil:
		fmt.Fprintf(stderr, "spillway: %v\nRun spillway --help for the commands and their flags.\n", err)
		return int(exitUsage)
	}
	return int(all.report(command.Run(&all.globals)))
}

// Model describes the commands and their flags.
func Model() *kong.Application { return newParser(&commands{}).Model }

func newParser(all *commands, options ...kong.Option) *kong.Kong {
	return kong.Must(all, append(options,
		kong.Name("spillway"),
		kong.Description(description),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, WrapUpperBound: 100}),
		kong.Vars{"config": config.DefaultFile, "env_file": config.DefaultEnvFile},
	)...)
}

// spellOut turns what people try first into the commands that they mean.
func spellOut(args []string) []string {
	switch {
	case len(args) == 0:
		return []string{"--help"}
	case args[0] == "help":
		return append(args[1:len(args):len(args)], "--help")
	case args[0] == "--version":
		return []string{"version"}
	default:
		return args
	}
}

// report prints the error of a command, and returns the exit status for it.
func (g *globals) report(err error) exitStatus {
	var status exitStatus
	if err == nil || errors.As(err, &status) {
		return status
	}
	status, prefix := exitFailure, "spillway: "
	if _, bad := errors.AsType[*config.Error](err); bad {
		status, prefix = exitConfig, ""
	}
	if isJournal(g.stderr) {
		prefix = "<3>"
	}
	for line := range strings.Lines(err.Error()) {
		fmt.Fprintln(g.stderr, prefix+escapeControls(strings.TrimSuffix(line, "\n")))
	}
	return status
}

// load reads the configuration as the service would: with its variables and, if
// root asks, with its rights.
func (g *globals) load() (*config.Config, error) {
	if _, err := g.stateDir(); err != nil {
		return nil, err
	}
	return config.Load(g.Config)
}

// stateDir is load for a command that needs only state-dir. It works even if other
// keys are wrong.
func (g *globals) stateDir() (string, error) {
	if err := g.env.apply(g.EnvFile); err != nil {
		return "", err
	}
	dir, err := config.StateDir(g.Config)
	if err != nil {
		return "", err
	}
	return dir, becomeService(dir)
}
