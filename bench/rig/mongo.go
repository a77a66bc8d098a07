package rig

import (
	"slices"
	"strconv"

	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

// Mongo is a real mongod. It keeps its port and its data from one run to the next.
type Mongo struct {
	*Process
	Addr string
	// Client is connected straight to this server, and finds it again after a restart.
	Client *mongo.Client
}

// StartMongo starts mongod with more arguments, if any, and waits until it listens.
// Its cache is the smallest possible unless they set --wiredTigerCacheSizeGB.
func StartMongo(t T, args ...string) *Mongo {
	t.Helper()
	port := Port(t)
	const cacheFlag = "--wiredTigerCacheSizeGB"
	if !slices.Contains(args, cacheFlag) {
		args = append([]string{cacheFlag, "0.25"}, args...)
	}
	args = append([]string{
		"mongod", "--bind_ip", "127.0.0.1", "--port", strconv.Itoa(port), "--dbpath", t.TempDir(),
		"--nounixsocket", "--quiet", "--setParameter", "diagnosticDataCollectionEnabled=false",
	}, args...)
	m := &Mongo{Process: NewProcess(t, args...), Addr: Loopback(port)}
	m.Start()

	var err error
	m.Client, err = mongo.Connect(options.Client().ApplyURI(m.URI()).SetDirect(true).SetServerSelectionTimeout(Patience))
	Check(t, err)
	t.Cleanup(func() { hangUp(m.Client) })
	return m
}

// Start runs the server again after Stop or Kill.
func (m *Mongo) Start() {
	m.t.Helper()
	m.Launch()
	m.Await("its port", func() bool { return Listening(m.Addr) })
}

// URI is the server's connection-string.
func (m *Mongo) URI() string { return "mongodb://" + m.Addr }
