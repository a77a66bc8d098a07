package document

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"math"
	"strconv"

	"github.com/tidwall/gjson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/spillway-edge/spillway/ingest"
)

// appendID appends the _id, and reports whether it had to fall back on the message's own.
func (e *Encoder) appendID(dst []byte, l *Layout, m *ingest.Message, searchable bool) (_ []byte, fellBack bool) {
	switch l.IDStrategy {
	case ContentHash, TopicTimestampHash:
		sum := e.hash(m, l.IDStrategy == TopicTimestampHash)
		dst = bsoncore.AppendInt32(bsoncore.AppendHeader(dst, bsoncore.TypeString, "_id"), 2*hashBytes+1)
		return append(hex.AppendEncode(dst, sum[:hashBytes]), 0), false
	case PayloadField:
		if searchable {
			if extended, ok := e.appendPayloadID(dst, l, m); ok {
				return extended, false
			}
		}
		fellBack = true
	}
	return bsoncore.AppendObjectIDElement(dst, "_id", m.ID), fellBack
}

// hashBytes of a SHA-256 make an _id. The rest would only grow the index.
const hashBytes = 16

// hash returns the SHA-256 of the topic, a NUL, receivedAt if asked for, and the payload.
func (e *Encoder) hash(m *ingest.Message, withTime bool) [sha256.Size]byte {
	e.scratch = append(append(e.scratch[:0], m.Topic...), 0)
	if withTime {
		e.scratch = binary.BigEndian.AppendUint64(e.scratch, uint64(m.ReceivedAt))
	}
	var sum [sha256.Size]byte
	h := sha256.New()
	h.Write(e.scratch)
	h.Write(m.Payload)
	h.Sum(sum[:0])
	return sum
}

func (e *Encoder) appendPayloadID(dst []byte, l *Layout, m *ingest.Message) ([]byte, bool) {
	found := l.IDField.find(m.Text())
	// An empty string is how a device says "no id". Taken as one, it would merge unrelated messages.
	if found.Type != gjson.Number && (found.Type != gjson.String || found.Str == "") {
		return dst, false
	}
	if !l.IDIncludesTopic {
		return e.appendIDValue(dst, "_id", found.Raw)
	}
	start, dst := bsoncore.AppendDocumentElementStart(dst, "_id")
	dst, ok := e.appendIDValue(bsoncore.AppendStringElement(dst, Topic, m.Topic), "id", found.Raw)
	return end(dst, start), ok
}

// appendIDValue appends a JSON string or number. MongoDB takes 7.0 and 7 for one
// _id, so they get the same bytes here.
func (e *Encoder) appendIDValue(dst []byte, key, value string) ([]byte, bool) {
	start := len(dst)
	e.scratch = append(e.scratch[:0], value...)
	dst, ok := e.converter.AppendElement(dst, key, e.scratch, MaxBytes)
	if ok && bsoncore.Type(dst[start]) == bsoncore.TypeDouble {
		if f := bsoncore.Element(dst[start:]).Value().Double(); f == math.Trunc(f) && math.Abs(f) < 1<<63 {
			e.scratch = strconv.AppendInt(e.scratch[:0], int64(f), 10)
			return e.converter.AppendElement(dst[:start], key, e.scratch, MaxBytes)
		}
	}
	return dst, ok
}
