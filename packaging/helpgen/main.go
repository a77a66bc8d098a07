// Helpgen prints the man page or a shell's completions, from the help of the
// spillway command itself.
//
//	helpgen man|bash|zsh|fish
package main

import (
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/alecthomas/kong"

	"github.com/spillway-edge/spillway/appliance/cli"
)

var generators = map[string]func(io.Writer, *kong.Node){"man": manPage, "bash": bash, "zsh": zsh, "fish": fish}

func main() {
	if len(os.Args) != 2 || generators[os.Args[1]] == nil {
		fmt.Fprintln(os.Stderr, "usage: helpgen man|bash|zsh|fish")
		os.Exit(2)
	}
	generators[os.Args[1]](os.Stdout, cli.Model().Node)
}

// withDescendants returns node and every command below it, parents first.
func withDescendants(node *kong.Node) []*kong.Node {
	nodes := []*kong.Node{node}
	for _, child := range node.Children {
		nodes = append(nodes, withDescendants(child)...)
	}
	return nodes
}

// flagsOf returns the flags of a command, those that it inherits included.
func flagsOf(node *kong.Node) []*kong.Flag { return slices.Concat(node.AllFlags(true)...) }
