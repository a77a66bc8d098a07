package document

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tidwall/gjson"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/spillway-edge/spillway/ingest"
)

// LetterAt is the field by which dead letters are ordered.
const LetterAt = "_deadLetter.at"

// maxReasonBytes keeps a reason, which may quote the document, from crowding it out.
const maxReasonBytes = 1000

// Letter is a message that could not be stored, with all that storing it later needs.
type Letter struct {
	ID string
	// Database and Collection are where the message should have gone. Collection
	// is empty if no sink matched it.
	Database, Collection string
	Reason               string
	At                   time.Time
	// Size is that of the payload, or of the whole message if it was too large to read.
	Size    int64
	Message ingest.Message
	// PayloadOmitted says that a listing left out a large payload.
	PayloadOmitted bool
}

// NewLetter returns the dead letter of m. Its ID is the same on every attempt,
// and under a converging strategy on every gateway.
func (e *Encoder) NewLetter(m *ingest.Message, strategy, database, collection, reason string) Letter {
	identity := m.ID[:]
	if Converges(strategy) && m.Oversize == 0 {
		sum := e.hash(m, false)
		identity = sum[:]
	}
	id := sha256.Sum256(append([]byte(database+"."+collection+"\x00"), identity...))
	return Letter{
		ID: hex.EncodeToString(id[:hashBytes]), Database: database, Collection: collection,
		Reason: strings.ToValidUTF8(reason[:min(len(reason), maxReasonBytes)], ""),
		At:     time.Now(), Size: max(int64(len(m.Payload)), int64(m.Oversize)), Message: *m,
	}
}

// AppendBSON appends the letter's document. The payload is always raw, so that
// whatever was wrong with its content cannot be wrong again.
func (l *Letter) AppendBSON(dst []byte) []byte {
	m := &l.Message
	start, dst := bsoncore.AppendDocumentStart(dst)
	dst = bsoncore.AppendStringElement(dst, "_id", l.ID)
	dst = bsoncore.AppendStringElement(dst, Topic, m.Topic)
	dst = appendReceipt(appendRawPayload(dst, m, utf8.Valid(m.Payload)), m)

	note := bsoncore.NewDocumentBuilder().
		AppendString("collection", l.Collection).
		AppendString("reason", l.Reason).
		AppendDateTime("at", l.At.UnixMilli()).
		AppendObjectID("id", m.ID).
		AppendInt64("size", l.Size)
	if m.Oversize > 0 {
		note.AppendBoolean("oversize", true)
	}
	if len(m.FirstFor) > 0 {
		filters := bsoncore.NewArrayBuilder()
		for _, filter := range m.FirstFor {
			filters.AppendString(filter)
		}
		note.AppendArray("firstFor", filters.Build())
	}
	return end(bsoncore.AppendDocumentElement(dst, "_deadLetter", note.Build()), start)
}

// AppendLine appends the letter as a line that `spillway wal import` reads.
func (l *Letter) AppendLine(dst []byte) []byte {
	dst = l.Message.AppendLineFields(append(dst, '{'))
	dst = l.AppendNoteFields(append(dst, `,"_deadLetter":{`...))
	return append(dst, "}}\n"...)
}

// AppendNoteFields appends, as JSON without braces, where, why and when the message was refused.
func (l *Letter) AppendNoteFields(dst []byte) []byte {
	dst = gjson.AppendJSONString(append(dst, `"database":`...), l.Database)
	dst = gjson.AppendJSONString(append(dst, `,"collection":`...), l.Collection)
	dst = gjson.AppendJSONString(append(dst, `,"reason":`...), l.Reason)
	return append(l.At.UTC().AppendFormat(append(dst, `,"at":"`...), "2006-01-02T15:04:05.000Z"), '"')
}

// ParseLetter reads what AppendBSON wrote to a collection of database.
func ParseLetter(database string, doc []byte) (Letter, error) {
	var d struct {
		ID         string        `bson:"_id"`
		Topic      string        `bson:"topic"`
		Payload    bson.RawValue `bson:"payload"`
		ReceivedAt time.Time     `bson:"receivedAt"`
		Nanos      int64         `bson:"receivedAtNanos"`
		QoS        byte          `bson:"qos"`
		Retain     bool          `bson:"retain"`
		ClockUnset bool          `bson:"clockUnset"`
		MQTT5      *struct {
			UserProperties         []ingest.UserProperty `bson:"userProperties"`
			ContentType            string                `bson:"contentType"`
			CorrelationData        []byte                `bson:"correlationData"`
			ResponseTopic          string                `bson:"responseTopic"`
			PayloadFormatIndicator *byte                 `bson:"payloadFormatIndicator"`
			MessageExpiryInterval  *uint32               `bson:"messageExpiryInterval"`
		} `bson:"mqtt5"`
		Note struct {
			Collection string        `bson:"collection"`
			Reason     string        `bson:"reason"`
			At         time.Time     `bson:"at"`
			ID         bson.ObjectID `bson:"id"`
			Size       int64         `bson:"size"`
			Oversize   bool          `bson:"oversize"`
			FirstFor   []string      `bson:"firstFor"`
		} `bson:"_deadLetter"`
	}
	if err := bson.Unmarshal(doc, &d); err != nil {
		return Letter{}, fmt.Errorf("the dead letter is malformed: %w", err)
	}
	l := Letter{
		ID: d.ID, Database: database, Collection: d.Note.Collection, Reason: d.Note.Reason, At: d.Note.At, Size: d.Note.Size,
		PayloadOmitted: d.Payload.IsZero(),
		Message: ingest.Message{
			ID: ingest.ID(d.Note.ID), Topic: d.Topic, ReceivedAt: d.ReceivedAt.UnixNano() + d.Nanos, QoS: d.QoS, Retain: d.Retain,
			ClockUnset: d.ClockUnset, MQTT5: (*ingest.Properties)(d.MQTT5), FirstFor: d.Note.FirstFor,
		},
	}
	if d.Note.Oversize {
		l.Message.Oversize = uint32(d.Note.Size)
	}
	if !l.PayloadOmitted {
		if err := d.Payload.Unmarshal(&l.Message.Payload); err != nil {
			return Letter{}, fmt.Errorf("the dead letter's payload is neither a string nor binary: %w", err)
		}
	}
	return l, nil
}
