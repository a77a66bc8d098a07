package wal

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"testing"

	"pgregory.net/rapid"
)

// smallLog returns the files of a log that was killed with 40 records in entries of 2.
func smallLog(t fataler) files {
	s := open(t, tempConfig(t))
	s.add(0, 40, 2)
	return snapshot(t, s.cfg.Dir)
}

// without returns the records of smallLog, less those of the frames that touched names.
func without(t fataler, raw []byte, name string, touched func(span) bool) []int {
	frames, _, err := scan(raw, name)
	check(t, err)
	return slices.DeleteFunc(numbers(0, 40), func(n int) bool {
		return slices.ContainsFunc(frames, func(f located) bool { return touched(f.span) && uint64(n) >= f.seq && uint64(n) < f.end() })
	})
}

// wantUsable requires that a recovered log has these records, and goes on working.
func (s *subject) wantUsable(records []int) {
	s.t.Helper()
	wantRecords(s.t, s.all(), records)
	s.add(100, 104, 2)
	wantRecords(s.t, s.reopen().all(), append(records, 100, 101, 102, 103))
}

func TestATailCutAtAnyByte(t *testing.T) {
	t.Parallel()
	log := smallLog(t)
	paths := segmentFiles(t, log.restore(t).Dir)
	name := filepath.Base(paths[len(paths)-1])
	whole := log[name]
	for size := range whole {
		intact := without(t, whole, name, func(f span) bool { return f.to > size })
		// What follows the cut: nothing, zeros, or garbage with a marker.
		filler := [][]byte{nil, make([]byte, 200), []byte("\xff\xff\xff\xf5SW\x01\xff\xff\xff\x7fgarbage")}[size%3]
		if len(filler) > 0 && filler[0] == whole[size] {
			filler = nil
		}
		log[name] = slices.Concat(whole[:size], filler)
		s := open(t, log.restore(t))
		want(t, "the state", string(s.State()), strconv.Itoa(len(intact)))
		s.wantUsable(intact)
	}
}

func TestDamageCostsOnlyWhatItTouches(t *testing.T) {
	t.Parallel()
	pristine := smallLog(t)
	paths := segmentFiles(t, pristine.restore(t).Dir)
	rapid.Check(t, func(t *rapid.T) {
		name := filepath.Base(rapid.SampledFrom(paths).Draw(t, "segment"))
		whole := pristine[name]
		from := rapid.IntRange(0, len(whole)-1).Draw(t, "from")
		to := rapid.IntRange(from+1, min(len(whole), from+60)).Draw(t, "to")
		middle := bytes.Clone(whole[from:to])
		switch rapid.SampledFrom([]string{"flip", "cut", "insert"}).Draw(t, "kind") {
		case "flip":
			for i := range middle {
				middle[i] ^= rapid.ByteMin(1).Draw(t, "bits")
			}
		case "cut":
			middle = nil
		case "insert":
			middle, to = bytes.Repeat([]byte{0xee}, len(middle)), from
		}
		damaged := slices.Concat(whole[:from], middle, whole[to:])
		cfg := pristine.restore(t)
		check(t, os.WriteFile(filepath.Join(cfg.Dir, name), damaged, fileMode))

		// A cut may splice equal bytes together, so the judge is whether a frame is still there.
		intact := without(t, whole, name, func(f span) bool { return !bytes.Contains(damaged, whole[f.from:f.to]) })
		s := open(t, cfg)
		wantRecords(t, s.all(), intact)
		_, lost := s.losses()
		if len(intact) > 0 && intact[len(intact)-1] == 39 { // a lost tail need not have been acknowledged
			want(t, "the records reported lost", lost, 40-len(intact))
		}
		for _, d := range s.damage {
			if d.Bytes > 0 && !bytes.Contains(readFile(t, d.Kept), damaged[d.Offset:d.Offset+d.Bytes]) {
				t.Fatalf("%+v does not keep the damaged bytes", d)
			}
		}
		if len(middle) > 0 && len(s.damage) == 0 {
			t.Fatalf("the damage was not reported")
		}
		s.wantUsable(intact)
	})
}

func TestAMissingOrEmptySegment(t *testing.T) {
	t.Parallel()
	s := open(t, tempConfig(t))
	s.add(0, 40, 2)
	check(t, s.Close())
	pristine := snapshot(t, s.cfg.Dir)
	for _, path := range segmentFiles(t, s.cfg.Dir) {
		name := filepath.Base(path)
		intact := without(t, pristine[name], name, func(span) bool { return true })
		for _, lose := range []func(string) error{os.Remove, func(path string) error { return os.Truncate(path, 0) }} {
			cfg := pristine.restore(t)
			check(t, lose(filepath.Join(cfg.Dir, name)))
			s := open(t, cfg)
			wantRecords(t, s.all(), intact)
			_, lost := s.losses()
			want(t, "the records reported lost", lost, 40-len(intact))
			s.wantUsable(intact)
		}
	}
}

