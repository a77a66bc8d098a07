package mongodb_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
	"go.uber.org/zap"

	"github.com/spillway-edge/spillway/bench/rig"
	"github.com/spillway-edge/spillway/ingest/health"
	"github.com/spillway-edge/spillway/ingest/sink/mongodb"
)

var server *rig.Mongo

func TestMain(m *testing.M) {
	rig.Main(func(s *rig.Scope) {
		server = rig.StartMongo(s, "--setParameter", "enableTestCommands=1")
		m.Run()
	})
}

// link is a running Link with a collection of its own.
type link struct {
	*mongodb.Link
	t          *testing.T
	mon        *health.Monitor
	ns         mongodb.Namespace
	collection *mongo.Collection
}

func start(t *testing.T, uri string, patience time.Duration) *link {
	l := &link{t: t, mon: health.NewMonitor(zap.NewNop()), ns: mongodb.Namespace{Database: strings.ReplaceAll(t.Name(), "/", "_"), Collection: "c"}}
	l.collection = server.Client.Database(l.ns.Database).Collection(l.ns.Collection)
	var err error
	l.Link, err = mongodb.NewLink(uri, l.mon)
	rig.Check(t, err)
	l.Patience = patience
	var wg sync.WaitGroup
	wg.Go(func() { l.Run(t.Context()) })
	t.Cleanup(func() {
		wg.Wait()
		rig.Check(t, l.collection.Database().Drop(context.Background()))
	})
	return l
}

func connect(t *testing.T, query string) *link {
	l := start(t, server.URI()+"/?"+query, 5*time.Second)
	rig.Eventually(t, "the link", l.Connected)
	return l
}

func (l *link) insert(docs ...bsoncore.Document) ([]mongodb.Outcome, error) {
	outcomes := make([]mongodb.Outcome, len(docs))
	return outcomes, l.Insert(l.t.Context(), l.ns, docs, outcomes)
}

func (l *link) count() int {
	n, err := l.collection.CountDocuments(l.t.Context(), bson.D{})
	rig.Check(l.t, err)
	return int(n)
}

func (l *link) awaitProblem(code string) {
	l.t.Helper()
	if !rig.Poll(rig.Patience, func() bool {
		return slices.ContainsFunc(l.mon.Problems(), func(p health.Problem) bool { return p.Code == code })
	}) {
		l.t.Fatalf("no %s among %v", code, l.mon.Problems())
	}
}

func doc(id int32) *bsoncore.DocumentBuilder {
	return bsoncore.NewDocumentBuilder().AppendInt32("_id", id)
}

func deep(id int32, levels int) bsoncore.Document {
	inner := bsoncore.NewDocumentBuilder().Build()
	for range levels {
		inner = bsoncore.NewDocumentBuilder().AppendDocument("a", inner).Build()
	}
	return doc(id).AppendDocument("a", inner).Build()
}

func TestOneBadDocumentCostsNoOther(t *testing.T) {
	t.Parallel()
	l := connect(t, "")
	rig.Check(t, l.collection.Database().CreateCollection(t.Context(), "c", options.CreateCollection().SetValidator(bson.M{"bad": bson.M{"$exists": false}})))
	rig.Check(t, l.CreateIndex(t.Context(), l.ns, "serial", bson.D{{Key: "serial", Value: 1}}, bson.E{Key: "unique", Value: true}, bson.E{Key: "sparse", Value: true}))
	nulInKey := doc(7).AppendInt32("a?b", 1).Build()
	nulInKey[slices.Index(nulInKey, '?')] = 0

	bad := map[string]bsoncore.Document{
		"the validator":     doc(1).AppendBoolean("bad", true).Build(),
		"another index":     doc(2).AppendInt32("serial", 1).Build(),
		"an array as _id":   bsoncore.NewDocumentBuilder().AppendArray("_id", bsoncore.NewArrayBuilder().Build()).Build(),
		"a $ in the _id":    bsoncore.NewDocumentBuilder().AppendDocument("_id", bsoncore.NewDocumentBuilder().AppendInt32("$a", 1).Build()).Build(),
		"190 levels":        deep(3, 190),
		"250 levels":        deep(4, 250),
		"a byte over 16 MB": doc(5).AppendString("a", strings.Repeat("a", 16<<20-21)).Build(),
		"17 MB":             doc(6).AppendString("a", strings.Repeat("a", 17<<20)).Build(),
		"NUL in a key":      nulInKey,
	}
	docs, names := []bsoncore.Document{doc(100).AppendInt32("serial", 1).Build()}, []string{""}
	for name, d := range bad {
		docs, names = append(docs, d, doc(int32(100+len(docs))).Build()), append(names, name, "")
	}
	for attempt := range 2 {
		outcomes, err := l.insert(docs...)
		rig.Check(t, err)
		for i, outcome := range outcomes {
			if good := names[i] == ""; good != (outcome.Refusal == "") || outcome.Existed && !good || good && attempt == 1 && !outcome.Existed {
				t.Errorf("attempt %d, document %d (%s): %+v", attempt, i, names[i], outcome)
			}
		}
	}
	if n := l.count(); n != len(bad)+1 {
		t.Errorf("%d documents are stored", n)
	}
}

