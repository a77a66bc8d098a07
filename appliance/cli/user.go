package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"golang.org/x/term"

	"github.com/spillway-edge/spillway/api"
	"github.com/spillway-edge/spillway/appliance/config"
)

type userCommand struct {
	Name  string   `arg:"" help:"The userid."`
	Role  []string `required:"" placeholder:"ROLE" help:"A role, as named in mqtt-topic-authorizer.acl. May be repeated."`
	Token bool     `help:"Make a random bearer token, and ask for no password."`
}

func (*userCommand) Help() string {
	return `Asks for the password, or reads it as one line of standard input. No file is changed: paste the entry under "users:" in the configuration, then reload the service.`
}

func (c *userCommand) Run(g *globals) error {
	key, secret := "token", api.NewToken()
	if !c.Token {
		password, err := readPassword(g)
		if err != nil {
			return err
		}
		key = "password-hash"
		if secret, err = api.HashPassword(password); err != nil {
			return fmt.Errorf("%w; type one, send it on standard input, or use --token", err)
		}
	}

	roles := make([]string, len(c.Role))
	for i, role := range c.Role {
		roles[i] = yamlText(strings.TrimSpace(role))
	}
	entry := fmt.Sprintf("  - {userid: %s, %s: %s, roles: [%s]}\n", yamlText(c.Name), key, yamlText(secret), strings.Join(roles, ", "))
	// The reader knows what a valid entry is.
	_, err := config.Parse([]byte("state-dir: /\nusers:\n" + entry))
	if bad, ok := errors.AsType[*config.Error](err); ok {
		return fmt.Errorf("%s: %s", strings.TrimPrefix(bad.Faults[0].Key, "users[0]."), bad.Faults[0].Reason)
	}
	_, err = io.WriteString(g.stdout, entry)
	return err
}

// yamlText writes text so that the configuration reader gets it back unchanged.
func yamlText(text string) string { return strconv.Quote(strings.ReplaceAll(text, "${", "$${")) }

func readPassword(g *globals) (string, error) {
	terminal, ok := g.stdin.(*os.File)
	if !ok || !term.IsTerminal(int(terminal.Fd())) {
		lines := bufio.NewScanner(g.stdin)
		lines.Scan()
		return lines.Text(), lines.Err()
	}
	var typed [2]string
	for i, prompt := range []string{"Password: ", "Once more: "} {
		fmt.Fprint(g.stderr, prompt)
		password, err := term.ReadPassword(int(terminal.Fd()))
		fmt.Fprintln(g.stderr)
		if err != nil {
			return "", err
		}
		typed[i] = string(password)
	}
	if typed[0] != typed[1] {
		return "", errors.New("the two passwords differ")
	}
	return typed[0], nil
}
