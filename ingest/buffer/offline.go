package buffer

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/spillway-edge/spillway/ingest"
	"github.com/spillway-edge/spillway/wal"
)

// Report is what Scan found in a log.
type Report struct {
	Dir string `json:"dir"`
	// Messages are intact and not known to be delivered.
	Messages int   `json:"messages"`
	Bytes    int64 `json:"bytes"`
	Segments int   `json:"segments"`
	// Oldest and Newest are when the first and the last of them were received.
	Oldest time.Time `json:"oldest,omitzero"`
	Newest time.Time `json:"newest,omitzero"`
	// Unreleased is the number of QoS 2 packet ids that are held.
	Unreleased int `json:"unreleased"`

	Damaged      bool  `json:"damaged"`
	DamagedBytes int64 `json:"damagedBytes"`
	LostToDamage int   `json:"lostToDamage"`
	// KeptBytes is what the daemon has kept aside of earlier damage.
	KeptBytes int64 `json:"keptBytes"`
}

// scanAttempts is more than the log needs to give up on a bad block.
const scanAttempts = 10

// Scan reads the whole backlog in a state directory, and hands take its messages,
// oldest first, and damaged whatever it cannot read. It changes nothing, and works
// beside a daemon, although it skips what that delivers and deletes meanwhile.
func Scan(stateDir string, take func([]ingest.Message) error, damaged func(wal.Damage)) (Report, error) {
	r := Report{Dir: (&Config{Dir: stateDir}).logDir()}
	log, err := openOffline(wal.Config{Dir: r.Dir, ReadOnly: true, OnDamage: func(d wal.Damage) {
		r.Damaged, r.DamagedBytes, r.LostToDamage = true, r.DamagedBytes+d.Bytes, r.LostToDamage+d.Records
		damaged(d)
	}})
	if err != nil {
		return r, err
	}
	usage := log.Usage()
	r.Bytes, r.Segments, r.Unreleased = usage.Bytes, usage.Segments, len(readUnreleased(log.State()))
	for _, file := range log.Kept() {
		r.KeptBytes += file.Size()
	}
	from, to := log.Bounds()
	for failures := 0; ; {
		q, next, err := readEntry(log, from, to, func(wal.Position, *ingest.Message, time.Duration) time.Time { return time.Time{} })
		if errors.Is(err, io.EOF) {
			return r, nil
		}
		if err != nil {
			if failures++; failures == scanAttempts {
				return r, err
			}
			continue
		}
		from, failures = next, 0
		for _, c := range q.chunks {
			if r.Messages == 0 {
				r.Oldest = c.messages[0].Time()
			}
			r.Messages, r.Newest = r.Messages+len(c.messages), c.messages[len(c.messages)-1].Time()
			if err := take(c.messages); err != nil {
				return r, err
			}
		}
	}
}

func openOffline(cfg wal.Config) (*wal.Log, error) {
	log, err := wal.Open(cfg)
	if err == nil && errors.Is(log.Refusal(), wal.ErrNewer) {
		err = fmt.Errorf("%w, and is left untouched; use the release that wrote it", wal.ErrNewer)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", cfg.Dir, err)
	}
	return log, nil
}

// Import appends JSON Lines to the backlog, and returns how many messages it
// added. It reads them twice: first to check that all are valid and fit the log's
// limits. It fails with ErrLocked while a daemon runs.
func Import(cfg Config, lines io.ReadSeeker) (imported int, err error) {
	lock, err := lockDir(cfg.Dir)
	if err != nil {
		return 0, err
	}
	defer lock.Close()

	readOnly := cfg.logConfig()
	readOnly.ReadOnly = true
	log, err := openOffline(readOnly)
	if err != nil {
		return 0, err
	}
	state, usage := log.State(), log.Usage()
	var size int64
	if err := readLines(lines, func(e wal.Entry) error {
		e.State = state
		size += wal.StoredSize(e)
		return nil
	}); err != nil {
		return 0, err
	}
	if size > usage.Room {
		return 0, fmt.Errorf("the messages take %s, and wal.max-bytes and wal.min-free-bytes leave room for %s",
			humanize.IBytes(uint64(size)), humanize.IBytes(uint64(usage.Room)))
	}

	if log, err = openOffline(cfg.logConfig()); err != nil {
		return 0, err
	}
	err = readLines(lines, func(e wal.Entry) error {
		e.State = state
		_, err := log.Append(e, false)
		if err == nil {
			imported += e.Count
		}
		return err
	})
	return imported, errors.Join(err, log.Close())
}

// maxLineBytes is above the largest MQTT packet in base64.
const maxLineBytes = 512 << 20

// readLines turns JSON Lines into entries, giving an id and a time to messages without.
func readLines(lines io.ReadSeeker, take func(wal.Entry) error) error {
	if _, err := lines.Seek(0, io.SeekStart); err != nil {
		return err
	}
	var (
		ids   ingest.IDSource
		group []ingest.Message
		size  int
		now   = time.Now()
	)
	flush := func() error {
		e := wal.Entry{Count: len(group), Data: appendGroup(nil, group, 0)}
		group, size = group[:0], 0
		return take(e)
	}
	scanner := bufio.NewScanner(lines)
	scanner.Buffer(make([]byte, 64<<10), maxLineBytes)
	number := 1
	for ; scanner.Scan(); number++ {
		// A byte order mark may start any line, where files were joined.
		line := bytes.TrimSpace(bytes.TrimPrefix(scanner.Bytes(), []byte("\ufeff")))
		if len(line) == 0 {
			continue
		}
		m, err := ingest.ParseLine(line)
		if err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
		if m.ID == (ingest.ID{}) {
			m.ID = ids.Next(now)
		}
		if m.ReceivedAt == 0 {
			m.ReceivedAt = now.UnixNano()
		}
		if group, size = append(group, m), size+m.Size(); size >= entryBytes {
			if err := flush(); err != nil {
				return err
			}
		}
	}
	if err := scanner.Err(); err != nil {
		return fmt.Errorf("line %d: %w", number, err)
	}
	if len(group) == 0 {
		return nil
	}
	return flush()
}
