package document

import (
	"bytes"
	"encoding/json"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// Path leads to a value in a JSON payload. The zero value leads nowhere.
type Path string

// NewPath compiles keys joined by dots. No other character means anything.
func NewPath(dotted string) Path {
	keys := strings.Split(dotted, ".")
	for i, key := range keys {
		keys[i] = gjson.Escape(key)
	}
	return Path(strings.Join(keys, "."))
}

func (p Path) find(payload string) gjson.Result { return gjson.Get(payload, string(p)) }

// time returns the RFC 3339 or epoch time at the path, in Unix milliseconds.
func (p Path) time(payload string) (int64, bool) {
	switch found := p.find(payload); found.Type {
	case gjson.Number:
		return epochMillis(found.Raw)
	case gjson.String:
		if t, err := parseRFC3339(found.Str); err == nil {
			return t.UnixMilli(), true
		}
		return epochMillis(found.Str)
	default:
		return 0, false
	}
}

// parseRFC3339 also takes what the RFC allows and Go does not: lower case, and a
// space for the T, as Python and PostgreSQL print it.
func parseRFC3339(text string) (time.Time, error) {
	return time.Parse(time.RFC3339, strings.Replace(strings.ToUpper(text), " ", "T", 1))
}

// epochMillis tells seconds, ms, µs and ns apart by size, which is right for any
// time from 1973 to 5138.
func epochMillis(number string) (int64, bool) {
	f, err := strconv.ParseFloat(number, 64)
	if err != nil || !(f >= 0 && f < 1<<63) {
		return 0, false
	}
	if f < 1e11 {
		return int64(math.Round(f*1e6)) / 1e3, true // by way of µs, lest .123 fall to .122
	}
	n, err := strconv.ParseInt(number, 10, 64) // a double has too few digits for ns
	if err != nil {
		n = int64(f)
	}
	for n >= 1e14 {
		n /= 1e3
	}
	return n, true
}

// isJSON guards every search, because half of the id in a truncated payload is
// another message's id.
func isJSON(payload []byte) bool {
	// gjson is several times faster, but it recurses without limit.
	const maxNesting = 10000
	if len(payload) > maxNesting && bytes.Count(payload, []byte("["))+bytes.Count(payload, []byte("{")) > maxNesting {
		return json.Valid(payload)
	}
	return gjson.ValidBytes(payload)
}
