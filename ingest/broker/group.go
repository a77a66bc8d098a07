package broker

import (
	"context"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/spillway-edge/spillway/ingest"
)

// reply is an acknowledgement that is owed. MQTT wants them in arrival order.
type reply struct {
	// after is how many messages of the batch must be safe before it is sent.
	after int
	id    uint16
	kind  byte
}

func appendReply(out []byte, kind byte, id uint16) []byte {
	return binary.BigEndian.AppendUint16(append(out, kind<<4, 2), id)
}

// handle takes one group of packets: it hands the messages over as a batch, and
// acknowledges them as they become safe.
func (s *session) handle(ctx context.Context, group []packet) error {
	now := time.Now()
	batch, broken := s.decode(group, now)
	s.link.socket.mayPause.Store(s.pacer.mayPause(len(s.replies), now))

	var safe, sent int
	var failed error
	acknowledge := func(n int) {
		safe = n
		out := s.out[:0]
		for ; sent < len(s.replies) && s.replies[sent].after <= n; sent++ {
			// Only now does the id count as held: a message that was not taken must
			// not be suppressed when it comes again.
			switch r := s.replies[sent]; r.kind {
			case pubrec:
				s.held.add(r.id)
				out = s.receipts.receive(out, r.id)
			case pubcomp:
				s.held.remove(r.id)
				out = s.receipts.complete(out, r.id)
			default:
				out = appendReply(out, r.kind, r.id)
			}
		}
		if s.out = out; len(out) > 0 && failed == nil {
			s.expected = s.inbox.len() + len(out)/4
			failed = s.link.write(out)
		} else if len(s.receipts.waiting) > 0 {
			s.link.socket.acknowledgeNow()
		}
	}
	if len(batch.Messages) == 0 && !batch.QoS2 {
		acknowledge(0)
	} else if err := s.handler.Deliver(ctx, batch, acknowledge); err != nil {
		for i := range batch.Messages[safe:] {
			s.abandon(batch.Messages[safe+i].QoS)
		}
		if batch.QoS2 || len(batch.Unreleased) > 0 {
			s.restateHeld(ctx)
		}
		return err
	}
	if broken != nil {
		return broken
	}
	return failed
}

// restateHeld tells the handler which ids are held after a batch that it did not
// take whole. That batch's list is wrong for any that follows: an id too many
// would suppress a message that was never taken, and one too few would let a
// taken message in again.
func (s *session) restateHeld(ended context.Context) {
	s.listUnreleased(&s.held)
	// Only a failing disk refuses it, and the log then has these ids already.
	_ = s.handler.Deliver(ended, ingest.Batch{Unreleased: s.unreleased, QoS2: true}, func(int) {})
}

// decode turns packets into a batch and the replies owed for it. After an error
// the batch holds what came before it.
func (s *session) decode(group []packet, now time.Time) (batch ingest.Batch, err error) {
	s.replies = s.replies[:0]
	batch.Messages = make([]ingest.Message, 0, len(group))
	owe := func(kind byte, id uint16) {
		s.replies = append(s.replies, reply{after: len(batch.Messages), id: id, kind: kind})
	}
	// unreleased is the set of held ids as it will be once the batch is safe.
	unreleased := func() *idSet {
		if !batch.QoS2 {
			batch.QoS2, s.draft = true, s.held
		}
		return &s.draft
	}

	for i := 0; i < len(group) && err == nil; i++ {
		p := &group[i]
		if p.kind == publish {
			s.flood.message(p.qos(), p.id)
			s.usesIDs = s.usesIDs || p.qos() > 0
		}
		switch {
		case p.kind == publish && p.qos() == 2:
			if digest := p.digest(); p.duplicate() && unreleased().has(p.id) && s.digests[p.id] == digest {
				s.counters.resent.Inc()
			} else {
				s.held.remove(p.id) // any exchange that had the id is over, even if this message is not taken
				s.digests[p.id] = digest
				batch.Messages = s.admit(batch.Messages, p, now)
			}
			unreleased().add(p.id)
			owe(pubrec, p.id)
		case p.kind == publish:
			if batch.Messages = s.admit(batch.Messages, p, now); p.qos() == 1 {
				owe(puback, p.id)
			}
		case p.kind == pubrel && len(p.body) >= 2:
			id := binary.BigEndian.Uint16(p.body)
			unreleased().remove(id)
			owe(pubcomp, id)
		default:
			err = s.control(p)
		}
	}

	if batch.QoS2 {
		s.listUnreleased(&s.draft)
	}
	batch.Unreleased = s.unreleased
	return batch, err
}

// admit appends the message of a PUBLISH, unless it is a second copy.
func (s *session) admit(messages []ingest.Message, p *packet, now time.Time) []ingest.Message {
	m, intact := p.message()
	if !intact {
		s.counters.malformed.Inc()
	}
	if marks := s.subscriptions.marks; marks != nil && m.Oversize == 0 && marks.surplus(&m, p.body[p.topicLen:][:p.properties]) {
		s.counters.surplus.Inc()
		if now.Sub(s.surplusNamed) > time.Minute {
			s.surplusNamed = now
			s.mon.RaiseFor("broker-inherited", time.Hour, inheritedFilters)
		}
		return messages
	}
	if !s.subscriptions.admit(&m) {
		return messages
	}
	if m.Oversize > 0 {
		s.counters.oversize.Inc()
		s.mon.RaiseFor("oversize", time.Hour, oversize(&s.options, m.Oversize))
	}
	s.stamper.stamp(&m, now)
	return append(messages, m)
}

func (s *session) control(p *packet) error {
	switch {
	case p.kind == pingresp:
		s.pongs++
		s.flood.answered(s.pongs)
		s.answered = s.answered || s.pongs == s.pings.Load()
	case (p.kind == suback || p.kind == unsuback) && len(p.body) >= 2:
		// Each request names one filter, so its code is the last byte in both versions.
		s.subscriptions.answered(binary.BigEndian.Uint16(p.body), p.body[len(p.body)-1])
	case p.kind == disconnect && len(p.body) > 0:
		return refusal(p.body[0])
	case p.kind == disconnect:
		return refusal(0)
	default:
		return fmt.Errorf("%w: an unexpected packet of type %d", errMalformed, p.kind)
	}
	return nil
}

// abandon counts a message that was received and not taken, if the broker will
// not send it again.
func (s *session) abandon(qos byte) {
	if s.storage != nil && (qos == 0 || s.options.CleanSession) {
		s.counters.abandoned.Inc()
	}
}
