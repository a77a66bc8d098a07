package mongodb

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/description"
)

const (
	// slowestUplink, in bytes a second, gives a command its time limit. A dead link
	// is for the pings to notice; the limit is for a server that sits on a command.
	slowestUplink = 2 << 10
)

// Command runs a command without a write concern, and decodes the reply into result unless that is nil.
func (l *Link) Command(ctx context.Context, database string, command bson.D, result any) error {
	return l.command(ctx, database, command, false, result)
}

// Change is Command for one that changes something: it adds the write concern.
func (l *Link) Change(ctx context.Context, database string, command bson.D, result any) error {
	return l.command(ctx, database, command, true, result)
}

func (l *Link) command(ctx context.Context, database string, command bson.D, change bool, result any) error {
	body, err := bson.Marshal(command)
	if err != nil {
		return err
	}
	return l.execute(ctx, l.timeLimit(len(body)), driver.Operation{
		Database: database,
		CommandFn: func(dst []byte, server description.SelectedServer) ([]byte, error) {
			if dst = append(dst, body[4:len(body)-1]...); change {
				dst = l.appendWriteConcern(dst, server)
			}
			return dst, nil
		},
		OmitMaxTimeMS: change, // an index must get built, however long that takes
		ProcessResponseFn: func(_ context.Context, reply bsoncore.Document, info driver.ResponseInfo) error {
			if result == nil || info.Error != nil {
				return nil
			}
			return bson.Unmarshal(reply, result)
		},
	})
}

// Query runs a command that answers with a cursor, and returns its first batch.
func (l *Link) Query(ctx context.Context, database string, command bson.D) ([]bson.Raw, error) {
	var reply struct {
		Cursor struct {
			FirstBatch []bson.Raw `bson:"firstBatch"`
		} `bson:"cursor"`
	}
	err := l.Command(ctx, database, command, &reply)
	return reply.Cursor.FirstBatch, err
}

// Find returns up to limit documents, and at most 16 MB. More are further fields of the command.
func (l *Link) Find(ctx context.Context, ns Namespace, filter bson.D, limit int, more ...bson.E) ([]bson.Raw, error) {
	return l.Query(ctx, ns.Database, append(bson.D{
		{Key: "find", Value: ns.Collection}, {Key: "filter", Value: filter},
		{Key: "limit", Value: limit}, {Key: "batchSize", Value: limit + 1}, // a time series refuses singleBatch
	}, more...))
}

// ReadConfirmed is the field that limits a find to what the write concern would
// have confirmed: with a majority, to what no election can take back.
func (l *Link) ReadConfirmed() bson.E {
	level := "majority"
	if l.parsed.WNumberSet && l.parsed.WNumber == 1 {
		level = "local"
	}
	return bson.E{Key: "readConcern", Value: bson.D{{Key: "level", Value: level}}}
}

// CreateIndex creates an index unless it exists. More are further options of it.
func (l *Link) CreateIndex(ctx context.Context, ns Namespace, name string, key bson.D, more ...bson.E) error {
	index := append(bson.D{{Key: "name", Value: name}, {Key: "key", Value: key}}, more...)
	return l.Change(ctx, ns.Database, bson.D{{Key: "createIndexes", Value: ns.Collection}, {Key: "indexes", Value: bson.A{index}}}, nil)
}

func (l *Link) timeLimit(size int) time.Duration {
	return 6*l.Patience + time.Duration(size/slowestUplink)*time.Second
}

// appendWriteConcern asks for the journals of a majority, except where the
// connection string says otherwise.
func (l *Link) appendWriteConcern(dst []byte, server description.SelectedServer) []byte {
	start, dst := bsoncore.AppendDocumentElementStart(dst, "writeConcern")
	switch uri := l.parsed; {
	case uri.WNumberSet:
		dst = bsoncore.AppendInt32Element(dst, "w", int32(uri.WNumber))
	case uri.WString != "":
		dst = bsoncore.AppendStringElement(dst, "w", uri.WString)
	case server.Server.Kind == description.ServerKindStandalone:
		dst = bsoncore.AppendInt32Element(dst, "w", 1)
	default:
		dst = bsoncore.AppendStringElement(dst, "w", "majority")
	}
	dst = bsoncore.AppendBooleanElement(dst, "j", l.parsed.J || !l.parsed.JSet)
	timeout := (2 * l.Patience).Milliseconds()
	for _, value := range l.parsed.UnknownOptions[writeTimeoutOption] {
		if millis, err := strconv.ParseInt(value, 10, 32); err == nil && millis > 0 {
			timeout = millis
		}
	}
	dst, _ = bsoncore.AppendDocumentEnd(bsoncore.AppendInt64Element(dst, "wtimeout", timeout), start)
	return dst
}

// Delete deletes the document that matches filter, if there is one.
func (l *Link) Delete(ctx context.Context, ns Namespace, filter bson.D) error {
	return l.Change(ctx, ns.Database, bson.D{
		{Key: "delete", Value: ns.Collection}, {Key: "deletes", Value: []bson.D{{{Key: "q", Value: filter}, {Key: "limit", Value: 1}}}},
	}, nil)
}

// CheckWriteConcern finds a w that a single server can never meet. It sends nothing.
func (l *Link) CheckWriteConcern() error {
	needsReplicas := l.parsed.WNumber > 1 || l.parsed.WString != "" && l.parsed.WString != "majority"
	if needsReplicas && l.primary().Kind == description.ServerKindStandalone {
		return fmt.Errorf("%w: a server outside a replica set takes only w=1 and w=majority", ErrUnconfirmed)
	}
	return nil
}
