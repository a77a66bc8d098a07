// Package jsonbson converts a device's JSON to BSON in one pass, without
// allocating.
//
// It converts faithfully or not at all. Keys keep their order and spelling, so
// "$date" is a plain key. Whatever BSON would alter is refused: repeated keys, NUL
// in a key, half a surrogate pair, a number that no BSON type holds.
//
// The driver's Extended JSON reader is no substitute: it interprets "$date",
// rounds large integers and ignores trailing junk.
package jsonbson

import (
	"encoding/binary"
	"slices"
	"strconv"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
)

// MaxDepth is how deep arrays and objects may nest: MongoDB's documented limit.
const MaxDepth = 100

// failed takes the place of a position in the text once it has been refused.
const failed = -1

// Converter holds the memory that conversions reuse. The zero value is ready. It
// serves one goroutine.
type Converter struct {
	src, dst []byte
	limit    int
	// keys has a hash of each key of the objects that are open. Two keys with one
	// hash count as repeated, which at worst refuses a text that could be converted.
	keys []uint64
}

// AppendElement appends text, which must be valid UTF-8, as a BSON element named
// key. It returns dst unextended, and false, if text is not JSON, cannot be
// converted faithfully, or would take more than maxBytes.
func (c *Converter) AppendElement(dst []byte, key string, text []byte, maxBytes int) ([]byte, bool) {
	start := len(dst)
	c.src, c.dst, c.limit, c.keys = text, bsoncore.AppendHeader(dst, 0, key), start+maxBytes, c.keys[:0]
	end := c.value(skipSpace(text, 0), start, 0)
	dst, c.src, c.dst = c.dst, nil, nil
	if end == failed || skipSpace(text, end) < len(text) || len(dst) > c.limit {
		return dst[:start], false
	}
	return dst, true
}

// value converts the value at src[i], puts its type in dst[typeAt] and returns
// the position after it. The functions that it calls return the same.
func (c *Converter) value(i, typeAt, depth int) int {
	if i >= len(c.src) {
		return failed
	}
	var kind bsoncore.Type
	switch c.src[i] {
	case '"':
		kind = bsoncore.TypeString
		lengthAt := c.reserveLength()
		i = c.text(i+1, true)
		binary.LittleEndian.PutUint32(c.dst[lengthAt:], uint32(len(c.dst)-lengthAt-4))
	case '{':
		kind, i = bsoncore.TypeEmbeddedDocument, c.object(i+1, depth+1)
	case '[':
		kind, i = bsoncore.TypeArray, c.array(i+1, depth+1)
	case 't':
		kind, i, c.dst = bsoncore.TypeBoolean, c.word(i, "true"), append(c.dst, 1)
	case 'f':
		kind, i, c.dst = bsoncore.TypeBoolean, c.word(i, "false"), append(c.dst, 0)
	case 'n':
		kind, i = bsoncore.TypeNull, c.word(i, "null")
	default:
		kind, i = c.number(i)
	}
	c.dst[typeAt] = byte(kind)
	return i
}

func (c *Converter) object(i, depth int) int {
	src, lengthAt, outerKeys := c.src, c.reserveLength(), len(c.keys)
	i = skipSpace(src, i)
	for more := !at(src, i, '}'); more; {
		if !at(src, i, '"') || depth > MaxDepth || len(c.dst) > c.limit {
			return failed
		}
		typeAt := len(c.dst)
		if i = c.key(i + 1); i == failed {
			return failed
		}
		if i = skipSpace(src, i); !at(src, i, ':') {
			return failed
		}
		if i = c.value(skipSpace(src, i+1), typeAt, depth); i == failed {
			return failed
		}
		i, more = nextItem(src, i)
	}
	if !at(src, i, '}') || depth > MaxDepth || repeats(c.keys[outerKeys:]) {
		return failed
	}
	c.keys = c.keys[:outerKeys]
	c.endDocument(lengthAt)
	return i + 1
}

func (c *Converter) array(i, depth int) int {
	src, lengthAt := c.src, c.reserveLength()
	i = skipSpace(src, i)
	for index, more := 0, !at(src, i, ']'); more; index++ {
		if depth > MaxDepth || len(c.dst) > c.limit {
			return failed
		}
		typeAt := len(c.dst)
		c.dst = appendIndexHeader(c.dst, index)
		if i = c.value(i, typeAt, depth); i == failed {
			return failed
		}
		i, more = nextItem(src, i)
	}
	if !at(src, i, ']') || depth > MaxDepth {
		return failed
	}
	c.endDocument(lengthAt)
	return i + 1
}

// appendIndexHeader appends room for a type, and index as a key.
func appendIndexHeader(dst []byte, index int) []byte {
	if index >= 1e6 {
		return append(strconv.AppendInt(append(dst, 0), int64(index), 10), 0)
	}
	// It fits a word, which is several times faster than strconv.
	word, size := uint64(0), 2
	for n := uint32(index); n > 0 || size == 2; n /= 10 {
		word, size = word<<8|uint64('0'+n%10), size+1
	}
	return binary.LittleEndian.AppendUint64(dst, word<<8)[:len(dst)+size]
}

func (c *Converter) word(i int, word string) int {
	if end := i + len(word); end <= len(c.src) && string(c.src[i:end]) == word {
		return end
	}
	return failed
}

func (c *Converter) reserveLength() int {
	c.dst = append(c.dst, 0, 0, 0, 0)
	return len(c.dst) - 4
}

func (c *Converter) endDocument(lengthAt int) {
	c.dst = append(c.dst, 0)
	binary.LittleEndian.PutUint32(c.dst[lengthAt:], uint32(len(c.dst)-lengthAt))
}

// repeats reports whether a hash occurs twice. It may reorder them.
func repeats(hashes []uint64) bool {
	if len(hashes) > 32 {
		slices.Sort(hashes)
		return len(slices.Compact(hashes)) < len(hashes)
	}
	for i, hash := range hashes {
		if slices.Contains(hashes[:i], hash) {
			return true
		}
	}
	return false
}

// nextItem skips what follows an item, and reports whether that had a comma.
func nextItem(src []byte, i int) (int, bool) {
	if i = skipSpace(src, i); at(src, i, ',') {
		return skipSpace(src, i+1), true
	}
	return i, false
}

func at(src []byte, i int, b byte) bool { return uint(i) < uint(len(src)) && src[i] == b }

func skipSpace(src []byte, i int) int {
	const spaces uint64 = 1<<' ' | 1<<'\n' | 1<<'\t' | 1<<'\r'
	for uint(i) < uint(len(src)) && src[i] <= ' ' && spaces>>(src[i]&63)&1 != 0 {
		i++
	}
	return i
}
