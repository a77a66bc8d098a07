package rig

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

// ReplicaSetPassword is that of the user "root" of a ReplicaSet.
const ReplicaSetPassword = "rig-root-password"

// ReplicaSet is real mongods that require TLS and signing in, and take failpoints.
// Each member's Client is signed in as root.
type ReplicaSet struct {
	Members []*Mongo
	// Client follows the primary.
	Client *mongo.Client
	Certs  Certs

	t T
}

// StartReplicaSet starts so many members, and waits until one is primary. They
// hold an election 2 s after losing it.
func StartReplicaSet(t T, size int) *ReplicaSet {
	t.Helper()
	r := &ReplicaSet{Certs: NewCerts(t), t: t}
	dir := t.TempDir()
	bundle := func(name, certFile, keyFile string) string {
		cert, err := os.ReadFile(certFile)
		Check(t, err)
		key, err := os.ReadFile(keyFile)
		Check(t, err)
		return WriteFile(t, dir, name, string(cert)+string(key))
	}
	args := []string{
		"--replSet", "rig", "--oplogSize", "128", "--setParameter", "enableTestCommands=1",
		"--keyFile", WriteFile(t, dir, "keyfile", "rigrigrigrig"),
		"--tlsMode", "requireTLS", "--tlsCAFile", r.Certs.CA, "--tlsAllowConnectionsWithoutCertificates",
		"--tlsCertificateKeyFile", bundle("server.pem", r.Certs.ServerCert, r.Certs.ServerKey),
		"--tlsClusterFile", bundle("member.pem", r.Certs.ClientCert, r.Certs.ClientKey),
	}
	var members []bson.M
	for i := range size {
		m := StartMongo(t, args...)
		hangUp(m.Client) // it has neither TLS nor a user
		m.Client = r.connect(r.DirectURI(m.Addr))
		r.Members, members = append(r.Members, m), append(members, bson.M{"_id": i, "host": m.Addr})
	}

	// Until there is a user, a client on loopback may set things up. That must happen on the
	// first member, so it is the only one until then.
	first := r.connect("mongodb://" + r.Members[0].Addr + "/?directConnection=true&tlsCAFile=" + url.QueryEscape(r.Certs.CA))
	config := bson.M{"_id": "rig", "members": members[:1], "settings": bson.M{"electionTimeoutMillis": 2000, "heartbeatIntervalMillis": 200}}
	Check(t, Admin(first, bson.D{{Key: "replSetInitiate", Value: config}}))
	Eventually(t, "the first primary", func() bool { return isPrimary(first) })
	Check(t, Admin(first, bson.D{{Key: "createUser", Value: "root"}, {Key: "pwd", Value: ReplicaSetPassword}, {Key: "roles", Value: bson.A{"root"}}}))
	hangUp(first)

	config["members"], config["version"] = members, 2
	Check(t, Admin(r.Members[0].Client, bson.D{{Key: "replSetReconfig", Value: config}, {Key: "force", Value: true}}))
	r.Client = r.connect(r.URI())
	r.AwaitHealthy()
	return r
}

// URI is the set's connection-string.
func (r *ReplicaSet) URI() string {
	var hosts []string
	for _, m := range r.Members {
		hosts = append(hosts, m.Addr)
	}
	return r.uri(strings.Join(hosts, ","), "replicaSet=rig")
}

// DirectURI is the connection-string of the one member at addr, which may be a Proxy's.
func (r *ReplicaSet) DirectURI(addr string) string { return r.uri(addr, "directConnection=true") }

func (r *ReplicaSet) uri(hosts, option string) string {
	return fmt.Sprintf("mongodb://root:%s@%s/?%s&tls=true&tlsCAFile=%s", ReplicaSetPassword, hosts, option, url.QueryEscape(r.Certs.CA))
}

// Primary waits until a member is primary, and returns it.
func (r *ReplicaSet) Primary() *Mongo {
	r.t.Helper()
	at := -1
	Eventually(r.t, "a primary", func() bool {
		at = slices.IndexFunc(r.Members, func(m *Mongo) bool { return m.Running() && isPrimary(m.Client) })
		return at >= 0
	})
	return r.Members[at]
}

// AwaitHealthy waits until a write reaches every member.
func (r *ReplicaSet) AwaitHealthy() {
	r.t.Helper()
	Eventually(r.t, "a write to reach every member", func() bool {
		return Admin(r.Client, bson.D{
			{Key: "appendOplogNote", Value: 1}, {Key: "data", Value: bson.M{"rig": 1}},
			{Key: "writeConcern", Value: bson.M{"w": len(r.Members), "wtimeout": 1000}},
		}) == nil
	})
}

// Admin runs a command on the database admin.
func Admin(client *mongo.Client, command bson.D) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer time.AfterFunc(Patience, cancel).Stop() // a deadline would add maxTimeMS, which some commands bring themselves
	defer cancel()
	return client.Database("admin").RunCommand(ctx, command).Err()
}

func isPrimary(client *mongo.Client) bool {
	hello, err := client.Database("admin").RunCommand(context.Background(), bson.D{{Key: "hello", Value: 1}}).Raw()
	return err == nil && hello.Lookup("isWritablePrimary").Boolean()
}

func (r *ReplicaSet) connect(uri string) *mongo.Client {
	r.t.Helper()
	client, err := mongo.Connect(options.Client().ApplyURI(uri).SetServerSelectionTimeout(Patience))
	Check(r.t, err)
	r.t.Cleanup(func() { hangUp(client) })
	return client
}

// hangUp does not wait to end the client's sessions, since the server may be gone.
func hangUp(client *mongo.Client) {
	ctx, cancel := context.WithTimeout(context.Background(), 100*time.Millisecond)
	defer cancel()
	_ = client.Disconnect(ctx)
}