func TestAFaultOfTheConfigurationIsNoRefusal(t *testing.T) {
	t.Parallel()
	l := connect(t, "")
	rig.Check(t, l.collection.Database().CreateView(t.Context(), "view", "c", bson.A{}))
	for _, ns := range []mongodb.Namespace{{Database: l.ns.Database, Collection: "view"}, {Database: strings.ToUpper(l.ns.Database), Collection: "c"}} {
		l.ns = ns
		if _, err := l.insert(doc(1).Build()); !mongodb.IsDenied(err) || l.Diagnose(err).Code != "mongo-collection" {
			t.Errorf("%s: %v", ns, err)
		}
	}
}

// Not parallel: a server has only one failCommand.
func TestAFailedWriteIsNamedAndRefusesNothing(t *testing.T) {
	l := connect(t, "appName=failing")
	_, err := l.insert(doc(1).Build())
	rig.Check(t, err)
	for code, failure := range map[string]bson.M{
		"mongo-write-concern": {"writeConcernError": bson.M{"code": 64, "errmsg": "waiting for replication timed out"}},
		"mongo-no-primary":    {"errorCode": 10107},
		"mongo-rights":        {"errorCode": 13},
		"mongo-error":         {"errorCode": 2},
		"mongo-unreachable":   {"closeConnection": true},
	} {
		rig.Eventually(t, "the link", func() bool { return l.Command(t.Context(), "admin", bson.D{{Key: "ping", Value: 1}}, nil) == nil })
		failure["failCommands"], failure["appName"] = bson.A{"insert"}, "failing"
		rig.Check(t, rig.Admin(server.Client, bson.D{{Key: "configureFailPoint", Value: "failCommand"}, {Key: "mode", Value: bson.M{"times": 1}}, {Key: "data", Value: failure}}))
		if outcomes, err := l.insert(doc(1).Build()); err == nil || l.Diagnose(err).Code != code || outcomes[0] != (mongodb.Outcome{}) {
			t.Errorf("%s: %+v, %v", code, outcomes[0], err)
		}
	}
}

func TestWriteConcern(t *testing.T) {
	t.Parallel()
	for i, c := range []struct{ query, want string }{
		{"", "1 true 10000"},
		{"w=majority&wtimeoutMS=700", "majority true 700"},
		{"w=1&journal=false", "1 false 10000"},
	} {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			l := connect(t, c.query)
			rig.Check(t, l.Command(t.Context(), l.ns.Database, bson.D{{Key: "profile", Value: 2}}, nil))
			var sent struct {
				Command struct {
					Concern bson.M `bson:"writeConcern"`
				}
			}
			rig.Eventually(t, "the profiler's entry", func() bool { // a busy server skips some
				_, err := l.insert(doc(1).Build())
				rig.Check(t, err)
				return l.collection.Database().Collection("system.profile").FindOne(t.Context(), bson.M{"op": "insert"}).Decode(&sent) == nil
			})
			if wc := sent.Command.Concern; fmt.Sprintf("%v %v %v", wc["w"], wc["j"], wc["wtimeout"]) != c.want {
				t.Errorf("%q sends %v", c.query, wc)
			}
		})
	}
}

func TestAWriteConcernThatCannotBeMetIsForeseen(t *testing.T) {
	t.Parallel()
	for query, possible := range map[string]bool{"": true, "w=1": true, "w=majority": true, "w=2": false, "w=majorty": false} {
		l := connect(t, query)
		_, refused := l.insert(doc(1).Build())
		if err := l.CheckWriteConcern(); (err == nil) != possible || (refused == nil) != possible {
			t.Errorf("%q: foresaw %v, and the server said %v", query, err, refused)
		}
	}
}

func TestOnlyOptionsWithoutEffectAreNamed(t *testing.T) {
	got := mongodb.IgnoredOptions("mongodb+srv://a.b.c/?tsl=true&tls=true&wTimeoutMS=5&srvMaxHosts=1&retryWrites=true&appName=x")
	if fmt.Sprint(got) != "[tsl]" {
		t.Error(got)
	}
}

