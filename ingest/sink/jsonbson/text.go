package jsonbson

import (
	"encoding/binary"
	"encoding/hex"
	"hash/maphash"
	"math/bits"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

var seed = maphash.MakeSeed()

// key appends room for a type and the key that starts at src[i], and notes its hash.
func (c *Converter) key(i int) int {
	// Most keys are short and have no escapes, and then two words hold all there is to know.
	if rest := c.src[i:]; len(rest) >= 16 {
		low, high := binary.LittleEndian.Uint64(rest), binary.LittleEndian.Uint64(rest[8:])
		size := bits.TrailingZeros64(special(low)) / 8
		if size < 8 {
			low, high = low&(1<<(8*size&63)-1), 0
		} else if size += bits.TrailingZeros64(special(high)) / 8; size < 16 {
			high &= 1<<(8*size&63) - 1
		}
		if size < 16 && rest[size] == '"' {
			dst := binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(append(c.dst, 0), low), high)
			c.dst, c.keys = dst[:len(dst)-15+size], append(c.keys, shortHash(low, high))
			return i + size + 1
		}
	}

	c.dst = append(c.dst, 0)
	start := len(c.dst)
	i = c.text(i, false)
	if key := c.dst[start:]; len(key) <= 16 {
		var words [16]byte
		copy(words[:], key)
		c.keys = append(c.keys, shortHash(binary.LittleEndian.Uint64(words[:]), binary.LittleEndian.Uint64(words[8:])))
	} else {
		c.keys = append(c.keys, maphash.Bytes(seed, key))
	}
	return i
}

// shortHash hashes a key of up to 15 bytes, padded with NULs.
func shortHash(low, high uint64) uint64 {
	over, product := bits.Mul64(high, 0x9e3779b97f4a7c15)
	return low ^ over ^ product
}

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
			dst = append(dst, 0)
			c.dst = dst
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
