package sink

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"github.com/spillway-edge/spillway/ingest/health"
	"github.com/spillway-edge/spillway/ingest/sink/document"
	"github.com/spillway-edge/spillway/ingest/sink/mongodb"
)

const (
	writeSubject = "mongo-write"
	// noticeFor is how long status names something that happened to a message.
	noticeFor = time.Hour
)

// Status is the writer's part of the daemon's status. Its counts are of documents, since the start.
type Status struct {
	Connected bool   `json:"connected"`
	Server    string `json:"server"`
	// Written were new to MongoDB, and Duplicates had an _id that it had already.
	Written     uint64 `json:"written"`
	Duplicates  uint64 `json:"duplicates"`
	DeadLetters uint64 `json:"deadLetters"`
	StoredRaw   uint64 `json:"storedRaw"`
	WithoutID   uint64 `json:"withoutId"`
	WithoutTime uint64 `json:"withoutTime"`
	// Retries counts batches that failed.
	Retries uint64 `json:"retries"`
	// Leader is the gateway that held the lease when last seen.
	Leader string `json:"leader,omitempty"`
}

type counters struct {
	written, duplicates, deadLetters, storedRaw, withoutID, withoutTime, expired, retries, foundStored *metrics.Counter
}

func (w *Writer) registerMetrics() {
	set := w.mon.Metrics
	w.counters = counters{
		written:     set.NewCounter("spillway_documents_written"),
		duplicates:  set.NewCounter("mqtt_buffer_duplicates"),
		deadLetters: set.NewCounter("spillway_dead_letters"),
		storedRaw:   set.NewCounter("spillway_documents_stored_raw"),
		withoutID:   set.NewCounter("spillway_documents_without_id"),
		withoutTime: set.NewCounter("spillway_documents_without_time"),
		expired:     set.NewCounter("spillway_documents_expired_on_arrival"),
		retries:     set.NewCounter("spillway_mongo_retries"),
		foundStored: set.NewCounter("spillway_follower_found_stored"),
	}
	flag := func(name string, isSet func() bool) {
		set.NewGauge(name, func() float64 {
			if isSet() {
				return 1
			}
			return 0
		})
	}
	flag("spillway_mongo_connected", w.link.Connected)
	for _, role := range []string{roleAll, roleLeader, roleFollower} {
		flag(fmt.Sprintf("spillway_writer_role{role=%q}", role), func() bool { return w.Role() == role })
	}
}

// Status is safe for concurrent use.
func (w *Writer) Status() Status {
	c := &w.counters
	s := Status{
		Connected: w.link.Connected(), Server: w.link.Server(),
		Written: c.written.Get(), Duplicates: c.duplicates.Get(), DeadLetters: c.deadLetters.Get(),
		StoredRaw: c.storedRaw.Get(), WithoutID: c.withoutID.Get(), WithoutTime: c.withoutTime.Get(), Retries: c.retries.Get(),
	}
	if w.election != nil {
		s.Leader = w.election.term.Load().leader
	}
	return s
}

// tally is what a batch adds to the counters once it is stored, so that retries do not inflate them.
type tally struct {
	duplicates                 int
	raw, noID, noTime, expired sample
}

// sample counts messages and remembers the sink of one. Status names that
// rather than a topic, because users may read it whatever their ACL.
type sample struct {
	count int
	sink  *Sink
}

func (s *sample) note(happened bool, sink *Sink) {
	if happened {
		s.count, s.sink = s.count+1, sink
	}
}

func (t *tally) note(f document.Fallbacks, sink *Sink) {
	t.raw.note(f.Raw, sink)
	t.noID.note(f.NoID, sink)
	t.noTime.note(f.NoTime, sink)
}

func (t *tally) add(other *tally) {
	add := func(s *sample, more sample) { s.count, s.sink = s.count+more.count, cmp.Or(more.sink, s.sink) }
	t.duplicates += other.duplicates
	add(&t.raw, other.raw)
	add(&t.noID, other.noID)
	add(&t.noTime, other.noTime)
	add(&t.expired, other.expired)
}

func (w *Writer) count(t *tally) {
	w.counters.duplicates.Add(t.duplicates)
	notice := func(s sample, counter *metrics.Counter, code, what, remedy string) {
		if s.count > 0 {
			counter.Add(s.count)
			message := fmt.Sprintf("%s: %d so far, the latest of %s into %s", what, counter.Get(), s.sink.Topic, s.sink.namespace())
			w.mon.RaiseFor(code, noticeFor, health.Problem{Code: code, Message: message, Remedy: remedy, Notice: true})
		}
	}
	notice(t.raw, w.counters.storedRaw, "stored-raw", "payloads that BSON cannot hold faithfully were stored raw",
		"Have the device send valid JSON without repeated keys, or give its topic a sink with payload-format: raw.")
	notice(t.noID, w.counters.withoutID, "id-field-missing", "documents without a usable id-field were stored under an id that does not converge",
		"Have the device send JSON with a string or a number at id-field, or correct id-field.")
	notice(t.noTime, w.counters.withoutTime, "time-field-missing", "documents without a usable time-field got their time of arrival as timestamp",
		"Have the device send RFC 3339 with a time zone, or an epoch time, or correct time-field.")
	notice(t.expired, w.counters.expired, "expired-on-arrival", "documents were older than expire-after-seconds when stored, so MongoDB deletes them",
		"Set the device's clock or remove time-field. If they come from a long outage, raise expire-after-seconds.")
}

func (w *Writer) reportFailure(err error) {
	w.counters.retries.Inc()
	if !errors.Is(err, mongodb.ErrDown) { // the link has reported that
		w.mon.Raise(writeSubject, diagnose(w.link, err))
	}
}

// noticeIfSlow raises a problem if done is not called soon. Such a write is not
// abandoned while the server answers pings, since it may just be a slow uplink.
func (w *Writer) noticeIfSlow() (done func()) {
	const subject = "mongo-slow"
	raised := make(chan struct{})
	timer := time.AfterFunc(w.link.Patience, func() {
		defer close(raised)
		w.mon.Raise(subject, health.Problem{
			Code: subject, Message: fmt.Sprintf("MongoDB has taken more than %s over a batch", w.link.Patience),
			Remedy: "Check the uplink, the server's load and its replication. On a slow link, add compressors=zstd to mclient.connection-string.",
		})
	})
	return func() {
		if !timer.Stop() {
			<-raised
			w.mon.Clear(subject)
		}
	}
}
