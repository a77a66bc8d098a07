package wal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	tidwall "github.com/tidwall/wal"
)

func TestAnOrderlyRestartRepeatsNothing(t *testing.T) {
	t.Parallel()
	s := open(t, tempConfig(t))
	s.add(0, 60, 4)
	wantRecords(t, s.deliver(27), numbers(0, 27))
	check(t, s.Close())

	s = s.reopen()
	head, end := s.Bounds()
	want(t, "the size", head.Until(end), 33)
	at, err := s.Append(entry(60, 61), false)
	check(t, err)
	want(t, "an old record is recovered", s.Recovered(head), true)
	want(t, "a new record is recovered", s.Recovered(at), false)
	wantRecords(t, s.deliver(100), numbers(27, 61))
	check(t, s.Close())
	want(t, "the files of a drained log", len(snapshot(t, s.cfg.Dir)), 1)

	s = s.reopen()
	wantRecords(t, s.all(), nil)
	want(t, "the state after a full drain", string(s.State()), "61")
	want(t, "reports of damage", len(s.damage), 0)
}

func TestSegmentsAreTidwalls(t *testing.T) {
	t.Parallel()
	s := open(t, tempConfig(t))
	s.add(0, 20, 1)
	s = s.reopen()
	s.add(20, 40, 1)
	log, err := tidwall.Open(s.cfg.Dir, &tidwall.Options{AllowEmpty: true})
	check(t, err)
	defer log.Close()
	for n := range 40 {
		raw, err := log.Read(uint64(n + 1))
		check(t, err)
		want(t, "the entry ends in its data", bytes.HasSuffix(raw, entry(n, n+1).Data), true)
	}
}

func TestAnUnusedLogLeavesNoTrace(t *testing.T) {
	t.Parallel()
	s := open(t, tempConfig(t))
	_, err := s.Append(Entry{}, true)
	check(t, errors.Join(err, s.Sync(), s.Checkpoint(), s.Close()))
	_, err = os.Stat(s.cfg.Dir)
	wantError(t, err, os.ErrNotExist)
}

func TestMaxBytes(t *testing.T) {
	t.Parallel()
	s := open(t, tempConfig(t))
	n := 0
	for ; ; n++ {
		if _, err := s.Append(entry(n, n+1), false); err != nil {
			wantError(t, err, ErrFull)
			break
		}
	}
	if used := s.Usage().Bytes; used > s.cfg.MaxBytes || used < s.cfg.MaxBytes*9/10 {
		t.Fatalf("a full log has %d of %d bytes", used, s.cfg.MaxBytes)
	}
	_, next, err := s.read(n / 2)
	check(t, err)
	s.Release(next) // without a checkpoint: Append makes its own room
	s.add(n, n+10, 1)
	wantRecords(t, s.deliver(1000), numbers(n/2, n+10))

	for range 2 {
		s.add(0, 20_000, 20_000) // larger than the limit
		_, err = s.Append(entry(0, 1), true)
		wantError(t, err, ErrFull)
		wantRecords(t, s.deliver(1<<30), numbers(0, 20_000))
	}
}

func TestMinFreeBytes(t *testing.T) {
	t.Parallel()
	s := open(t, tempConfig(t))
	s.add(0, 30, 1)
	s.cfg.MinFreeBytes = math.MaxInt64 / 2
	s = s.reopen()
	_, err := s.Append(entry(30, 31), true)
	wantError(t, err, ErrLowSpace)
	want(t, "room", s.Usage().Room, 0)

	_, err = s.Append(Entry{}, true)
	check(t, err)
	want(t, "the emptied state", len(s.reopen().State()), 0)
	wantRecords(t, s.deliver(100), numbers(0, 30))
}

func TestANewerLogIsLeftUntouched(t *testing.T) {
	t.Parallel()
	upgrade := func(raw []byte, name string) {
		raw = raw[max(0, bytes.Index(raw, marker)):]
		raw = raw[:contentAt+binary.LittleEndian.Uint32(raw[lengthAt:])]
		raw[versionAt]++
		seal(raw, name)
	}
	for _, name := range []string{checkpointName, segmentName(1)} {
		s := open(t, tempConfig(t))
		s.add(0, 2, 1)
		edit(t, filepath.Join(s.cfg.Dir, name), func(raw []byte) []byte {
			upgrade(raw, name)
			return append(raw, "and a torn tail"...)
		})
		before := snapshot(t, s.cfg.Dir)

		s = s.reopen()
		wantError(t, s.Refusal(), ErrNewer)
		_, err := s.Append(entry(2, 3), true)
		wantError(t, err, ErrNewer)
		_, err = s.Append(Entry{}, true)
		check(t, err)
		wantRecords(t, s.deliver(10), nil)
		check(t, s.Close())
		before.wantUnchanged(t, s.cfg.Dir)
		want(t, "reports of damage", len(s.damage), 0)
	}
}

