package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/alecthomas/kong"
)

// word is something that may follow a command.
type word struct{ text, help string }

func wordsAfter(node *kong.Node) []word {
	var words []word
	for _, child := range node.Children {
		words = append(words, word{child.Name, child.Help})
	}
	for _, flag := range flagsOf(node) {
		words = append(words, word{"--" + flag.Name, flag.Help})
	}
	return words
}

// findCommand writes the shell loop, for bash and zsh, that sets $command to the
// longest command among the words typed so far.
func findCommand(out io.Writer, app *kong.Node, typed string) {
	var paths []string
	for _, node := range withDescendants(app)[1:] {
		paths = append(paths, quote(node.FullPath()))
	}
	fmt.Fprintf(out, `	local command=spillway word
	for word in %s; do
		case "$command $word" in
		%s) command="$command $word" ;;
		esac
	done
`, typed, strings.Join(paths, " | "))
}

func bash(out io.Writer, app *kong.Node) {
	fmt.Fprint(out, "_spillway() {\n")
	findCommand(out, app, `"${COMP_WORDS[@]:1:COMP_CWORD-1}"`)
	fmt.Fprint(out, "\tlocal choices\n\tcase $command in\n")
	for _, node := range withDescendants(app) {
		var texts []string
		for _, w := range wordsAfter(node) {
			texts = append(texts, w.text)
		}
		fmt.Fprintf(out, "\t%s) choices=%s ;;\n", quote(node.FullPath()), quote(strings.Join(texts, " ")))
	}
	fmt.Fprint(out, `	esac
	# Flags are offered after a dash. With nothing to offer, bash completes file names.
	local skip='-*'
	[[ $2 == -* ]] && skip=
	[[ $3 == -c || $3 == --config || $3 == --env-file ]] && choices=
	mapfile -t COMPREPLY < <(compgen -W "$choices" -X "$skip" -- "$2")
}
complete -o default -F _spillway spillway
`)
}

func zsh(out io.Writer, app *kong.Node) {
	fmt.Fprint(out, "#compdef spillway\n")
	findCommand(out, app, `"${(@)words[2,CURRENT-1]}"`)
	fmt.Fprint(out, "\tlocal -a choices\n\tcase $command in\n")
	for _, node := range withDescendants(app) {
		fmt.Fprintf(out, "\t%s) choices=(\n", quote(node.FullPath()))
		for _, w := range wordsAfter(node) {
			fmt.Fprintf(out, "\t\t%s\n", quote(w.text+":"+w.help))
		}
		fmt.Fprint(out, "\t\t) ;;\n")
	}
	fmt.Fprint(out, `	esac
	[[ $PREFIX == -* ]] || choices=(${choices:#-*})
	[[ $words[CURRENT-1] == (-c|--config|--env-file) ]] && choices=()
	_describe spillway choices || _files
`)
}

func fish(out io.Writer, app *kong.Node) {
	for _, node := range withDescendants(app) {
		prefix := "complete -c spillway"
		for _, name := range strings.Fields(node.Path()) {
			prefix += " -n " + quote("__fish_seen_subcommand_from "+name)
		}
		for _, flag := range node.Flags {
			takesValue := ""
			if !flag.IsBool() {
				takesValue = " -r -F"
			}
			fmt.Fprintf(out, "%s -l %s%s -d %s\n", prefix, flag.Name, takesValue, quote(flag.Help))
		}
		unchosen := "not __fish_seen_subcommand_from"
		for _, child := range node.Children {
			unchosen += " " + child.Name
		}
		for _, child := range node.Children {
			fmt.Fprintf(out, "%s -n %s -f -a %s -d %s\n", prefix, quote(unchosen), child.Name, quote(child.Help))
		}
	}
}

// quote makes text one word for any of the three shells.
func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
