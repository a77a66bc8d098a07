package jsonbson

import (
	"encoding/binary"
	"encoding/hex"
	"math/bits"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// text appends the string that starts at src[i], after its quote, and a NUL.
func (c *Converter) text(i int, allowNUL bool) int {
	src, dst := c.src, c.dst
	for {
		// Eight bytes at a time: copy them all, then take back those from the first special one on.
		for i+8 <= len(src) {
			word := binary.LittleEndian.Uint64(src[i:])
			dst = binary.LittleEndian.AppendUint64(dst, word)
			if found := special(word); found != 0 {
				plain := bits.TrailingZeros64(found) / 8
				dst, i = dst[:len(dst)-8+plain], i+plain
				break
			}
			i += 8
		}
		if i >= len(src) {
			return failed
		}
		switch b := src[i]; {
		case b == '"':
			c.dst = append(dst, 0)
			return i + 1
		case b == '\\':
			r, size := unescape(src[i:])
			if size == 0 || r == 0 && !allowNUL {
				return failed
			}
			dst, i = utf8.AppendRune(dst, r), i+size
		case b < ' ':
			return failed
		default:
			dst, i = append(dst, b), i+1
		}
	}
}

// special marks the first quote, backslash or control character among the eight
// bytes of word with that byte's top bit. Marks after the first mean nothing.
func special(word uint64) uint64 {
	const each = 0x0101010101010101
	quote, backslash := word^(each*'"'), word^(each*'\\')
	return ((quote - each) | (backslash - each) | (word - each*' ')) &^ word & (each * 0x80)
}

// unescape reads the escape that s starts with. Its size is 0 if it is malformed.
func unescape(s []byte) (r rune, size int) {
	if len(s) < 2 {
		return 0, 0
	}
	if i := strings.IndexByte(`"\/bfnrt`, s[1]); i >= 0 {
		return rune("\"\\/\b\f\n\r\t"[i]), 2
	}
	first, ok := codeUnit(s)
	if !ok {
		return 0, 0
	}
	if !utf16.IsSurrogate(first) {
		return first, 6
	}
	second, _ := codeUnit(s[6:])
	if r = utf16.DecodeRune(first, second); r == utf8.RuneError {
		return 0, 0
	}
	return r, 12
}

// codeUnit reads \uXXXX.
func codeUnit(s []byte) (rune, bool) {
	if len(s) < 6 || s[0] != '\\' || s[1] != 'u' {
		return 0, false
	}
	var unit [2]byte
	if _, err := hex.Decode(unit[:], s[2:6]); err != nil {
		return 0, false
	}
	return rune(binary.BigEndian.Uint16(unit[:])), true
}
