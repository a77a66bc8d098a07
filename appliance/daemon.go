// Package appliance wires the daemon together, and starts and stops its parts in
// the order that loses nothing. A Go program can embed it: see New and Listen.
package appliance

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/spillway-edge/spillway/api"
	"github.com/spillway-edge/spillway/appliance/config"
	"github.com/spillway-edge/spillway/ingest"
	"github.com/spillway-edge/spillway/ingest/broker"
	"github.com/spillway-edge/spillway/ingest/buffer"
	"github.com/spillway-edge/spillway/ingest/health"
	"github.com/spillway-edge/spillway/ingest/live"
	"github.com/spillway-edge/spillway/ingest/router"
	"github.com/spillway-edge/spillway/ingest/sink"
	"github.com/spillway-edge/spillway/ingest/topic"
)

// Daemon is one Spillway.
type Daemon struct {
	cfg    *config.Config
	mon    *health.Monitor
	buffer *buffer.Buffer
	writer *sink.Writer // nil without sinks
	hub    *live.Hub
	router *router.Router
	server *api.Server

	listeners []*live.Consumer
	running   atomic.Bool
	started   chan struct{}
	warnings  []health.Problem // of the configuration in force
}

// New opens the state directory and prepares every part, without touching the
// network. The directory stays locked until Run returns.
func New(cfg *config.Config, log *zap.Logger) (*Daemon, error) {
	d := &Daemon{cfg: cfg, mon: health.NewMonitor(log), started: make(chan struct{})}
	var err error
	d.buffer, err = buffer.Open(buffer.Config{Options: cfg.Writer.Buffer, Log: cfg.WAL, Dir: cfg.StateDir, Durable: cfg.Profile == config.Durable}, d.mon)
	if err != nil {
		return nil, err
	}
	if err := d.wire(); err != nil {
		return nil, errors.Join(err, d.buffer.Close())
	}
	d.warn(cfg)
	d.checkClock()
	return d, nil
}

func (d *Daemon) wire() (err error) {
	cfg := d.cfg
	d.hub = live.New(cfg.Router.Options, d.mon)
	routing := router.Config{
		Broker:        broker.Config{Options: cfg.Client, PlausibleFrom: plausibleFrom()},
		Subscriptions: cfg.Router.Subscriptions,
		Hub:           d.hub,
	}
	serving := api.Config{Options: cfg.API, Hub: d.hub, Daemon: apiView{d}, Version: Version}

	if cfg.Stores() {
		if d.writer, err = sink.New(SinkConfig(cfg), d.buffer, d.mon); err != nil {
			return err
		}
		routing.Buffer, routing.Wants = d.buffer, d.writer.Wants
		serving.DeadLetters = d.writer
		routing.Broker.Storage = &broker.Storage{
			Sinks: cfg.Writer.Subscriptions(), Shared: cfg.Writer.SharedSubscriptions,
			Dir: cfg.StateDir, Unreleased: d.buffer.Unreleased(), Durable: cfg.Profile == config.Durable,
		}
	} else {
		d.noteWhatSinksLeft()
	}

	d.router = router.New(routing, d.mon)
	d.server, err = api.New(serving, d.mon)
	return err
}

// noteWhatSinksLeft names what an earlier run with sinks has left in the log and the broker.
func (d *Daemon) noteWhatSinksLeft() {
	if waiting := d.buffer.Len(); waiting > 0 {
		d.mon.Raise("backlog", health.Problem{
			Code: "backlog-without-sinks", Message: fmt.Sprintf("%d messages wait in the log, and there is no sink to store them", waiting),
			Remedy: "Add a sink, or take them out with: spillway wal export", Notice: true,
		})
	}
	if d.cfg.Client.Enabled {
		broker.Abandon(d.cfg.StateDir, d.cfg.Client.ClientID, d.mon)
	}
}

// SinkConfig is the part of cfg that the MongoDB writer needs.
func SinkConfig(cfg *config.Config) sink.Config {
	return sink.Config{
		Options: cfg.Writer.Options, Client: cfg.Mongo, Gateway: cfg.Core.Name,
		Dir: cfg.StateDir, MaxFileBytes: int64(cfg.WAL.MaxBytes), MinFreeBytes: int64(cfg.WAL.MinFreeBytes),
	}
}

// Listen has fn called for each live message that matches filter, in order, from
// a goroutine of its own. Call it before Run.
//
// Like an SSE client, a listener never holds up storage or other listeners. If it
// falls behind it loses its oldest messages, and a panic costs it that one
// message. Both are counted. It must not change the message, and must return for
// Run to return.
func (d *Daemon) Listen(filter string, qos byte, fn func(ingest.Message)) error {
	if d.running.Load() {
		return errors.New("listeners must be added before Run")
	}
	listener, err := d.hub.Listen(filter, topic.Subscription{Filter: filter, QoS: qos}, fn)
	if err == nil {
		d.listeners = append(d.listeners, listener)
	}
	return err
}

// Run serves until ctx ends, and then stops in order. It does not need the broker,
// MongoDB or DNS to be there. It can be called once.
func (d *Daemon) Run(ctx context.Context) error {
	if d.running.Swap(true) {
		return errors.New("the daemon has already run")
	}
	if err := d.server.Listen(); err != nil {
		return errors.Join(err, d.buffer.Close())
	}

	// Consumers start first: a resumed session delivers right after CONNACK.
	serving := []func(context.Context){d.server.Run, d.serveControl}
	for _, listener := range d.listeners {
		serving = append(serving, listener.Run)
	}
	stopServing := start(serving...)
	stopHousekeeping := start(d.buffer.Run)
	stopWriting := func() {}
	if d.writer != nil {
		stopWriting = start(d.writer.Run)
	}
	d.mon.Log.Info("started", zap.String("version", Version), zap.String("profile", d.cfg.Profile), zap.String("stateDir", d.cfg.StateDir))
	close(d.started)

	d.router.Run(ctx) // ends with the acknowledgements owed and DISCONNECT

	d.mon.Log.Info("stopping", zap.Int("waiting", d.buffer.Len()))
	stopWriting() // drains for up to shutdown-timeout-ms
	stopHousekeeping()
	err := d.buffer.Close() // saves the rest
	stopServing()           // last, so that no client or listener can delay the save
	return err
}

// start runs each loop in a goroutine, and returns the function that stops them
// and waits for them.
func start(loops ...func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	for _, loop := range loops {
		running.Go(func() { loop(ctx) })
	}
	return func() {
		cancel()
		running.Wait()
	}
}

// Started is closed once HTTP is up.
func (d *Daemon) Started() <-chan struct{} { return d.started }

// Reload applies the users, ACL, pipelines and certificates of next. Status names
// its other changes, which need a restart. After an error nothing has changed.
// Calls must not overlap.
func (d *Daemon) Reload(next *config.Config) error {
	if err := d.server.Reload(next.API); err != nil {
		return err
	}
	inForce := *d.cfg
	inForce.API.Users, inForce.API.Authorizer = next.API.Users, next.API.Authorizer
	d.warn(&inForce)
	d.awaitRestart(d.cfg.NeedsRestart(next))
	return nil
}
