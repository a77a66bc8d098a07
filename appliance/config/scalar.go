package config

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/spillway-edge/spillway/ingest/setting"
)

// setScalar stores text in v. The type of v decides how text is read, never the
// look of the text, so that the password 0123 stays 0123 and the port "80" is 80.
// The error says which values are accepted, and does not repeat text.
func setScalar(v reflect.Value, tag reflect.StructTag, text string) error {
	switch {
	case v.Kind() == reflect.String:
		return setText(v, tag, text)
	case v.Kind() == reflect.Bool:
		truth, err := parseBool(text)
		if err == nil {
			v.SetBool(truth)
		}
		return err
	default:
		return setNumber(v, tag, strings.TrimSpace(text))
	}
}

func setText(v reflect.Value, tag reflect.StructTag, text string) error {
	if tag.Get("oneof") == "" {
		v.SetString(text)
		return nil
	}
	choices := strings.Split(tag.Get("oneof"), ",")
	for _, choice := range choices {
		if strings.EqualFold(choice, strings.TrimSpace(text)) {
			v.SetString(choice)
			return nil
		}
	}
	return errors.New("must be " + oneOf(choices))
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, errors.New("must be true or false")
}

// numberKind is how one type of number is written.
type numberKind struct {
	name  string
	parse func(string) (float64, bool)
	limit float64
}

// exactLimit is the largest whole number that is safe from rounding in a float64.
const exactLimit = 1<<53 - 1

func kindOfNumber(t reflect.Type) numberKind {
	switch {
	case t == reflect.TypeFor[setting.Bytes]():
		return numberKind{"a size (a number of bytes, or as in 512KB, 64MB, 1GB)", parseSize, exactLimit}
	case t == reflect.TypeFor[setting.Millis]():
		return numberKind{"a whole number of milliseconds", parseWhole, float64(math.MaxInt64 / time.Millisecond)}
	case t == reflect.TypeFor[setting.Seconds]():
		return numberKind{"a whole number of seconds", parseWhole, float64(math.MaxInt64 / time.Second)}
	case reflect.Zero(t).CanFloat():
		return numberKind{"a number", parseDecimal, exactLimit}
	case reflect.Zero(t).CanUint():
		return numberKind{"a whole number", parseWhole, min(math.Exp2(float64(t.Bits()))-1, exactLimit)}
	case t.Kind() == reflect.Int: // the same files must be valid on 32-bit gateways
		return numberKind{"a whole number", parseWhole, math.MaxInt32}
	default:
		return numberKind{"a whole number", parseWhole, min(math.Exp2(float64(t.Bits()-1))-1, exactLimit)}
	}
}

func setNumber(v reflect.Value, tag reflect.StructTag, text string) error {
	kind := kindOfNumber(v.Type())
	lowest, highest := cmp.Or(tag.Get("min"), "0"), cmp.Or(tag.Get("max"), strconv.FormatFloat(kind.limit, 'f', -1, 64))
	low, _ := kind.parse(lowest)
	high, _ := kind.parse(highest)

	switch n, ok := kind.parse(text); {
	case (!ok || n < low) && tag.Get("max") == "":
		return fmt.Errorf("must be %s, at least %s", kind.name, lowest)
	case !ok || n < low || n > min(high, kind.limit):
		return fmt.Errorf("must be %s from %s to %s", kind.name, lowest, highest)
	case v.CanFloat():
		v.SetFloat(n)
	case v.CanUint():
		v.SetUint(uint64(n))
	default:
		v.SetInt(int64(n))
	}
	return nil
}

// parseWhole reads 42, 10_000 and 0xFF. A leading zero does not mean octal, and
// 1.000 is refused because it is one to some people and a thousand to others.
func parseWhole(text string) (float64, bool) {
	digits, base := strings.ReplaceAll(strings.ToLower(text), "_", ""), 10
	if hex, ok := strings.CutPrefix(digits, "0x"); ok {
		digits, base = hex, 16
	}
	n, err := strconv.ParseInt(digits, base, 64)
	return float64(n), err == nil || errors.Is(err, strconv.ErrRange)
}

func parseDecimal(text string) (float64, bool) {
	n, err := strconv.ParseFloat(text, 64)
	return n, err == nil && !math.IsNaN(n)
}

var sizeWithUnit = regexp.MustCompile(`^(\d+(?:\.\d\d?)?) *(?:b|([kmgt])(?:i?b)?)$`)

func parseSize(text string) (float64, bool) {
	match := sizeWithUnit.FindStringSubmatch(strings.ToLower(text))
	if match == nil {
		return parseWhole(text)
	}
	n, ok := parseDecimal(match[1])
	if unit := match[2]; unit != "" {
		n *= math.Pow(1024, float64(1+strings.Index("kmgt", unit)))
	}
	return n, ok
}
