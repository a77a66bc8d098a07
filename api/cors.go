package api

import (
	"slices"
	"strings"

	"github.com/valyala/fasthttp"
)

// anyOrigin in cors-origins lets every page read, with credentials of its own.
const anyOrigin = "*"

func (s *Server) listsOrigin(origin string) bool {
	return slices.ContainsFunc(s.cfg.CORSOrigins, func(listed string) bool { return strings.EqualFold(listed, origin) })
}

// allowOrigin lets a page read the response if cors-origins says so.
func (s *Server) allowOrigin(r request) {
	if len(s.cfg.CORSOrigins) == 0 {
		return
	}
	header := &r.Response.Header
	header.Add(fasthttp.HeaderVary, fasthttp.HeaderOrigin)
	switch origin := r.header(fasthttp.HeaderOrigin); {
	case origin == "":
		return
	case s.listsOrigin(origin):
		header.Add(fasthttp.HeaderAccessControlAllowOrigin, origin)
		header.Add(fasthttp.HeaderAccessControlAllowCredentials, "true")
	case s.listsOrigin(anyOrigin):
		header.Add(fasthttp.HeaderAccessControlAllowOrigin, anyOrigin)
	default:
		return
	}
	header.Add(fasthttp.HeaderAccessControlExposeHeaders, staleHeader+", "+fasthttp.HeaderRetryAfter)
}

// preflight answers OPTIONS. It permits nothing unless allowOrigin has.
func preflight(r request, methods string) {
	header := &r.Response.Header
	header.Add(fasthttp.HeaderAccessControlAllowMethods, methods)
	header.Add(fasthttp.HeaderAccessControlAllowHeaders, "Authorization, Cache-Control, Content-Type, Last-Event-ID, X-Requested-With")
	header.Add(fasthttp.HeaderAccessControlMaxAge, "600")
	r.SetStatusCode(fasthttp.StatusNoContent)
}

// crossSite reports whether a page of another origin, and not a listed one, made
// the request. The browser may have added a password that it remembers.
func (s *Server) crossSite(r request) bool {
	origin := r.header(fasthttp.HeaderOrigin)
	if s.listsOrigin(origin) {
		return false
	}
	if site := r.header("Sec-Fetch-Site"); site != "" {
		return site != "same-origin" && site != "none"
	}
	// Browsers send that header only to HTTPS and localhost.
	_, host, _ := strings.Cut(origin, "://")
	return origin != "" && !strings.EqualFold(host, view(r.Host()))
}
