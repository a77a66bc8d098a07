package sink

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.uber.org/zap"

	"github.com/spillway-edge/spillway/bench/rig"
	"github.com/spillway-edge/spillway/ingest"
	"github.com/spillway-edge/spillway/ingest/buffer"
	"github.com/spillway-edge/spillway/ingest/health"
	"github.com/spillway-edge/spillway/ingest/setting"
)

// server is a replica set of one, so it has TLS, users, and a majority to wait for.
var server *rig.ReplicaSet

func TestMain(m *testing.M) {
	rig.Main(func(s *rig.Scope) {
		server = rig.StartReplicaSet(s, 1)
		m.Run()
	})
}

// gateway is a writer on a real buffer. Change its Config, then start it.
type gateway struct {
	*Writer
	Config
	t      testing.TB
	db     *mongo.Database
	proxy  *rig.Proxy
	buffer *buffer.Buffer
	ids    ingest.IDSource
	stop   func()
}

var databases atomic.Int64

// newGateway has a database of its own, and one sink: sensors/# into events.
func newGateway(t testing.TB) *gateway {
	return gatewayOn(t, server.Client.Database(fmt.Sprint("test", databases.Add(1))))
}

func gatewayOn(t testing.TB, db *mongo.Database) *gateway {
	g := &gateway{t: t, db: db, proxy: rig.StartProxy(t, server.Members[0].Addr), stop: func() {}}
	g.Config = Config{Gateway: "gateway", Dir: t.TempDir(), MaxFileBytes: 1 << 30}
	g.SetDefaults()
	g.Client.ConnectionString = setting.Secret(server.DirectURI(g.proxy.Addr))
	g.Drain.RetryDelay, g.Drain.ShutdownTimeout, g.SingleWriter.LockDatabase = 20, 0, db.Name()
	g.addSink("sensors/#", "events")
	t.Cleanup(func() { g.stop() })
	return g
}

func (g *gateway) addSink(filter, collection string) *Sink {
	s := Sink{Topic: filter, Database: g.db.Name(), Collection: collection}
	s.SetDefaults()
	g.Sinks = append(g.Sinks, s)
	return &g.Sinks[len(g.Sinks)-1]
}

// open makes the buffer and the writer, so that a backlog can be put in before run.
func (g *gateway) open() *gateway {
	mon := health.NewMonitor(zap.NewNop())
	config := buffer.Config{Dir: g.Dir}
	config.SetDefaults()
	config.Log.SetDefaults()
	var err error
	g.buffer, err = buffer.Open(config, mon)
	rig.Check(g.t, err)
	own := g.Config
	own.Sinks = slices.Clone(own.Sinks)
	g.Writer, err = New(own, g.buffer, mon)
	rig.Check(g.t, err)
	return g
}

func (g *gateway) run() {
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	wg.Go(func() { g.Run(ctx) })
	g.stop = sync.OnceFunc(func() {
		cancel()
		wg.Wait()
		rig.Check(g.t, g.buffer.Close())
	})
}

func (g *gateway) start() {
	g.stop()
	g.open().run()
	g.await("the link", g.link.Connected)
}

func (g *gateway) message(topic, payload string) ingest.Message {
	now := time.Now()
	return ingest.Message{ID: g.ids.Next(now), ReceivedAt: now.UnixNano(), Topic: topic, Payload: []byte(payload), QoS: 1}
}

func (g *gateway) put(messages ...ingest.Message) {
	for len(messages) > 0 {
		taken, err := g.buffer.Put(g.t.Context(), ingest.Batch{Messages: messages})
		rig.Check(g.t, err)
		messages = messages[taken:]
	}
}

// receive puts payloads on sensors/a into the buffer, all at once.
func (g *gateway) receive(payloads ...string) {
	var messages []ingest.Message
	for _, payload := range payloads {
		messages = append(messages, g.message("sensors/a", payload))
	}
	g.put(messages...)
}

func (g *gateway) await(what string, done func() bool) {
	g.t.Helper()
	if !rig.Poll(rig.Patience, done) {
		g.t.Fatalf("waited in vain for %s; %+v, %+v", what, g.Status(), g.mon.Problems())
	}
}

func (g *gateway) awaitEmpty() {
	g.t.Helper()
	g.await("an empty buffer", func() bool { return g.buffer.Len() == 0 })
}

// problem returns the message of the problem with this code, or "".
func (g *gateway) problem(code string) string {
	for _, p := range g.mon.Problems() {
		if p.Code == code {
			return p.Message
		}
	}
	return ""
}

