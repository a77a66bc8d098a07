package jsonbson_test

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"go.mongodb.org/mongo-driver/v2/bson"
	"pgregory.net/rapid"

	"github.com/spillway-edge/spillway/ingest/sink/jsonbson"
)

func TestMain(m *testing.M) {
	// The flags exist, and the command line overrides them.
	_, _ = flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "1000")
	m.Run()
}

func convert(text string) (bson.RawValue, bool) {
	var c jsonbson.Converter
	element, ok := c.AppendElement(nil, "v", []byte(text), 1<<24)
	if !ok {
		return bson.RawValue{}, false
	}
	return bson.RawElement(element).Value(), true
}

var converted = map[string]string{
	`21`:                           `{"$numberInt":"21"}`,
	`-2147483649`:                  `{"$numberLong":"-2147483649"}`,
	`9007199254740993`:             `{"$numberLong":"9007199254740993"}`,
	`-9223372036854775808`:         `{"$numberLong":"-9223372036854775808"}`,
	`9223372036854775808`:          `{"$numberDecimal":"9223372036854775808"}`,
	`18446744073709551615`:         `{"$numberDecimal":"18446744073709551615"}`,
	`-0`:                           `{"$numberDouble":"-0.0"}`,
	`21.0`:                         `{"$numberDouble":"21.0"}`,
	`0.10000000000000001`:          `{"$numberDouble":"0.1"}`,
	`0.10000000000000000555`:       `{"$numberDouble":"0.1"}`,
	`21.500000000000000000000`:     `{"$numberDouble":"21.5"}`,
	`0e999`:                        `{"$numberDouble":"0.0"}`,
	`5e-324`:                       `{"$numberDouble":"5E-324.0"}`,
	`9007199254740993.0`:           `{"$numberDecimal":"9007199254740993.0"}`,
	`1800000000.123456789`:         `{"$numberDecimal":"1800000000.123456789"}`,
	`"a\u0000\ud83d\ude00\/é"`:     `"a\u0000😀/é"`,
	`{"$date":1,"a.b":{"$gt":[]}}`: `{"$date": {"$numberInt":"1"},"a.b": {"$gt": []}}`,
	`{"b":true,"a":{"a":null}}`:    `{"b": true,"a": {"a": null}}`,
}

var refused = []string{
	``, ` `, `nan`, `NaN`, `Infinity`, `{"v":nan}`, `1e400`, `-1e400`, `1e-400`, `01`, `1.`, `.5`, `+1`, `-`, `1e`, `0x10`,
	strings.Repeat("7", 35), "0." + strings.Repeat("7", 35),
	`{"a":1,"a":2}`, `{"a":1,"\u0061":2}`, `{"a\u0000":1}`, `"\ud800"`, `"\ud800\u0041"`, `"\udc00\ud800"`, `"\x"`, `"\u12"`, "\"a\nb\"", `"open`,
	`{"a":1} x`, `{"a":1}{"a":1}`, "{}\x00", "\ufeff{}", `{"a":1,}`, `[1,]`, `[,1]`, `{"a"}`, `{a:1}`, `[1`, `tru`, `nullx`,
	nested("[", "]", jsonbson.MaxDepth+1), nested(`{"a":`, "}", jsonbson.MaxDepth+1), strings.Repeat("[", 1<<20),
	"{" + manyKeys(1000) + `"k500":0}`, `{"a":1,"padded out":2,"\u0061":3}`,
	`{"fifteen letters":1,"fifteen\u0020letters":2}`, `{"sixteen letters!":1,"sixteen\u0020letters!":2}`,
}

func nested(open, closing string, depth int) string {
	return strings.Repeat(open, depth) + "1" + strings.Repeat(closing, depth)
}

func manyKeys(n int) string {
	var b strings.Builder
	for i := range n {
		fmt.Fprintf(&b, `"k%d":0,`, i)
	}
	return b.String()
}

func TestConverted(t *testing.T) {
	for text, want := range converted {
		if got, ok := convert(text); !ok || got.String() != want {
			t.Errorf("%s gives %v (%t), want %s", text, got, ok, want)
		}
	}
	for _, text := range []string{" 1\n", `{"":1,"padded out to length":{"":2}}`, nested("[", "]", jsonbson.MaxDepth), "{" + manyKeys(10_000) + `"last":0}`, "[" + strings.Repeat("0,", 1001) + "0]"} {
		holdAgainstGo(t, text)
	}
}