func TestABlackHoleEndsTheWriteAndIsReported(t *testing.T) {
	t.Parallel()
	proxy := rig.StartProxy(t, server.Addr)
	l := start(t, "mongodb://"+proxy.Addr, time.Second)
	rig.Eventually(t, "the link", l.Connected)
	proxy.BlackHole()
	// By its size alone, this write would be given half an hour.
	big := doc(1).AppendString("a", strings.Repeat("a", 4<<20)).Build()
	if _, err := l.insert(big); !errors.Is(err, mongodb.ErrDown) {
		t.Fatalf("the write ends with %v", err)
	}
	l.awaitProblem("mongo-timeout")

	proxy.Heal()
	rig.Eventually(t, "a write", func() bool {
		_, err := l.insert(big)
		return err == nil && len(l.mon.Problems()) == 0
	})
}

func TestABigWriteGetsThroughASlowUplink(t *testing.T) {
	t.Parallel()
	const patience, size, bytesPerSecond = 500 * time.Millisecond, 500_000, 100_000 // ten times the patience
	l := start(t, "mongodb://"+slowUplink(t, bytesPerSecond), patience)
	rig.Eventually(t, "the write", func() bool {
		_, err := l.insert(doc(1).AppendString("a", strings.Repeat("a", size)).Build())
		return err == nil
	})
	if l.count() != 1 {
		t.Error("it is not stored")
	}
}

// slowUplink returns the address of a link to the server on which each connection sends so fast.
func slowUplink(t *testing.T, bytesPerSecond int64) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Check(t, err)
	var wg sync.WaitGroup
	t.Cleanup(func() {
		listener.Close()
		wg.Wait()
	})
	wg.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			upstream, err := net.Dial("tcp", server.Addr)
			if err != nil {
				t.Error(err)
				return
			}
			wg.Go(func() { _, _ = io.Copy(client, upstream) })
			wg.Go(func() {
				defer upstream.Close()
				defer client.Close()
				for err := error(nil); err == nil; time.Sleep(100 * time.Millisecond) {
					_, err = io.CopyN(upstream, client, bytesPerSecond/10)
				}
			})
		}
	})
	return listener.Addr().String()
}

func TestTheCauseOfAnOutageIsNamedWithoutThePassword(t *testing.T) {
	t.Parallel()
	// Go's resolver turns down a label this long without asking a DNS server.
	unresolvable := strings.Repeat("x", 64) + ".example.invalid"
	for name, c := range map[string]struct{ uri, code string }{
		"refused":     {"mongodb://u:hunter2@" + rig.Loopback(rig.Port(t)), "mongo-refused"},
		"dns":         {"mongodb://u:hunter2@" + unresolvable, "mongo-dns"},
		"srv":         {"mongodb+srv://u:hunter2@" + unresolvable + "/?srvMaxHosts=1", "mongo-dns"},
		"credentials": {"mongodb://u:hunter2@" + server.Addr, "mongo-credentials"},
		"plain port":  {"mongodb://u:hunter2@" + server.Addr + "/?tls=true", "mongo-tls"},
		"set":         {"mongodb://u:hunter2@" + server.Addr + "/?replicaSet=other", "mongo-replica-set"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := start(t, c.uri, 5*time.Second)
			l.awaitProblem(c.code)
			_, err := l.insert(doc(1).Build())
			if said := fmt.Sprint(l.mon.Problems(), err, l.Server()); strings.Contains(said, "hunter2") || !errors.Is(err, mongodb.ErrDown) {
				t.Error(said)
			}
		})
	}
}

func TestAWrongConnectionStringIsRefusedWithoutThePassword(t *testing.T) {
	t.Parallel()
	for _, uri := range []string{
		"", "http://u:hunter2@h", "mongodb://u:hunter2", "mongodb://u:hunter2@h/?w=0", "mongodb://u:hunter2@h/?w=-1", "mongodb://u:hunter2%zz@h",
		"mongodb://u:a/hunter2@h", "mongodb://u:a@hunter2@h", "mongodb://u:a@hunter2/b@h", "mongodb://u:a@hunter2?b@h", "mongodb://u:a@hunter2/?b@h",
		"mongodb://u:a@hunter2/?b=c@h", "mongodb://u:hunter2@h/?tlsCAFile=/absent", "mongodb+srv://u:hunter2@a.b.c:27017",
	} {
		if err := mongodb.ValidateURI(uri); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", uri, err)
		}
	}
}
