package wal

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

const (
	// DamagedDir is the directory in a log's that keeps damaged bytes.
	DamagedDir = "damaged"
	// maxKeptBytes caps it, as does a sixteenth of the log's own limit.
	maxKeptBytes = 16 << 20
)

// Damage is a run of bytes that holds no intact entry, or a number of records
// that are missing. Damage that costs records is reported in both ways.
type Damage struct {
	// File is the base name of the damaged file, or of the segment after the missing records.
	File          string
	Offset, Bytes int64
	// Kept is the path of a copy that has the bytes, if there was room for one.
	Kept string
	// Records were appended and cannot be read.
	Records int
}

// reportDamage reports what is new of a segment's damage.
func (l *Log) reportDamage(c contents) {
	var fresh []span
	l.mu.Lock()
	s := l.lookup(c.index)
	for _, bad := range c.damage {
		if s != nil && bad.to > s.reported {
			fresh, s.reported = append(fresh, span{max(bad.from, s.reported), bad.to}), bad.to
		}
	}
	l.mu.Unlock()
	l.report(segmentName(c.index), c.raw, fresh...)
}

// report keeps one copy for all the spans, since a shredded file may have thousands.
func (l *Log) report(file string, raw []byte, damage ...span) {
	var kept string
	if len(damage) > 0 && !l.cfg.ReadOnly {
		from, to := damage[0].from, damage[len(damage)-1].to
		kept = l.keep(fmt.Sprintf("%s-at-%d", file, from), raw[from:to])
	}
	for _, bad := range damage {
		if l.cfg.OnDamage != nil {
			l.cfg.OnDamage(Damage{File: file, Offset: int64(bad.from), Bytes: int64(bad.to - bad.from), Kept: kept})
		}
	}
}

// reportLost reports the records between two positions that should have met.
func (l *Log) reportLost(from, to Position) {
	if from.Until(to) > 0 && l.cfg.ReadOnly {
		// The writer may have released and deleted them since Open.
		if _, saved, err := l.readCheckpoint(); err == nil {
			from.Seq = max(from.Seq, saved.head.Seq)
		}
	}
	if n := from.Until(to); n > 0 && l.cfg.OnDamage != nil {
		l.cfg.OnDamage(Damage{File: segmentName(to.Segment), Records: n})
	}
}

// keep copies damaged bytes aside, in place of the oldest copies once the cap is
// reached. It returns the copy's path, or nothing: the backlog must drain regardless.
func (l *Log) keep(name string, bad []byte) string {
	limit := min(max(l.cfg.MaxBytes/16, 16*blockSize), maxKeptBytes)
	bad = bad[:min(int64(len(bad)), limit)]
	dir := filepath.Join(l.cfg.Dir, DamagedDir)
	path := filepath.Join(dir, name)
	if kept, err := os.ReadFile(path); err == nil && bytes.Equal(kept, bad) {
		return path // an earlier run found it too
	}
	if len(bad) == 0 || l.measureFree() != nil || l.free.Load()-int64(len(bad)) < l.cfg.MinFreeBytes {
		return ""
	}
	used := max(int64(len(bad)), blockSize)
	for _, copied := range slices.Backward(l.Kept()) {
		if used += max(copied.Size(), blockSize); used > limit && os.Remove(filepath.Join(dir, copied.Name())) != nil {
			return ""
		}
	}
	err := l.do(OpWrite, path, func() error {
		if err := os.MkdirAll(dir, dirMode); err != nil {
			return err
		}
		return os.WriteFile(path, bad, fileMode)
	})
	// The segment will be deleted, and this is then the only copy.
	if err != nil || l.sync(path) != nil {
		_ = os.Remove(path)
		return ""
	}
	return path
}

// Kept lists the copies of damaged bytes, oldest first, as far as it can.
func (l *Log) Kept() []os.FileInfo {
	var kept []os.FileInfo
	files, _ := os.ReadDir(filepath.Join(l.cfg.Dir, DamagedDir))
	for _, file := range files {
		if info, err := file.Info(); err == nil {
			kept = append(kept, info)
		}
	}
	slices.SortStableFunc(kept, func(a, b os.FileInfo) int { return a.ModTime().Compare(b.ModTime()) })
	return kept
}
