package ingest

import "time"

// Batch is the group of messages that one read of the broker connection gave.
// It is the unit of work: one log entry, one fsync, one write of acknowledgements.
type Batch struct {
	// Messages are in arrival order. A batch may have none, if only Unreleased changed.
	Messages []Message
	// Unreleased is every QoS 2 exchange that the session holds once this batch
	// is taken, by ascending id. It is the whole set rather than a change, so
	// the newest log entry alone restores it.
	Unreleased []Exchange
	// QoS2 says that the batch changed Unreleased. The durable profile must then
	// fsync it before the broker is answered, whatever wal.sync says.
	QoS2 bool
}

// Exchange is a QoS 2 message that was taken, and that the broker has yet to release.
type Exchange struct {
	// ID is its packet id.
	ID uint16
	// Digest is of its topic and payload. A broker that is killed may forget the
	// exchange and use the id again, so the id alone does not mark a copy.
	Digest uint16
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
