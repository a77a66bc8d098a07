package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/spillway-edge/spillway/bench/rig"
)

var (
	yamlBlock = regexp.MustCompile("(?ms)^ *```ya?ml\n(.*?)^ *```")
	variable  = regexp.MustCompile(`\$\{(\w+)\}`)
	fileValue = regexp.MustCompile(`\$\{file:[^}]*\}`)
	fileKey   = regexp.MustCompile(`(ca|cert|key)-file: *[^\s,}]+`)
)

// checkExample runs check on yaml, with stand-ins for the variables and files that it names.
func checkExample(t *testing.T, certs rig.Certs, yaml string) {
	t.Helper()
	dir := t.TempDir()
	for _, match := range variable.FindAllStringSubmatch(yaml, -1) {
		value := "example"
		if strings.HasSuffix(match[1], "URI") {
			value = "mongodb://example"
		}
		t.Setenv(match[1], value)
	}
	yaml = fileValue.ReplaceAllLiteralString(yaml, "${file:"+rig.WriteFile(t, dir, "secret", "example")+"}")
	yaml = fileKey.ReplaceAllStringFunc(yaml, func(match string) string {
		kind, _, _ := strings.Cut(match, "-")
		return kind + "-file: " + map[string]string{"ca": certs.CA, "cert": certs.ServerCert, "key": certs.ServerKey}[kind]
	})
	if _, stderr, status := spillway("", "check", "--config", rig.WriteFile(t, dir, "example.yaml", yaml)); status != 0 {
		t.Errorf("%s\n%s", stderr, yaml)
	}
}

func TestEveryConfigurationInTheDocsPassesCheck(t *testing.T) {
	certs, examples := rig.NewCerts(t), 0
	inDocs, _ := filepath.Glob("../../docs/*.md")
	atTop, _ := filepath.Glob("../../*.md")
	for _, page := range append(inDocs, atTop...) {
		text, err := os.ReadFile(page)
		rig.Check(t, err)
		for i, block := range yamlBlock.FindAllStringSubmatch(string(text), -1) {
			examples++
			t.Run(fmt.Sprint(filepath.Base(page), "#", i+1), func(t *testing.T) { checkExample(t, certs, block[1]) })
		}
	}
	if examples == 0 {
		t.Error("found no example")
	}
}

func TestShippedConfigurationPassesCheckWithItsExamplesOffAndOn(t *testing.T) {
	shipped, err := os.ReadFile("../../packaging/etc/spillway.yaml")
	rig.Check(t, err)
	checkExample(t, rig.Certs{}, string(shipped))
	uncommented := regexp.MustCompile(`(?m)^( *)#(\S)`).ReplaceAllString(string(shipped), "$1$2")
	checkExample(t, rig.Certs{}, uncommented)
}