func TestADamagedCheckpointOnlyRepeats(t *testing.T) {
	t.Parallel()
	s := open(t, tempConfig(t))
	s.add(0, 40, 2)
	s.deliver(15)
	check(t, s.Close())
	log := snapshot(t, s.cfg.Dir)
	whole := log[checkpointName]
	for at := range whole {
		flipped := bytes.Clone(whole)
		flipped[at] ^= 0x10
		for _, raw := range [][]byte{flipped, whole[:at]} {
			log[checkpointName] = raw
			s := open(t, log.restore(t))
			oldest := s.all()[0]
			damaged, lost := s.losses()
			want(t, "the damaged bytes", damaged, int64(len(raw)))
			want(t, "the records reported lost", lost, 0)
			s.wantUsable(numbers(min(oldest, 15), 40))
		}
	}
}

func TestANewRecordNeverLooksDelivered(t *testing.T) {
	t.Parallel()
	for _, unreadable := range []bool{false, true} {
		s := open(t, tempConfig(t))
		s.add(0, 2, 1)
		s.deliver(2)
		check(t, os.Truncate(s.path(1), 0)) // the checkpoint outlived the tail
		s.cfg.Hook = func(op Op, path string) error {
			if unreadable && op == OpRead && filepath.Base(path) == checkpointName {
				return syscall.EIO
			}
			return nil
		}
		s = s.reopen()
		s.add(2, 3, 1)
		s.cfg.Hook = nil
		wantRecords(t, s.reopen().all(), []int{2})
	}
}

func TestNothingPassesForAnEntry(t *testing.T) {
	t.Parallel()
	forged := frame{seq: 1, count: 1, data: []byte("666\n")}
	payload := append(forged.appendTo(nil, segmentName(1)), "\xf5SW\x00 padding"...)
	s := open(t, tempConfig(t))
	at, err := s.Append(Entry{Count: 1, Data: payload}, true)
	check(t, err)
	_, err = s.Read(at, at.Add(1), func(_ Position, e Entry) error {
		want(t, "the payload", string(e.Data), string(payload))
		return nil
	})
	check(t, err)
	edit(t, s.path(1), func(raw []byte) []byte { return raw[:len(raw)-1] })
	wantRecords(t, s.reopen().all(), nil)

	// After a power cut a file may show the blocks of a deleted one, or its own twice.
	log := smallLog(t)
	paths := segmentFiles(t, log.restore(t).Dir)
	name := filepath.Base(paths[len(paths)-1])
	log[name] = slices.Concat(log[name], log[segmentName(1)], log[name][:30])
	log[segmentName(999)] = log[segmentName(1)]
	s = open(t, log.restore(t))
	wantRecords(t, s.all(), numbers(0, 40))
	want(t, "the state", string(s.State()), "40")
}

func TestKeptDamageIsCappedAndCountedOnce(t *testing.T) {
	t.Parallel()
	log := smallLog(t)
	const garbage = 30 << 10
	segments := 0
	for name, raw := range log {
		if name != checkpointName {
			log[name] = append(raw, bytes.Repeat([]byte{0xee}, garbage)...)
			segments++
		}
	}
	s := open(t, log.restore(t))
	wantRecords(t, s.all(), numbers(0, 40))
	damaged, _ := s.losses()
	want(t, "the damaged bytes", damaged, int64(segments*garbage))
	want(t, "the copies under a cap of 64 KB", len(s.Kept()), 2)
}

func TestAnEntryThatItsReaderRejectsIsDamage(t *testing.T) {
	t.Parallel()
	s := open(t, tempConfig(t))
	s.add(0, 4, 2)
	head, end := s.Bounds()
	next, err := s.Read(head, end, func(at Position, _ Entry) error {
		if at == head {
			return errDamaged
		}
		return nil
	})
	check(t, err)
	want(t, "the next position", next, end)
	damaged, lost := s.losses()
	want(t, "the damage is reported", damaged > 0 && lost == 2, true)
}

func FuzzScan(f *testing.F) {
	for _, raw := range smallLog(f) {
		f.Add(raw)
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		// Around a real frame, and inside one, so that the checksum does not stop the fuzzer.
		inner := frame{seq: 1 << 62, count: 1, state: raw, codec: codecZstd, data: raw}
		frames, _, err := scan(append(inner.appendTo(bytes.Clone(raw), "fuzz"), raw...), "fuzz")
		check(t, err)
		if len(frames) != 1 || !bytes.Equal(frames[0].state, raw) || !bytes.Equal(frames[0].data, raw) {
			t.Fatalf("got %+v", frames)
		}
		sealed := append([]byte("\xf5SW\x01\x00\x00\x00\x00\x00\x00\x00\x00"), raw...)
		seal(sealed, "fuzz")
		_, _, _ = parseFrame(sealed, "fuzz")

		frames, damage, _ := scan(raw, segmentName(1))
		for _, f := range frames {
			_, _ = f.plainData()
			for _, bad := range damage {
				want(t, "a frame overlaps damage", bad.from < f.to && f.from < bad.to, false)
			}
		}
	})
}
