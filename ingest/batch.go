package ingest

import "time"

// Batch is the group of messages that one read of the broker connection gave.
// It is the unit of work: one log entry, one fsync, one write of acknowledgements.
type Batch struct {
	// Messages are in arrival order. A batch may have none, if only Unreleased changed.
	Messages []Message
	// Unreleased is every QoS 2 packet id that the session holds once this batch
	// is taken, in ascending order. It is the whole set rather than a change, so
	// the newest log entry alone restores it.
	Unreleased []uint16
	// QoS2 says that the batch changed Unreleased. The durable profile must then
	// fsync it before the broker is answered, whatever wal.sync says.
	QoS2 bool
}

// Lease is the oldest part of the backlog, lent to the writer. The messages stay
// in the buffer until the writer settles them.
type Lease struct {
	// Messages are in arrival order. The slice is valid until the lease is settled.
	Messages []Message
	// Recovered says that an earlier run logged some of these messages, and so
	// may have stored them already.
	Recovered bool
	// Arrived is when the newest of them entered the buffer, on the monotonic clock.
	Arrived time.Time
}
