package cli

import (
	"fmt"
	"io/fs"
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

// problemCode finds codes where they are written: in a Problem, or passed to a
// helper that makes one and may put "broker-" or "mongo-" in front.
var problemCode = regexp.MustCompile(`(?:Problem\{\s*Code: +|Code = |\b(?:problem|notice)\([^"\n]*)"([a-z0-9-]*[a-z0-9])"|add\("(config-[a-z0-9-]+)"`)

func TestTroubleshootingListsEveryProblemCode(t *testing.T) {
	page, err := os.ReadFile("../../docs/operating.md")
	rig.Check(t, err)
	found := 0
	for _, dir := range []string{"api", "appliance", "ingest"} {
		rig.Check(t, filepath.WalkDir("../../"+dir, func(path string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
				return err
			}
			source, err := os.ReadFile(path)
			for _, match := range problemCode.FindAllStringSubmatch(string(source), -1) {
				found++
				if code := match[1] + match[2]; !regexp.MustCompile("`(broker-|mongo-)?" + code + "`").Match(page) {
					t.Errorf("docs/operating.md lacks the problem %s of %s", code, path)
				}
			}
			return err
		}))
	}
	if found == 0 {
		t.Error("found no code")
	}
}
