package pipeline

import (
	"cmp"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
)

const (
	// floatDigits is how many decimal digits a float64 always holds exactly.
	floatDigits = 15
	floatScale  = 1e15
	// wholeDigits is how many a number does, with room for sums.
	wholeDigits = 24
)

var numberSyntax = regexp.MustCompile(`^[+-]?[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?$`)

// number is the value high + low, where high is the nearest float64 and low what
// rounding left over. So 64-bit counters and times in nanoseconds stay exact, and
// long sums do not drift.
type number struct {
	high, low float64
	whole     bool // it was made of integers alone
}

// readNumber reads a JSON number, or a JSON string that holds one, as many devices send.
func readNumber(value string) (number, bool) {
	switch first := value[0]; {
	case first == '-' || '0' <= first && first <= '9':
		return parseNumber(value)
	case first == '"' && numberSyntax.MatchString(value[1:len(value)-1]):
		return parseNumber(value[1 : len(value)-1])
	}
	return number{}, false
}

// parseNumber converts text of numberSyntax, and reports whether it is in range.
func parseNumber(text string) (number, bool) {
	digits := strings.TrimLeft(text, "+-")
	whole := len(digits) <= wholeDigits && !strings.ContainsAny(digits, ".eE")
	if !whole || len(digits) <= floatDigits {
		f, err := strconv.ParseFloat(text, 64)
		return number{high: f, whole: whole}, err == nil
	}
	// Each part is exact, and FMA gives the rounding error of the product.
	split := len(text) - floatDigits
	upper, _ := strconv.ParseFloat(text[:split], 64)
	lower, _ := strconv.ParseFloat(text[split:], 64)
	product := float64(upper * floatScale) // the conversion keeps the compiler from fusing it
	n := number{product, math.FMA(upper, floatScale, -product), true}
	return n.plus(number{high: math.Copysign(lower, upper), whole: true}), true
}

func (n number) compare(other number) int {
	return cmp.Or(cmp.Compare(n.high, other.high), cmp.Compare(n.low, other.low))
}

func (n number) plus(other number) number {
	high, lost := twoSum(n.high, other.high)
	high, low := twoSum(high, lost+n.low+other.low)
	return number{high, low, n.whole && other.whole}
}

// twoSum returns a+b rounded, and exactly what the rounding lost (Knuth).
func twoSum(a, b float64) (sum, lost float64) {
	sum = a + b
	bPart := sum - a
	return sum, (a - (sum - bPart)) + (b - bPart)
}

// json returns n as a JSON number, or false if a sum overflowed.
func (n number) json() ([]byte, bool) {
	size := math.Abs(n.high)
	switch {
	case math.IsNaN(size) || math.IsInf(size, 0):
		return nil, false
	case n.whole && size >= floatScale:
		high, _ := big.NewFloat(n.high).Int(nil)
		return high.Add(high, big.NewInt(int64(n.low))).Append(nil, 10), true
	case size != 0 && (size < 1e-6 || size >= 1e21):
		return strconv.AppendFloat(nil, n.high, 'e', -1, 64), true
	}
	return strconv.AppendFloat(nil, n.high, 'f', -1, 64), true
}