func TestOpenReadsOnlyTheNewestSegment(t *testing.T) {
	t.Parallel()
	s := open(t, tempConfig(t))
	s.add(0, 100, 2)
	reads := 0
	s.cfg.Hook = func(op Op, path string) error {
		if op == OpRead && filepath.Base(path) != checkpointName {
			reads++
		}
		return nil
	}
	head, end := s.reopen().Bounds()
	want(t, "the size", head.Until(end), 100)
	if reads > 2 { // to find its end, and to sync it
		t.Fatalf("Open read %d of %d segments", reads, s.Usage().Segments)
	}
}

func TestReadOnlyBesideAWriter(t *testing.T) {
	t.Parallel()
	writer := open(t, tempConfig(t))
	writer.add(0, 50, 1)
	cfg := writer.cfg
	cfg.ReadOnly = true
	reader := open(t, cfg)

	writer.deliver(20)
	writer.add(50, 55, 1)
	before := snapshot(t, cfg.Dir)
	got := reader.deliver(100)
	wantRecords(t, got, numbers(min(got[0], 20), 50))
	want(t, "reports of damage", len(reader.damage), 0)
	_, err := reader.Append(entry(0, 1), true)
	wantError(t, err, ErrReadOnly)
	check(t, reader.Close())
	before.wantUnchanged(t, cfg.Dir)
}

func TestAWriteInProgressIsNoDamage(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		writer := open(t, tempConfig(t))
		writer.add(0, 2, 1)
		whole := readFile(t, writer.path(1))
		writeUpTo := func(missing int) { check(t, os.WriteFile(writer.path(1), whole[:len(whole)-missing], fileMode)) }
		writeUpTo(3)
		time.AfterFunc(writeGrace/2, func() { writeUpTo(1) })

		cfg := writer.cfg
		cfg.ReadOnly = true
		reader := open(t, cfg)
		wantRecords(t, reader.all(), []int{0})
		want(t, "reports of damage to a tail that grows", len(reader.damage), 0)
		want(t, "reports of damage to one that does not", len(open(t, cfg).damage), 1)
	})
}

func TestPack(t *testing.T) {
	t.Parallel()
	cfg := tempConfig(t)
	cfg.MaxBytes = 128 << 10
	s := open(t, cfg)
	s.add(0, 3, 1)
	cfg.ReadOnly = true
	reader := open(t, cfg)
	for n := 3; n < 2000; n++ {
		_, err := s.Append(entry(n, n+1), false)
		check(t, err)
	}
	wantRecords(t, s.deliver(7), numbers(0, 7))
	loose := s.Usage().Bytes
	for more := true; more; {
		var err error
		more, err = s.Pack()
		check(t, err)
	}
	if packed := s.Usage().Bytes; packed > loose/3 {
		t.Fatalf("%d bytes were packed into %d", loose, packed)
	}
	want(t, "the size on disk", s.reopen().Usage().Bytes, s.Usage().Bytes)
	wantRecords(t, s.reopen().all(), numbers(7, 2000))
	wantRecords(t, s.all(), numbers(7, 2000))
	wantRecords(t, reader.all()[:3], numbers(0, 3))
}

func TestTidwallForgetsDeletedSegments(t *testing.T) {
	t.Parallel()
	cfg := tempConfig(t)
	cfg.MaxBytes = 1 // a segment an entry
	s := open(t, cfg)
	s.add(0, 1, 1)
	first := s.tail
	for n := 1; n < 300; n++ {
		wantRecords(t, s.deliver(1), []int{n - 1})
		s.add(n, n+1, 1)
	}
	want(t, "tidwall was reopened", s.tail != first, true)
}

func TestTidwallsTruncationFilesAreRefused(t *testing.T) {
	t.Parallel()
	_, err := Open(files{segmentName(7) + ".START": nil}.restore(t))
	want(t, "Open fails", err != nil, true)
}

func BenchmarkOpen(b *testing.B) {
	cfg := tempConfig(b)
	cfg.MaxBytes = 1 << 30
	s := open(b, cfg)
	s.next = 15_001
	s.add(0, 200_000, 500)
	for index := range uint64(15_000) { // as many as a gigabyte of packed segments
		check(b, os.WriteFile(s.path(index+1), []byte{0}, fileMode))
	}
	for b.Loop() {
		s.reopen()
	}
}
