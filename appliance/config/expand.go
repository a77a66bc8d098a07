package config

import (
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
)

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// expand replaces each ${NAME} and ${file:PATH} in text, and each $${ with ${.
// What it inserts is not expanded again.
func expand(text string) (string, error) {
	var out strings.Builder
	for {
		before, rest, found := strings.Cut(text, "${")
		out.WriteString(before)
		if !found {
			return out.String(), nil
		}
		if strings.HasSuffix(before, "$") {
			out.WriteByte('{')
			text = rest
			continue
		}
		reference, after, closed := strings.Cut(rest, "}")
		if !closed {
			return "", errors.New("has a ${ without its }; write $${ for the text ${")
		}
		value, err := lookUp(reference)
		if err != nil {
			return "", err
		}
		if out.Len()+len(value) > maxFileBytes {
			return "", errors.New("expands to more than 1MB")
		}
		out.WriteString(value)
		text = after
	}
}

func lookUp(reference string) (string, error) {
	if path, ok := strings.CutPrefix(reference, "file:"); ok {
		content, err := readFile(path)
		// Editors and echo end a file with a newline that is no part of the value.
		return strings.TrimRight(strings.TrimPrefix(string(content), "\ufeff"), "\r\n"), err
	}
	if !variableName.MatchString(reference) {
		return "", errors.New("has a ${...} that is neither ${NAME} nor ${file:PATH}; write $${ for the text ${")
	}
	value, ok := os.LookupEnv(reference)
	if !ok {
		return "", fmt.Errorf("the variable %s is not set; set it in the environment or in %s", reference, DefaultEnvFile)
	}
	return value, nil
}

// readFile is os.ReadFile up to maxFileBytes.
func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if len(content) > maxFileBytes {
		return nil, fmt.Errorf("%s is larger than the limit of 1MB", path)
	}
	return content, err
}
