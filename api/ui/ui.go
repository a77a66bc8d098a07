// Package ui is the dashboard: static files, embedded in the binary.
//
// The files hold no data and no secret, so they are served without sign-in. The
// page reads all that it shows from the public API, as the signed-in user, and
// puts it into the document only as text.
package ui

import (
	"embed"
	"path"
	"strings"
)

// ContentSecurityPolicy goes with every asset. It allows no inline script or
// style, no other origin and no framing, and makes the browser refuse to parse
// any string as markup.
const ContentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; " +
	"connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " +
	"require-trusted-types-for 'script'; trusted-types 'none'"

//go:embed assets
var assets embed.FS

var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}

// Asset is one file of the dashboard.
type Asset struct {
	ContentType string
	Body        []byte
}

// Lookup returns the file for a URL path: the page for "/", and its parts below "/ui/".
func Lookup(urlPath string) (Asset, bool) {
	name, isPart := strings.CutPrefix(urlPath, "/ui/")
	switch {
	case urlPath == "/":
		name = "index.html"
	case !isPart || name == "index.html": // its relative links work only from "/"
		return Asset{}, false
	}
	body, err := assets.ReadFile("assets/" + name)
	return Asset{contentTypes[path.Ext(name)], body}, err == nil
}
