package cli

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/spillway-edge/spillway/ingest"
	"github.com/spillway-edge/spillway/ingest/buffer"
	"github.com/spillway-edge/spillway/wal"
)

type walCommand struct {
	Inspect walInspectCommand `cmd:"" help:"Show the size, age and damage of the backlog."`
	Verify  walVerifyCommand  `cmd:"" help:"List all damage to the backlog, and exit with 1 if there is any."`
	Export  walExportCommand  `cmd:"" help:"Write the backlog to standard output as JSON Lines."`
	Import  walImportCommand  `cmd:"" help:"Add JSON Lines to the backlog of a stopped daemon."`
}

type walInspectCommand struct {
	JSON bool `help:"Print JSON."`
}

func (c *walInspectCommand) Run(g *globals) error {
	r, err := g.scanLog(skipMessages, io.Discard)
	if err != nil {
		return err
	}
	if c.JSON {
		return json.NewEncoder(g.stdout).Encode(r)
	}
	out := bufio.NewWriter(g.stdout)
	fmt.Fprintf(out, "log       %s\nmessages  %d\nsize      %s in %d segments\n", r.Dir, r.Messages, humanize.IBytes(uint64(r.Bytes)), r.Segments)
	if r.Messages > 0 {
		fmt.Fprintf(out, "oldest    %s (%s)\n", r.Oldest.Format(time.RFC3339), humanize.Time(r.Oldest))
		fmt.Fprintf(out, "newest    %s (%s)\n", r.Newest.Format(time.RFC3339), humanize.Time(r.Newest))
	}
	if r.Unreleased > 0 {
		fmt.Fprintf(out, "QoS 2     %d packet ids held\n", r.Unreleased)
	}
	fmt.Fprintf(out, "damage    %s\n", describeDamage(r))
	if r.KeptBytes > 0 {
		fmt.Fprintf(out, "kept      %s of earlier damage, in %s/%s\n", humanize.IBytes(uint64(r.KeptBytes)), r.Dir, wal.DamagedDir)
	}
	return out.Flush()
}

type walVerifyCommand struct{}

func (walVerifyCommand) Run(g *globals) error {
	r, err := g.scanLog(skipMessages, g.stdout)
	if err != nil {
		return err
	}
	if !r.Damaged {
		_, err = fmt.Fprintf(g.stdout, "ok: %d messages, all intact\n", r.Messages)
		return err
	}
	fmt.Fprintf(g.stdout, "damaged: %s. The daemon delivers the %d intact messages unaided.\n", describeDamage(r), r.Messages)
	return exitFailure
}

type walExportCommand struct{}

func (walExportCommand) Run(g *globals) error {
	out := bufio.NewWriterSize(g.stdout, 256<<10)
	var line []byte
	_, err := g.scanLog(func(messages []ingest.Message) error {
		for i := range messages {
			line = append(messages[i].AppendLineFields(append(line[:0], '{')), "}\n"...)
			if _, err := out.Write(line); err != nil {
				return err
			}
		}
		return nil
	}, g.stderr)
	if err != nil {
		return err
	}
	return out.Flush()
}

// scanLog hands take the backlog, and writes a line to damage for each thing that it skips.
func (g *globals) scanLog(take func([]ingest.Message) error, damage io.Writer) (buffer.Report, error) {
	dir, err := g.stateDir()
	if err != nil {
		return buffer.Report{}, err
	}
	return buffer.Scan(dir, take, func(d wal.Damage) {
		if d.Records > 0 {
			fmt.Fprintf(damage, "%s: %d messages are missing in or before it\n", d.File, d.Records)
		} else {
			fmt.Fprintf(damage, "%s: %d damaged bytes at offset %d\n", d.File, d.Bytes, d.Offset)
		}
	})
}

func skipMessages([]ingest.Message) error { return nil }

func describeDamage(r buffer.Report) string {
	if !r.Damaged {
		return "none"
	}
	return fmt.Sprintf("%d bytes, and %d messages known to be lost", r.DamagedBytes, r.LostToDamage)
}

type walImportCommand struct {
	File string `arg:"" optional:"" default:"-" help:"An export, dead-letters.jsonl, or any lines with topic and payload; - is standard input."`
}

func (c *walImportCommand) Run(g *globals) error {
	lines, err := c.open(g.stdin) // before load gives up root's rights
	if err != nil {
		return err
	}
	defer lines.Close()
	cfg, err := g.load()
	if err != nil {
		return err
	}
	if err := becomeOwner(cfg.StateDir); err != nil {
		return err
	}
	n, err := buffer.Import(buffer.Config{Dir: cfg.StateDir, Log: cfg.WAL}, lines)
	switch {
	case errors.Is(err, buffer.ErrLocked):
		return fmt.Errorf("nothing was imported: a daemon is running on %s and has locked it; stop the daemon first", cfg.StateDir)
	case err != nil && n == 0:
		return fmt.Errorf("nothing was imported: %w", err)
	case err != nil:
		return fmt.Errorf("the import failed after %d messages: %w", n, err)
	}
	_, err = fmt.Fprintf(g.stdout, "imported %d messages; the daemon delivers them after its next start\n", n)
	return err
}

// becomeOwner makes root act as the owner of the directory, whoever that is, so that
// the daemon can use the files that an import leaves there.
func becomeOwner(dir string) error {
	var stat syscall.Stat_t
	if os.Geteuid() != 0 || syscall.Stat(dir, &stat) != nil || stat.Uid == 0 {
		return nil
	}
	if err := errors.Join(syscall.Setegid(int(stat.Gid)), syscall.Seteuid(int(stat.Uid))); err != nil {
		return fmt.Errorf("cannot act as the owner of %s: %w", dir, err)
	}
	return nil
}

// open returns the input as a file that can be read twice: a pipe is copied to a temporary one.
func (c *walImportCommand) open(stdin io.Reader) (*os.File, error) {
	if c.File != "-" {
		file, err := os.Open(c.File)
		if err != nil {
			return nil, err
		}
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			return file, nil
		}
		defer file.Close()
		stdin = file
	}
	spool, err := os.CreateTemp("", "spillway-import")
	if err != nil {
		return nil, err
	}
	if err = os.Remove(spool.Name()); err == nil {
		_, err = io.Copy(spool, stdin)
	}
	if err != nil {
		return nil, errors.Join(err, spool.Close())
	}
	return spool, nil
}
