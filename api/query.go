package api

import (
	"errors"
	"fmt"
	"iter"
	"net/url"
	"strconv"
	"strings"

	"github.com/valyala/fasthttp"
)

// query is the undecoded query of a request, and like it valid until the handler
// returns. fasthttp's own decoder loses the difference between "+" and "%20".
type query string

func (r request) query() query {
	_, raw, _ := strings.Cut(view(r.RequestURI()), "?")
	return query(raw)
}

// all yields the undecoded values of key.
func (q query) all(key string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for pair := range strings.SplitSeq(string(q), "&") {
			if name, value, _ := strings.Cut(pair, "="); name == key && !yield(value) {
				return
			}
		}
	}
}

// first returns the first undecoded value of key.
func (q query) first(key string) (string, bool) {
	for value := range q.all(key) {
		return value, true
	}
	return "", false
}

// flag returns the value of key, which is true or false.
func (q query) flag(key string, otherwise bool) (bool, error) {
	value, given := q.first(key)
	if !given {
		return otherwise, nil
	}
	flag, err := strconv.ParseBool(value)
	if err != nil {
		return false, fmt.Errorf("%s must be true or false", key)
	}
	return flag, nil
}

// decodeFilter decodes a query value. A "+" that fills a level is the wildcard, as
// a person types it; any other is a space, as a form encodes it.
func decodeFilter(value string) (string, error) {
	filter, err := url.QueryUnescape(value)
	if err != nil {
		return "", errors.New("topic has a % without two hexadecimal digits; write a % as %25")
	}
	if !strings.Contains(value, "+") {
		return filter, nil
	}
	literal, _ := url.PathUnescape(value) // fails only where QueryUnescape does
	levels := strings.Split(filter, "/")
	for i, level := range strings.Split(literal, "/") {
		if level == "+" {
			levels[i] = level
		}
	}
	return strings.Join(levels, "/"), nil
}

// filter decodes a topic parameter that the user may read, or refuses the request.
func (r request) filter(value string) (string, bool) {
	filter, err := decodeFilter(value)
	if err != nil {
		r.fail(fasthttp.StatusBadRequest, err.Error())
		return "", false
	}
	return filter, r.permits(filter)
}
