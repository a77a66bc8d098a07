package cli

import (
	"context"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"sync"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/spillway-edge/spillway/appliance"
	"github.com/spillway-edge/spillway/appliance/config"
	"github.com/spillway-edge/spillway/ingest/setting"
	"github.com/spillway-edge/spillway/systemd"
)

// gcPercent trades a little CPU for memory. Most of the heap is payloads, which the
// collector need not scan.
const gcPercent = 55

type runCommand struct{}

func (*runCommand) Help() string {
	return `Runs in the foreground and logs to standard error. SIGTERM or SIGINT stops it in order: what MongoDB does not take in time is saved in state-dir for the next start.

SIGHUP reloads users, the ACL, pipelines, certificates and the log level. A bad file changes nothing, and changes that need a restart are named in the log and in status.

Exit status: 0 after an orderly stop, 78 for a bad configuration, otherwise 1.`
}

func (*runCommand) Run(g *globals) error {
	// These stay caught until the end, so that an impatient second Ctrl-C cannot
	// interrupt the save.
	ctx, release := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer release()
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	signal.Ignore(syscall.SIGPIPE) // losing the log's reader must not lose the buffer

	if _, set := os.LookupEnv("GOGC"); !set {
		debug.SetGCPercent(gcPercent)
	}

	cfg, err := g.load()
	if err != nil {
		systemd.Failed(err.Error())
		return err
	}
	s := service{globals: g, cfg: cfg, level: zap.NewAtomicLevelAt(levels[cfg.Logging.Level])}
	s.log = newLogger(g.stderr, cfg.Logging.Format, s.level)
	if isReadOnly(cfg.StateDir) { // check, which runs outside the sandbox, cannot see this
		s.log.Error("state-dir is read-only, so no backlog can be saved", zap.String("stateDir", cfg.StateDir),
			zap.String("remedy", "Under systemd, a state-dir outside "+config.ServiceStateDir+" needs ReadWritePaths= (systemctl edit spillway)."))
	}
	if s.daemon, err = appliance.New(cfg, s.log); err == nil {
		err = s.run(ctx, hangups)
	}
	if err != nil {
		s.log.Error(err.Error())
		systemd.Failed(err.Error())
		return exitFailure
	}
	return nil
}

// service is a daemon with what connects it to the operating system.
type service struct {
	*globals
	cfg    *config.Config // as at the start
	level  zap.AtomicLevel
	log    *zap.Logger
	daemon *appliance.Daemon
}

func (s *service) run(ctx context.Context, hangups <-chan os.Signal) error {
	var helpers sync.WaitGroup
	defer helpers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	helpers.Go(func() {
		select {
		case <-s.daemon.Started():
			helpers.Go(func() { s.reloadOn(ctx, hangups) })
			systemd.Supervise(ctx, systemd.Service{Alive: s.daemon.Alive, Status: func() string { return statusLine(s.daemon.Status()) }})
		case <-ctx.Done():
		}
		systemd.Stopping(stopTime(s.cfg))
	})
	return s.daemon.Run(ctx)
}

// stopTime is the longest that an orderly stop may take: the drain, the save of a
// full buffer to slow flash, and a minute for the connections.
func stopTime(cfg *config.Config) time.Duration {
	const savedPerSecond = setting.MB
	save := setting.Seconds(cfg.Writer.Buffer.MaxBytes / savedPerSecond)
	return cfg.Writer.Drain.ShutdownTimeout.Duration() + save.Duration() + time.Minute
}

func (s *service) reloadOn(ctx context.Context, hangups <-chan os.Signal) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-hangups:
		}
		done := systemd.Reloading()
		if err := s.reload(); err != nil {
			for fault := range strings.SplitSeq(err.Error(), "\n") {
				s.log.Error("reload refused, nothing changed: " + fault)
			}
		}
		done()
	}
}

func (s *service) reload() error {
	next, err := s.load()
	if err != nil {
		return err
	}
	level := s.level.Level()
	s.level.SetLevel(levels[next.Logging.Level]) // first, since the reload logs its warnings
	if err := s.daemon.Reload(next); err != nil {
		s.level.SetLevel(level)
		return err
	}
	// The keys again, since the log names a problem only once in a while.
	s.log.Info("configuration reloaded", zap.Strings("needRestart", s.cfg.NeedsRestart(next)))
	return nil
}
