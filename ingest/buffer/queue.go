package buffer

import (
	"time"

	"github.com/spillway-edge/spillway/ingest"
	"github.com/spillway-edge/spillway/wal"
)

// chunk is messages that arrived together. The slice is shared and never written to.
type chunk struct {
	messages []ingest.Message
	bytes    int64
	// arrived is on the monotonic clock.
	arrived time.Time
	// at is where the first message is in the log, if it is.
	at wal.Position
}

func newChunk(messages []ingest.Message, arrived time.Time) chunk {
	return chunk{messages: messages, bytes: sizeOf(messages), arrived: arrived}
}

func sizeOf(messages []ingest.Message) (size int64) {
	for i := range messages {
		size += int64(messages[i].Size())
	}
	return size
}

// queue is messages in memory, oldest first. It has no empty chunk.
type queue struct {
	chunks []chunk
	len    int
	bytes  int64
	// popped counts all messages that ever left.
	popped uint64
}

func (q *queue) push(chunks ...chunk) {
	for _, c := range chunks {
		if len(c.messages) > 0 {
			q.chunks = append(q.chunks, c)
			q.len += len(c.messages)
			q.bytes += c.bytes
		}
	}
}

// pop removes the n oldest messages.
func (q *queue) pop(n int) {
	q.len -= n
	q.popped += uint64(n)
	for n > 0 {
		c := &q.chunks[0]
		if n < len(c.messages) {
			size := sizeOf(c.messages[:n])
			c.messages, c.at = c.messages[n:], c.at.Add(n)
			c.bytes -= size
			q.bytes -= size
			return
		}
		n -= len(c.messages)
		q.bytes -= c.bytes
		*c = chunk{}
		q.chunks = q.chunks[1:]
	}
}

// place gives the messages their positions in the log, starting at at.
func (q *queue) place(at wal.Position) {
	for i := range q.chunks {
		q.chunks[i].at = at
		at = at.Add(len(q.chunks[i].messages))
	}
}

// allowance is how much more fits under a pair of limits.
type allowance struct {
	messages int
	bytes    int64
}

// spend returns how many of the messages fit, and takes them off. With atLeastOne,
// the first fits whatever its size, so that no message can block the queue for good.
func (a *allowance) spend(messages []ingest.Message, atLeastOne bool) int {
	for n := range messages {
		size := int64(messages[n].Size())
		if (a.messages < 1 || a.bytes < size) && (n > 0 || !atLeastOne) {
			return n
		}
		a.messages, a.bytes = a.messages-1, a.bytes-size
	}
	return len(messages)
}
