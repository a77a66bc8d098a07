package api

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/spillway-edge/spillway/ingest/topic"
)

const jsonType = "application/json"

// request is what a handler gets.
type request struct {
	*fasthttp.RequestCtx
	user  *account // nil on a route for everyone
	param string
}

// reply answers with body as JSON.
func (r request) reply(status int, body any) { setJSON(&r.Response, status, body) }

// fail answers with an error.
func (r request) fail(status int, reason string) { setError(&r.Response, status, reason) }

func setError(response *fasthttp.Response, status int, reason string) {
	setJSON(response, status, map[string]string{"error": reason})
}

func setJSON(response *fasthttp.Response, status int, body any) {
	response.SetStatusCode(status)
	response.Header.SetContentType(jsonType)
	response.ResetBody()
	encoder := json.NewEncoder(response.BodyWriter())
	encoder.SetEscapeHTML(false) // a refusal quotes the filter exactly
	if err := encoder.Encode(body); err != nil {
		panic(err) // only a type that JSON cannot hold
	}
	line := response.Body()
	response.SetBody(line[:len(line)-1])
}

// permits reports whether filter is valid and the user may read it, and otherwise
// refuses the request.
func (r request) permits(filter string) bool {
	switch err := topic.ValidateFilter(filter); {
	case err != nil:
		r.fail(fasthttp.StatusBadRequest, "topic is not a valid filter: "+err.Error())
	case r.user.grants(filter):
		return true
	case r.user.anonymous():
		r.refuseSignIn(errNoCredentials)
	default:
		r.forbidTopic(filter)
	}
	return false
}

func (r request) forbidTopic(filter string) {
	r.reply(fasthttp.StatusForbidden, map[string]string{"msg": "Not authorized for topic: " + filter})
}

// refusalDelay slows a client that retries in a tight loop, so that it costs next to nothing.
const refusalDelay = 100 * time.Millisecond

func (r request) refuseSignIn(err error) {
	if errors.Is(err, errTooManyAttempts) {
		time.Sleep(refusalDelay)
		r.Response.Header.Set(fasthttp.HeaderRetryAfter, "1")
		r.fail(fasthttp.StatusTooManyRequests, err.Error())
		return
	}
	// A browser answers a Basic challenge with its own dialog, even to a script.
	challenge := `Basic realm="Spillway", charset="UTF-8"`
	if mode := r.header("Sec-Fetch-Mode"); mode != "" && mode != "navigate" || r.header("X-Requested-With") != "" {
		challenge = `Bearer realm="Spillway"`
	}
	r.Response.Header.Set(fasthttp.HeaderWWWAuthenticate, challenge)
	r.fail(fasthttp.StatusUnauthorized, err.Error())
}

// header is valid until the handler returns.
func (r request) header(name string) string { return view(r.Request.Header.Peek(name)) }

// refuseUnreadable answers a request that could not be read. It never quotes err,
// which may hold credentials.
func refuseUnreadable(ctx *fasthttp.RequestCtx, err error) {
	var (
		r        = request{RequestCtx: ctx}
		tooLarge *fasthttp.ErrSmallBuffer
		network  net.Error
	)
	switch {
	case errors.As(err, &tooLarge):
		r.fail(fasthttp.StatusRequestHeaderFieldsTooLarge, fmt.Sprintf("the URL and headers are over %d bytes", maxHeaderBytes))
	case errors.Is(err, fasthttp.ErrBodyTooLarge):
		r.fail(fasthttp.StatusRequestEntityTooLarge, fmt.Sprintf("the body is over %d bytes", maxBodyBytes))
	case errors.As(err, &network) && network.Timeout():
		r.fail(fasthttp.StatusRequestTimeout, fmt.Sprintf("the request took over %v to arrive", ioTimeout))
	default:
		r.fail(fasthttp.StatusBadRequest, "the request is not valid HTTP/1.1")
	}
}
