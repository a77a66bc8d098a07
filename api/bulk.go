package api

import (
	"bytes"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"unsafe"

	"github.com/VictoriaMetrics/metrics"

	"github.com/spillway-edge/spillway/ingest"
	"github.com/spillway-edge/spillway/ingest/live"
)

// maxBulkBytes bounds the large bodies that are being sent, with their payloads.
const maxBulkBytes = 96 << 20

// bulk is the large events and responses on their way to clients. All who are sent
// the same one share it. When they outgrow their bound, the clients that are still
// at the oldest are disconnected: those are the slowest.
type bulk struct {
	stalled *metrics.Counter

	mu     sync.Mutex
	bodies []*bulkBody // the oldest first
	bytes  int
}

// bulkKey is equal for bodies that are the same. It works because the hub gives
// all readers one copy of a large payload.
type bulkKey struct {
	payload    *byte
	length     int
	topic      string
	properties *ingest.Properties
	receivedAt int64
	form       form
}

func isBulky(m *ingest.Message) bool { return m.Size() > live.LargePayload+1024 }

func keyOf(m *ingest.Message, f form) bulkKey {
	return bulkKey{unsafe.SliceData(m.Payload), len(m.Payload), strings.Clone(m.Topic), m.MQTT5, m.ReceivedAt, f}
}

type bulkBody struct {
	key     bulkKey
	once    sync.Once
	data    []byte
	cost    int
	holders map[net.Conn]struct{}
}

// hold is one connection's use of a body.
type hold struct {
	bulk *bulk
	body *bulkBody
	conn net.Conn
}

// hold returns the body of key, which encode makes unless someone holds it already.
func (b *bulk) hold(conn net.Conn, key bulkKey, encode func() []byte) hold {
	b.mu.Lock()
	i := slices.IndexFunc(b.bodies, func(body *bulkBody) bool { return body.key == key })
	if i < 0 {
		i, b.bodies = len(b.bodies), append(b.bodies, &bulkBody{key: key, holders: map[net.Conn]struct{}{}})
	}
	body := b.bodies[i]
	body.holders[conn] = struct{}{}
	b.mu.Unlock()

	body.once.Do(func() {
		body.data = encode()
		b.charge(body)
	})
	return hold{b, body, conn}
}

func (b *bulk) charge(body *bulkBody) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !slices.Contains(b.bodies, body) {
		return // its clients were disconnected meanwhile
	}
	body.cost = len(body.data) + body.key.length
	b.bytes += body.cost
	for b.bytes > maxBulkBytes && b.bodies[0] != body {
		for conn := range b.bodies[0].holders {
			abort(conn)
			b.stalled.Inc()
		}
		b.remove(b.bodies[0])
	}
}

func (b *bulk) remove(body *bulkBody) {
	if i := slices.Index(b.bodies, body); i >= 0 {
		b.bodies, b.bytes = slices.Delete(b.bodies, i, i+1), b.bytes-body.cost
	}
}

// Close ends the hold.
func (h hold) Close() error {
	h.bulk.mu.Lock()
	defer h.bulk.mu.Unlock()
	if delete(h.body.holders, h.conn); len(h.body.holders) == 0 {
		h.bulk.remove(h.body)
	}
	return nil
}

// reader returns the body as a stream for fasthttp, which closes it, and its size.
func (h hold) reader() (io.Reader, int) {
	return struct {
		*bytes.Reader
		io.Closer
	}{bytes.NewReader(h.body.data), h}, len(h.body.data)
}