func (g *gateway) awaitProblem(code, text string) {
	g.t.Helper()
	g.await(code+" with "+text, func() bool { return strings.Contains(g.problem(code), text) })
}

func (g *gateway) find(collection string) []bson.Raw {
	g.t.Helper()
	cursor, err := g.db.Collection(collection).Find(g.t.Context(), bson.D{})
	rig.Check(g.t, err)
	var docs []bson.Raw
	rig.Check(g.t, cursor.All(g.t.Context(), &docs))
	return docs
}

// want waits for the buffer to empty, and requires these text payloads in a collection, in any order.
func (g *gateway) want(collection string, payloads ...string) {
	g.t.Helper()
	g.awaitEmpty()
	var got []string
	for _, doc := range g.find(collection) {
		text, _ := doc.Lookup("payload").StringValueOK()
		got = append(got, text)
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(payloads))) {
		g.t.Fatalf("%s has %d: %.1000s\nwant %d: %.1000s", collection, len(got), fmt.Sprint(got), len(payloads), fmt.Sprint(payloads))
	}
}

// command runs a command, in Extended JSON, on the gateway's database, for which $DB stands.
func (g *gateway) command(format string, args ...any) bson.Raw {
	g.t.Helper()
	var command bson.D
	rig.Check(g.t, bson.UnmarshalExtJSON([]byte(strings.ReplaceAll(fmt.Sprintf(format, args...), "$DB", g.db.Name())), false, &command))
	reply, err := g.db.RunCommand(g.t.Context(), command).Raw()
	rig.Check(g.t, err)
	return reply
}

// refuseBad makes a collection refuse every payload that contains "bad".
func (g *gateway) refuseBad(collection string) {
	g.command(`{"create": %q, "validator": {"payload": {"$not": {"$regex": "bad"}}}}`, collection)
}

// signInWith makes the gateway a user who may do only these actions, on events.
func (g *gateway) signInWith(actions string) {
	g.command(`{"createRole": "r", "roles": [], "privileges": [{"resource": {"db": "$DB", "collection": "events"}, "actions": [%s]}]}`, actions)
	g.command(`{"createUser": "u", "pwd": "hunter2", "roles": ["r"]}`)
	g.editURI("root:"+rig.ReplicaSetPassword, "u:hunter2")
	g.editURI("?", "?authSource="+g.db.Name()+"&")
}

func (g *gateway) editURI(old, replacement string) {
	g.Client.ConnectionString = setting.Secret(strings.Replace(string(g.Client.ConnectionString), old, replacement, 1))
}

// leaveUnconfirmed makes the insert of what send puts in the buffer happen, yet fail.
func (g *gateway) leaveUnconfirmed(send func()) {
	g.t.Helper()
	g.failCommand(`"failCommands": ["insert"], "writeConcernError": {"code": 64, "errmsg": "timed out"}`, func() {
		before := g.Status().Retries
		send()
		g.await("a retry", func() bool { return g.Status().Retries > before })
	})
}

// failPoint is held while the server's one failCommand is in use.
var failPoint sync.Mutex

// failCommand makes the next command on events that matches fail, as data says, during use.
func (g *gateway) failCommand(data string, use func()) {
	g.t.Helper()
	failPoint.Lock()
	defer failPoint.Unlock()
	var parsed bson.D
	rig.Check(g.t, bson.UnmarshalExtJSON(fmt.Appendf(nil, `{"namespace": "%s.events", %s}`, g.db.Name(), data), false, &parsed))
	rig.Check(g.t, rig.Admin(server.Client, bson.D{{Key: "configureFailPoint", Value: "failCommand"}, {Key: "mode", Value: bson.M{"times": 1}}, {Key: "data", Value: parsed}}))
	use()
}

func numbered(from, to int) []string {
	var payloads []string
	for n := from; n < to; n++ {
		payloads = append(payloads, fmt.Sprintf(`{"messageId":%d}`, n))
	}
	return payloads
}

// writing reports whether the server has been at one of the gateway's writes for a while.
func (g *gateway) writing() bool {
	reply, err := server.Client.Database("admin").RunCommand(g.t.Context(), bson.D{
		{Key: "currentOp", Value: 1}, {Key: "command.comment", Value: "spillway"},
		{Key: "ns", Value: bson.Regex{Pattern: "^" + g.db.Name() + `\.`}}, {Key: "microsecs_running", Value: bson.M{"$gt": 300_000}},
	}).Raw()
	rig.Check(g.t, err)
	return !reply.Lookup("inprog", "0").IsZero()
}