func TestIndexesPastAMillion(t *testing.T) {
	got, _ := convert("[" + strings.Repeat("null,", 1_000_000) + "null]")
	if !strings.HasSuffix(string(got.Value), "\n999999\x00\n1000000\x00\x00") {
		t.Errorf("it ends in %q", got.Value[len(got.Value)-30:])
	}
}

func TestRefusedLeavesNothingBehind(t *testing.T) {
	var c jsonbson.Converter
	for _, text := range refused {
		if got, ok := c.AppendElement([]byte("before"), "v", []byte(text), 1<<24); ok || string(got) != "before" {
			t.Errorf("%.40q gives %.40q, %t", text, got, ok)
		}
	}
	if _, ok := c.AppendElement(nil, "v", []byte(`{"a":1}`), 1<<24); !ok {
		t.Error("refusals have left keys behind")
	}
}

func TestStopsAtTheSizeLimit(t *testing.T) {
	var c jsonbson.Converter
	got, ok := c.AppendElement(nil, "v", []byte("["+strings.Repeat("0,", 1<<20)+"0]"), 1000)
	if ok || cap(got) > 4000 {
		t.Errorf("converted is %t, with %d bytes", ok, cap(got))
	}
}

func TestDoesNotAllocate(t *testing.T) {
	var c jsonbson.Converter
	text, dst := []byte(`{"a":[1,2.5,0.30000000000000004,1e5,1800000000123456789],"b":{"c":"x\n\u00e9"}}`), make([]byte, 0, 1000)
	if n := testing.AllocsPerRun(10, func() { c.AppendElement(dst, "v", text, 1000) }); n > 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestAgreesWithGosParser(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := jsonText(3).Draw(t, "text")
		holdAgainstGo(t, text)
		at := rapid.IntRange(0, len(text)-1).Draw(t, "at")
		holdAgainstGo(t, text[:at]+rapid.SampledFrom([]string{"", ",", `"`, `\`, "0", "}", "e", " "}).Draw(t, "typo")+text[at+1:])
	})
}

func jsonText(depth int) *rapid.Generator[string] {
	quoted := rapid.Map(rapid.String(), func(s string) string {
		text, _ := json.Marshal(s)
		return string(text)
	})
	kinds := []*rapid.Generator[string]{
		quoted,
		rapid.StringMatching(`true|false|null|"(\\u(00[0-9a-f]{2}|d[89cd][0-9A-F]{2})|\\[nt"/\\]|[a-z]{1,9})*"`),
		rapid.StringMatching(`-?(0|[1-9][0-9]{0,36})(\.[0-9]{1,20})?([eE][+-]?[0-9]{1,3})?`),
		rapid.Map(rapid.Float64(), func(f float64) string { return fmt.Sprint(f) }),
		rapid.Map(rapid.Int64(), func(n int64) string { return fmt.Sprint(n) }),
	}
	if depth > 0 {
		list := func(open, closing string, item *rapid.Generator[string]) *rapid.Generator[string] {
			return rapid.Map(rapid.SliceOfN(item, 0, 5), func(items []string) string { return open + strings.Join(items, " ,\n") + closing })
		}
		inner := jsonText(depth - 1)
		member := rapid.Custom(func(t *rapid.T) string { return quoted.Draw(t, "key") + " :" + inner.Draw(t, "value") })
		kinds = append([]*rapid.Generator[string]{list("{", "}", member), list("[", "]", inner)}, kinds...)
	}
	return rapid.OneOf(kinds...)
}

func FuzzAgreesWithGosParser(f *testing.F) {
	for text := range converted {
		f.Add(text)
	}
	for _, text := range refused {
		f.Add(text[:min(len(text), 1000)])
	}
	f.Fuzz(func(t *testing.T, text string) { holdAgainstGo(t, text) })
}

// holdAgainstGo requires that what is converted says what Go's parser reads, and
// that JSON is refused only for one of the documented reasons.
func holdAgainstGo(t interface{ Fatalf(string, ...any) }, text string) {
	if !utf8.ValidString(text) {
		return
	}
	value, ok := convert(text)
	valid := json.Valid([]byte(text))
	switch {
	case ok && !valid:
		t.Fatalf("%q is no JSON, but was converted", text)
	case ok:
		if err := errors.Join(value.Validate(), compare(decoder(text), value)); err != nil || hasLoneSurrogate(text) {
			t.Fatalf("%q became %v: %v", text, value, err)
		}
	case valid && !hasLoneSurrogate(text) && !unfaithful(decoder(text), 0):
		t.Fatalf("%q was refused for no reason", text)
	}
}

func decoder(text string) *json.Decoder {
	d := json.NewDecoder(strings.NewReader(text))
	d.UseNumber()
	return d
}

func compare(d *json.Decoder, got bson.RawValue) error {
	token, _ := d.Token()
	same := false
	switch want := token.(type) {
	case nil:
		same = got.Type == bson.TypeNull
	case bool:
		same = got.Type == bson.TypeBoolean && got.Boolean() == want
	case string:
		same = got.Type == bson.TypeString && got.StringValue() == want
	case json.Number:
		same = sameNumber(string(want), got)
	case json.Delim:
		if got.Type != map[json.Delim]bson.Type{'{': bson.TypeEmbeddedDocument, '[': bson.TypeArray}[want] {
			break
		}
		elements, err := bson.Raw(got.Value).Elements()
		seen := map[json.Token]bool{}
		for i, element := range elements {
			key := json.Token(strconv.Itoa(i))
			if want == '{' {
				key, _ = d.Token()
			}
			if key != element.Key() || seen[key] {
				return fmt.Errorf("key %q stands for %q, or is repeated", element.Key(), key)
			}
			seen[key], err = true, errors.Join(err, compare(d, element.Value()))
		}
		if d.More() {
			return errors.New("items are missing")
		}
		_, _ = d.Token()
		return err
	}
	if !same {
		return fmt.Errorf("%v stands for %v", got, token)
	}
	return nil
}

func sameNumber(text string, got bson.RawValue) bool {
	if got.Type == bson.TypeDouble {
		f, err := strconv.ParseFloat(text, 64)
		return err == nil && math.Float64bits(f) == math.Float64bits(got.Double()) && (strings.ContainsAny(text, ".eE") || text == "-0")
	}
	stored := ""
	if decimal, ok := got.Decimal128OK(); ok {
		stored = decimal.String()
	} else if n, ok := got.AsInt64OK(); ok {
		stored = fmt.Sprint(n)
	}
	want, _ := new(big.Rat).SetString(text)
	have, ok := new(big.Rat).SetString(stored)
	return ok && have.Cmp(want) == 0
}

// unfaithful reports whether the next value has something that BSON may not be able to hold.
func unfaithful(d *json.Decoder, depth int) bool {
	switch token, _ := d.Token(); token := token.(type) {
	case json.Number:
		mantissa, _, _ := strings.Cut(strings.ToLower(string(token)), "e")
		digits := strings.Trim(strings.ReplaceAll(mantissa, ".", ""), "-0")
		f, err := token.Float64()
		return err != nil || f == 0 && digits != "" || len(digits) > 34 || len(token) > 1000
	case json.Delim:
		seen := map[string]bool{}
		for d.More() {
			if token == '{' {
				key, _ := d.Token()
				if seen[key.(string)] || strings.ContainsRune(key.(string), 0) {
					return true
				}
				seen[key.(string)] = true
			}
			if unfaithful(d, depth+1) {
				return true
			}
		}
		_, _ = d.Token()
		return depth >= jsonbson.MaxDepth
	}
	return false
}

// escapes matches every escape, and captures half of a surrogate pair that stands alone.
var escapes = regexp.MustCompile(`(?i)\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)|\\.`)

func hasLoneSurrogate(text string) bool {
	return escapes.ReplaceAllString(text, "$1") != escapes.ReplaceAllString(text, "")
}

func BenchmarkConvert(b *testing.B) {
	texts := map[string]string{
		"readings": "[" + strings.Repeat(`{"ts":1800000000123,"machine":"m007","temperature":21.53,"rpm":1480,"status":"ok"},`, 1200) + "0]",
		"samples":  "[" + strings.Repeat(`21.53,-3.125,1480,`, 5500) + "0]",
		"text":     `"` + strings.Repeat("lorem ipsum ", 8300) + `"`,
	}
	for name, text := range texts {
		b.Run(name, func(b *testing.B) {
			var c jsonbson.Converter
			var dst []byte
			src := []byte(text)
			b.SetBytes(int64(len(src)))
			for b.Loop() {
				dst, _ = c.AppendElement(dst[:0], "v", src, 1<<24)
			}
		})
	}
}
