package sink

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/spillway-edge/spillway/ingest/health"
	"github.com/spillway-edge/spillway/ingest/sink/document"
	"github.com/spillway-edge/spillway/ingest/sink/mongodb"
)

// Rights and collections are checked on connecting, and then this often.
const tendWell, tendFaulty = time.Minute, 3 * time.Second

// tend creates collections and indexes and reports what would keep messages out,
// even while none arrive. It is apart from the loop because an index can take
// minutes to build.
func (w *Writer) tend(ctx context.Context) {
	for leaseIndexed := false; w.link.Await(ctx) == nil; {
		returns, pause := w.link.Returns(), tendWell
		report := func(subject string, err error) {
			if err == nil {
				w.mon.Clear(subject)
				return
			}
			pause = tendFaulty
			if _, known := errors.AsType[problemError](err); known || mongodb.IsRefused(err) { // the rest is the link's to report
				w.mon.Raise(subject, diagnose(w.link, err))
			}
		}
		report("mongo-rights", w.link.CheckRights(ctx, neededRights(&w.config)))
		for _, c := range w.routes.collections {
			report("mongo-collection "+c.String(), c.conform(ctx, w.link))
		}
		w.file.report()
		if w.election != nil && !leaseIndexed {
			err := w.election.createIndex(ctx)
			leaseIndexed = err == nil || mongodb.IsRefused(err)
		}
		select {
		case <-time.After(pause):
		case <-returns:
		case <-ctx.Done():
		}
	}
}

// neededRights lists the rights without which some message would not be stored.
func neededRights(config *Config) []mongodb.Right {
	var rights []mongodb.Right
	need := func(ns mongodb.Namespace, action string, needed bool) {
		if needed {
			rights = append(rights, mongodb.Right{Namespace: ns, Action: action})
		}
	}
	elects := config.SingleWriter.Enabled
	for _, s := range config.Sinks {
		need(s.namespace(), "insert", true)
		need(s.namespace(), "update", config.IDStrategy == document.PayloadField)
		need(s.namespace(), "find", s.Timeseries || elects)
	}
	for _, action := range []string{"find", "insert", "update"} {
		need(config.SingleWriter.namespace(), action, elects)
	}
	return rights
}

// Probe tries MongoDB as the writer would use it, and changes nothing. It returns
// nil if messages could be stored.
func Probe(ctx context.Context, config Config) *health.Problem {
	link, err := mongodb.NewLink(string(config.Client.ConnectionString), health.NewMonitor(zap.NewNop()))
	if err != nil {
		return &health.Problem{Code: "mongo-address", Message: err.Error(), Remedy: "Correct mclient.connection-string."}
	}
	err = link.Once(ctx, func() error {
		if err := link.CheckRights(ctx, neededRights(&config)); err != nil {
			return err
		}
		if err := link.CheckWriteConcern(); err != nil {
			return err
		}
		for _, c := range newRoutes(&config).collections {
			seen, err := c.list(ctx, link)
			if err := errors.Join(err, c.unusable(seen)); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return new(diagnose(link, err))
	}
	return nil
}
