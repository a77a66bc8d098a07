package ui

import (
	"regexp"
	"testing"
)

func TestLookupServesOnlyThePageAndItsParts(t *testing.T) {
	for path, want := range map[string]string{
		"/": "text/html; charset=utf-8", "/ui/main.js": "text/javascript; charset=utf-8",
		"/ui/": "", "/ui/index.html": "", "/main.js": "", "main.js": "", "/ui/../ui.go": "", "/ui/missing.js": "",
	} {
		if asset, found := Lookup(path); found != (want != "") || found && asset.ContentType != want {
			t.Errorf("%s: found is %v, with type %q", path, found, asset.ContentType)
		}
	}
}

func TestEveryFileIsUsedAndEveryLinkResolves(t *testing.T) {
	link := regexp.MustCompile(`(?:"ui/|from '\./)([\w.]+)`)
	reached := map[string]bool{}
	var visit func(path string)
	visit = func(path string) {
		asset, found := Lookup(path)
		if !found || asset.ContentType == "" {
			t.Errorf("%s is missing or has no content type", path)
		}
		for _, match := range link.FindAllSubmatch(asset.Body, -1) {
			if name := string(match[1]); !reached[name] {
				reached[name] = true
				visit("/ui/" + name)
			}
		}
	}
	visit("/")
	files, err := assets.ReadDir("assets")
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range files {
		if name := file.Name(); !reached[name] && name != "index.html" {
			t.Errorf("nothing uses %s", name)
		}
	}
}
