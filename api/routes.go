package api

import (
	"slices"
	"strings"
	"unsafe"

	"github.com/valyala/fasthttp"

	"github.com/spillway-edge/spillway/api/ui"
)

// audience says who may use a route. The zero value is the strictest.
type audience byte

const (
	signedIn audience = iota
	// aclReaders are signed-in users, and anyone if the ACL opens topics to anyone.
	// The handler checks the topic.
	aclReaders
	// streamReaders are aclReaders who may also give a token in the query.
	streamReaders
	// everyone's credentials are not looked at.
	everyone
)

// route is one operation. openapi.json describes the same ones.
type route struct {
	method string
	// path may have one level in braces, which the handler gets as request.param.
	path     string
	audience audience
	role     string // that the user needs, if any
	handle   func(request)
	off      bool // switched off by the configuration
}

func (s *Server) routeTable() []route {
	const get = fasthttp.MethodGet
	return append([]route{
		{method: get, path: "/mqtt", audience: aclReaders, handle: s.getLast, off: !s.cfg.REST.Enabled},
		{method: get, path: "/mqtt-sse", audience: streamReaders, handle: s.getStream, off: !s.cfg.SSE.Enabled},
		{method: get, path: "/mqtt/me", audience: aclReaders, handle: getMe},
		{method: get, path: "/mqtt/stats", handle: s.getStats, off: !s.cfg.Stats.Enabled},
		{method: get, path: "/mqtt/status", handle: s.getStatus},
		{method: get, path: "/metrics", handle: s.getMetrics},
		{method: get, path: "/healthz", audience: everyone, handle: getHealth},
		{method: get, path: "/readyz", audience: everyone, handle: s.getReady},
		{method: get, path: "/openapi.json", audience: everyone, handle: s.getOpenAPI},
		{method: get, path: "/", audience: everyone, handle: getAsset},
		{method: get, path: "/ui/{file}", audience: everyone, handle: getAsset},
	}, s.letterRoutes()...)
}

// match reports whether path is the route's, and returns its parameter.
func (r *route) match(path string) (param string, ok bool) {
	before, rest, hasParam := strings.Cut(r.path, "{")
	if !hasParam {
		return "", path == r.path
	}
	_, after, _ := strings.Cut(rest, "}")
	param, starts := strings.CutPrefix(path, before)
	param, ends := strings.CutSuffix(param, after)
	return param, starts && ends && param != "" && !strings.Contains(param, "/")
}

var commonHeaders = []struct{ name, value []byte }{
	{[]byte(fasthttp.HeaderXContentTypeOptions), []byte("nosniff")},
	{[]byte(fasthttp.HeaderCacheControl), []byte("no-store")},
}

func (s *Server) handle(ctx *fasthttp.RequestCtx) {
	r := request{RequestCtx: ctx}
	defer func() {
		if cause := recover(); cause != nil {
			s.logPanic(cause)
			r.fail(fasthttp.StatusInternalServerError, "internal error; see the daemon's log")
		}
	}()
	for _, header := range commonHeaders {
		ctx.Response.Header.SetCanonical(header.name, header.value)
	}
	s.allowOrigin(r)

	method, path := view(ctx.Method()), view(ctx.Path())
	if ctx.IsHead() {
		method = fasthttp.MethodGet
	}
	var others []string // the methods that the path does have
	for i := range s.routes {
		route := &s.routes[i]
		param, ok := route.match(path)
		switch {
		case !ok || route.off:
		case route.method != method:
			others = append(others, route.method)
		default:
			if r.param = strings.Clone(param); s.admit(&r, route) {
				route.handle(r)
			}
			return
		}
	}
	if len(others) == 0 {
		r.fail(fasthttp.StatusNotFound, "no such path; /openapi.json lists them")
		return
	}
	allowed := strings.Join(others, ", ")
	ctx.Response.Header.Set(fasthttp.HeaderAllow, allowed)
	if ctx.IsOptions() {
		preflight(r, allowed)
	} else {
		r.fail(fasthttp.StatusMethodNotAllowed, "this path takes "+allowed)
	}
}

// admit sets r.user if the route is open to the request, and otherwise refuses it.
func (s *Server) admit(r *request, route *route) bool {
	if route.method != fasthttp.MethodGet && s.crossSite(*r) {
		r.fail(fasthttp.StatusForbidden, "a page of another origin may not change anything, unless cors-origins names it")
		return false
	}
	if route.audience == everyone {
		return true
	}
	var err error
	r.user, err = s.signIn.identify(*r, s.policy.Load().users, route.audience == streamReaders)
	switch {
	case err != nil:
		r.refuseSignIn(err)
	case r.user.anonymous() && (route.audience == signedIn || len(r.user.Filters) == 0):
		r.refuseSignIn(errNoCredentials)
	case route.role != "" && !slices.Contains(r.user.Roles, route.role):
		r.fail(fasthttp.StatusForbidden, "this needs the role "+route.role)
	default:
		return true
	}
	return false
}

func getAsset(r request) {
	asset, ok := ui.Lookup(view(r.Path()))
	if !ok {
		r.fail(fasthttp.StatusNotFound, "no such file")
		return
	}
	r.Response.Header.Set(fasthttp.HeaderContentSecurityPolicy, ui.ContentSecurityPolicy)
	r.SetContentType(asset.ContentType)
	r.Response.SetBodyRaw(asset.Body)
}

// view returns b as a string without copying it. What comes from a request is
// valid only until its handler returns.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }
