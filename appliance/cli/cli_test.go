package cli

import (
	"strings"
	"testing"

	"github.com/spillway-edge/spillway/appliance/config"
)

// spillway runs a command in this process.
func spillway(stdin string, args ...string) (stdout, stderr string, status int) {
	var out, errs strings.Builder
	status = Main(args, strings.NewReader(stdin), &out, &errs)
	return out.String(), errs.String(), status
}

func TestHelpAndUsage(t *testing.T) {
	for _, c := range []struct {
		args, stdout, stderr string
		status               int
	}{
		{"", "Commands:", "", 0},
		{"--help", config.DefaultEnvFile, "", 0},
		{"help check", "--connect", "", 0},
		{"user --help", "--role=ROLE", "", 0},
		{"--version", "spillway dev (go", "", 0},
		{"version --config absent.yaml", "spillway dev (go", "", 0},
		{"stauts", "", `did you mean "status"?`, 64},
		{"user hmi", "", "--role", 64},
		{"check --config absent.yaml", "", "absent.yaml: there is no such file", 78},
		{"check --env-file absent.env", "", "absent.env: no such file", 78},
		{"user hmi --role reader", "", "use --token", 1},
		{"user a:b --role reader --token", "", "userid: ", 1},
	} {
		stdout, stderr, status := spillway("", strings.Fields(c.args)...)
		if status != c.status || !strings.Contains(stdout, c.stdout) || !strings.Contains(stderr, c.stderr) || (stdout == "") == (stderr == "") {
			t.Errorf("spillway %s: exit status %d\nstdout: %s\nstderr: %s", c.args, status, stdout, stderr)
		}
	}
}

func TestEveryCommandAndFlagHasHelp(t *testing.T) {
	for _, command := range Model().Leaves(true) {
		if command.Help == "" {
			t.Errorf("%s has no help", command.FullPath())
		}
		for _, flag := range command.Flags {
			if flag.Help == "" {
				t.Errorf("%s --%s has no help", command.FullPath(), flag.Name)
			}
		}
	}
}

func TestUserEntryKeepsAwkwardNames(t *testing.T) {
	const name = `"Jö" #1, ${HOME}\`
	entry, stderr, _ := spillway("", "user", name, "--role", "no", "--role", "$${x}", "--token")
	cfg, err := config.Parse([]byte("state-dir: /\nusers:\n" + entry))
	if err != nil || len(cfg.API.Users) != 1 {
		t.Fatal(entry, stderr, err)
	}
	if user := cfg.API.Users[0]; user.UserID != name || strings.Join(user.Roles, " ") != "no $${x}" {
		t.Errorf("%sreads as %+v", entry, user)
	}
}
