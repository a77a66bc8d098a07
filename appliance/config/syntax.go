package config

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// maxFileBytes bounds a configuration, and each file that it names in ${file:PATH}.
const maxFileBytes = 1 << 20

const (
	noBreakSpace = "\u00a0"
	pastedSpace  = "the line has a no-break space, as pasted from a web page; type a plain one"
)

// parseYAML returns the top node of text, which is empty if text holds only comments.
func parseYAML(text []byte) (*yaml.Node, *Error) {
	if len(text) > maxFileBytes {
		return nil, refuse(0, "is larger than 1MB, the limit for a configuration")
	}
	top := &yaml.Node{Kind: yaml.ScalarNode}
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return top, nil
		case err != nil:
			return nil, explainSyntax(text, err)
		case len(document.Content) == 0 || isNull(document.Content[0]):
		case !isNull(top):
			return nil, refuse(document.Line, "a second YAML document starts here; remove the --- line")
		default:
			top = document.Content[0]
		}
	}
}

// explainSyntax adds the likely cause to a syntax error. It never quotes the
// line, which may hold a secret.
func explainSyntax(text []byte, err error) *Error {
	var cause *yaml.LoadError
	if !errors.As(err, &cause) {
		return refuse(0, "not valid YAML: "+err.Error())
	}
	if cause.Stage == yaml.ReaderStage {
		line := 1 + bytes.Count(text[:min(cause.Mark.Index, len(text))], []byte("\n"))
		return refuse(line, "not valid YAML: "+cause.Message+"; save the file as plain text in UTF-8")
	}

	line, what := cause.Mark.Line, cause.Message
	hint := `check the indentation, put a space after each colon, and quote values that hold : # { [ or start with * & ! > | @ %`
	switch {
	case strings.HasPrefix(what, "unknown anchor"):
		what, hint = "a value starts with * but names no anchor above it", "put the value in quotes"
	case strings.Contains(what, "max depth"):
		hint = "no setting is nested so deeply"
	case strings.Contains(what, "escape"), strings.Contains(what, "hex"):
		hint = `use 'single quotes' around a value that holds a backslash`
	case strings.Contains(cause.ContextMsg, "quoted scalar"):
		line, hint = cause.ContextMark.Line, "close the quote that opens on this line"
	case strings.Contains(cause.ContextMsg, "flow"):
		line = cause.ContextMark.Line
		hint = `close the bracket that opens on this line, and inside brackets quote values such as "${NAME}" and "#"`
	case strings.Contains(cause.ContextMsg, "simple key"):
		line = cause.ContextMark.Line
	}
	switch source := lineOf(text, line); {
	case strings.HasPrefix(strings.TrimLeft(source, " -"), "\t"):
		hint = "indent with spaces, not tabs"
	case strings.HasPrefix(source, "```"):
		hint = "remove the ``` lines, which come from Markdown"
	case strings.Contains(source, noBreakSpace):
		hint = pastedSpace
	case strings.Contains(lineOf(text, line-1), noBreakSpace):
		line, hint = line-1, pastedSpace
	}
	return refuse(line, "not valid YAML: "+what+"; "+hint)
}

// lineOf returns a line of text, counted from 1.
func lineOf(text []byte, line int) string {
	for content := range bytes.Lines(text) {
		if line--; line == 0 {
			return string(content)
		}
	}
	return ""
}

// misread says why YAML takes a value for something other than what was meant, or "".
func misread(node *yaml.Node) string {
	bare := node.Kind == yaml.ScalarNode && node.Style == 0
	switch {
	case node.Style&yaml.TaggedStyle != 0 && !slices.Contains([]string{"!!str", "!!int", "!!bool", "!!map", "!!seq"}, node.ShortTag()):
		return "starts with !, which YAML reads as a tag; put the value in quotes"
	case bare && node.Anchor != "" && node.Value == "":
		return "starts with &, which YAML reads as an anchor; put the value in quotes"
	case bare && strings.TrimLeft(node.Value, "“„‘«") != node.Value:
		return `starts with a typographic quote, which YAML reads as text; use "straight" ones`
	case bare && strings.Trim(node.Value, noBreakSpace) != node.Value:
		return pastedSpace
	default:
		return ""
	}
}

// isNull reports whether node is ~, null or nothing, all of which mean the default.
func isNull(node *yaml.Node) bool {
	if node.Kind != yaml.ScalarNode || node.Style != 0 {
		return false
	}
	switch node.Value {
	case "", "~", "null", "Null", "NULL":
		return true
	}
	return false
}
