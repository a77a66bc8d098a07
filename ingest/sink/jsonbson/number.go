package jsonbson

import (
	"bytes"
	"math"
	"strconv"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
)

const (
	// A double keeps any number of safeDigits, and prints with at most printedDigits.
	safeDigits, printedDigits = 15, 17
	// int64Digits always fit an int64.
	int64Digits = 18
	// decimalDigits fit a Decimal128.
	decimalDigits = 34
	// maxNumberBytes bounds the work for one number. A double written out in full is shorter.
	maxNumberBytes = 1100
	smallestNormal = 0x1p-1022
)

var powersOfTen = [safeDigits + 1]float64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15}

// number converts an integer to the smallest of int32, int64 and Decimal128 that
// holds it, and any other number to a double, or to a Decimal128 if a double
// would lose some of its digits.
func (c *Converter) number(start int) (bsoncore.Type, int) {
	src, first := c.src, start
	negative := src[start] == '-'
	if negative {
		first++
	}
	mantissa, i := digits(src, first, 0)
	whole, fraction := i-first, 0
	if whole == 0 || whole > 1 && src[first] == '0' {
		return 0, failed
	}
	if at(src, i, '.') {
		point := i + 1
		if mantissa, i = digits(src, point, mantissa); i == point {
			return 0, failed
		}
		fraction = i - point
	}
	exponent := i < len(src) && src[i]|0x20 == 'e'
	if exponent {
		if i++; at(src, i, '+') || at(src, i, '-') {
			i++
		}
		first = i
		if _, i = digits(src, i, 0); i == first {
			return 0, failed
		}
	}

	integer := fraction == 0 && !exponent
	switch {
	case integer && whole <= int64Digits && (mantissa != 0 || !negative): // only a double has -0
		if negative {
			mantissa = -mantissa
		}
		return c.integer(mantissa), i
	case !exponent && whole+fraction <= safeDigits:
		f := float64(mantissa) / powersOfTen[fraction] // both are exact, so this rounds once
		if negative {
			f = -f
		}
		c.dst = bsoncore.AppendDouble(c.dst, f)
		return bsoncore.TypeDouble, i
	}
	if kind, ok := c.longNumber(src[start:i], integer); ok {
		return kind, i
	}
	return 0, failed
}

func (c *Converter) integer(n int64) bsoncore.Type {
	if n == int64(int32(n)) {
		c.dst = bsoncore.AppendInt32(c.dst, int32(n))
		return bsoncore.TypeInt32
	}
	c.dst = bsoncore.AppendInt64(c.dst, n)
	return bsoncore.TypeInt64
}

// longNumber converts a well-formed number that has many digits or an exponent.
func (c *Converter) longNumber(text []byte, integer bool) (bsoncore.Type, bool) {
	if len(text) > maxNumberBytes {
		return 0, false
	}
	var scratch [2 * decimalDigits]byte
	written := significand(scratch[:0], text)
	if integer {
		if n, err := strconv.ParseInt(string(text), 10, 64); err == nil {
			return c.integer(n), true
		}
	} else {
		f, err := strconv.ParseFloat(string(text), 64)
		if err != nil || f == 0 && len(written) > 0 { // beyond a double's range
			return 0, false
		}
		if keepsDigits(f, written) {
			c.dst = bsoncore.AppendDouble(c.dst, f)
			return bsoncore.TypeDouble, true
		}
	}
	if len(written) > decimalDigits {
		return 0, false
	}
	decimal, err := bson.ParseDecimal128(string(text))
	if err != nil {
		return 0, false
	}
	high, low := decimal.GetBytes()
	c.dst = bsoncore.AppendDecimal128(c.dst, high, low)
	return bsoncore.TypeDecimal128, true
}

// keepsDigits reports whether f, the double nearest to a number, stands for that
// number's significant digits.
func keepsDigits(f float64, written []byte) bool {
	size := math.Abs(f)
	if size == 0 || size >= smallestNormal && (len(written) <= safeDigits || len(written) <= printedDigits && size < 1<<53) {
		return true
	}
	printsAsWritten := func(precision int) bool {
		var printed, scratch [2 * decimalDigits]byte
		return bytes.Equal(significand(scratch[:0], strconv.AppendFloat(printed[:0], f, 'e', precision, 64)), written)
	}
	return printsAsWritten(-1) || printsAsWritten(len(written)-1)
}

// significand appends a number's digits without leading and trailing zeros.
func significand(dst, number []byte) []byte {
	for _, b := range number {
		if b|0x20 == 'e' {
			break
		}
		if b > '0' || b == '0' && len(dst) > 0 { // the sign and the point sort before the digits
			dst = append(dst, b)
		}
	}
	return bytes.TrimRight(dst, "0")
}

// digits appends the decimal digits at src[i] to n, which may overflow.
func digits(src []byte, i int, n int64) (int64, int) {
	for ; uint(i) < uint(len(src)) && src[i]-'0' <= 9; i++ {
		n = n*10 + int64(src[i]-'0')
	}
	return n, i
}
