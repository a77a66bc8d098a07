package cli

import (
	"errors"
	"io/fs"
	"os"
	"strings"

	"github.com/spillway-edge/spillway/appliance/config"
)

// environment puts the variables of an environment file into the process's own.
// A variable that the process was given with another value keeps that value.
type environment struct {
	// fromFile are the variables that follow the file when it changes: those that we
	// set, and those that systemd set from the same file.
	fromFile []string
}

// apply reads the file at path. It may be called again, for a reload.
func (e *environment) apply(path string) error {
	text, err := os.ReadFile(path)
	// Few but the service have the default file, or may read it.
	optional := path == config.DefaultEnvFile && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission))
	if optional {
		return nil
	}
	if err != nil {
		return &config.Error{Faults: []config.Fault{{Key: "--env-file", Reason: err.Error()}}}
	}

	for _, name := range e.fromFile {
		_ = os.Unsetenv(name) // it cannot fail on Unix
	}
	e.fromFile = nil
	for name, value := range parseEnvironment(string(text)) {
		if given, set := os.LookupEnv(name); (!set || given == value) && os.Setenv(name, value) == nil {
			e.fromFile = append(e.fromFile, name)
		}
	}
	return nil
}

// parseEnvironment reads text as systemd reads an EnvironmentFile: nothing is
// expanded, a # inside a value is text, and a line that assigns nothing is ignored.
func parseEnvironment(text string) map[string]string {
	variables := map[string]string{}
	text = strings.TrimPrefix(text, "\ufeff")
	for {
		text = strings.TrimLeft(text, " \t\r\n")
		stops := "=\r\n"
		if strings.HasPrefix(text, "#") || strings.HasPrefix(text, ";") {
			stops = "\r\n"
		}
		end := strings.IndexAny(text, stops)
		switch {
		case end < 0:
			return variables
		case text[end] != '=':
			text = text[end:]
		default:
			name := strings.TrimRight(text[:end], " \t")
			variables[name], text = cutValue(text[end+1:])
		}
	}
}

// cutValue reads the value that starts text: any quoted parts, then bare text up
// to the end of the line.
func cutValue(text string) (value, rest string) {
	var out []byte
	for {
		text = strings.TrimLeft(text, " \t")
		switch {
		case strings.HasPrefix(text, "'"):
			var quoted string
			quoted, text, _ = strings.Cut(text[1:], "'")
			out = append(out, quoted...)
		case strings.HasPrefix(text, `"`):
			out, text = appendDoubleQuoted(out, text[1:])
		default:
			out, text = appendBare(out, text)
			return string(out), text
		}
	}
}

func appendDoubleQuoted(out []byte, text string) (_ []byte, rest string) {
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			return out, text[i+1:]
		case c == '\\' && i+1 < len(text) && strings.IndexByte("\"\\`$\n", text[i+1]) >= 0:
			if i++; text[i] != '\n' {
				out = append(out, text[i])
			}
		default:
			out = append(out, c)
		}
	}
	return out, ""
}

func appendBare(out []byte, text string) (_ []byte, rest string) {
	keep := len(out) // leaves out the spaces that end the line
	i := 0
	for ; i < len(text) && text[i] != '\n' && text[i] != '\r'; i++ {
		escaped := text[i] == '\\' && i+1 < len(text)
		if escaped {
			i++
		}
		if text[i] != '\n' && text[i] != '\r' {
			out = append(out, text[i])
		}
		if escaped || text[i] != ' ' && text[i] != '\t' {
			keep = len(out)
		}
	}
	return out[:keep], text[i:]
}
