package wal

import (
	"bytes"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"testing"

	"pgregory.net/rapid"
)

// disk watches a log through its hook, and knows what a power cut would leave.
type disk struct {
	t   fataler
	dir string
	// synced is each file as of its last fsync, and names the directory as of its.
	synced files
	names  []string
	// forgotten are files whose fsync failed. As on Linux, the next one writes
	// nothing of what was there, unless that is written again.
	forgotten map[string]bool
	// fault decides the fate of each operation.
	fault func(Op) error
}

func (d *disk) hook(op Op, path string) error {
	name, err := filepath.Base(path), d.fault(op)
	switch {
	case err != nil && op == OpWrite && len(name) == nameLen && !d.forgotten[name]:
		edit(d.t, path, func(raw []byte) []byte { return append(raw, "\x20\xf5SW\x01torn"...) })
	case err != nil && op == OpSync:
		d.forgotten[name] = true
	case err != nil:
	case op == OpWrite:
		delete(d.forgotten, name)
	case op == OpRename:
		d.synced[name[:nameLen]] = d.synced[name]
	case op == OpRemove && name == checkpointName:
		delete(d.synced, name)
	case op == OpSync && path == d.dir:
		d.names = slices.Sorted(maps.Keys(snapshot(d.t, d.dir)))
	case op == OpSync && !d.forgotten[name]:
		d.synced[name], _ = os.ReadFile(path)
	}
	return err
}

// afterPowerCut keeps what was synced, and of each other change what chance says.
func (d *disk) afterPowerCut(chance func() bool) files {
	now, left := snapshot(d.t, d.dir), files{}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Clone(d.names), maps.Keys(now))))) {
		raw, exists := now[name]
		if (!exists || !slices.Contains(d.names, name)) && chance() {
			continue
		}
		left[name] = d.synced[name]
		if unsynced, grew := bytes.CutPrefix(raw, left[name]); exists && !d.forgotten[name] && chance() {
			if left[name] = raw; grew && chance() {
				left[name] = raw[:len(raw)-len(unsynced)/2]
			}
		}
	}
	return left
}

// history is what a log has promised. Records are numbered as they are offered.
type history struct {
	offered int
	// appended were accepted, and the first durable of them are synced.
	appended []int
	durable  int
	// released counts the appended that need not be kept.
	released int
}

// judge requires of a recovered log all that is durable and not released, in
// order, and a state no older than that.
func (h *history) judge(s *subject) []int {
	s.t.Helper()
	got := s.all()
	if !slices.IsSorted(got) || len(slices.Compact(slices.Clone(got))) != len(got) || len(got) > 0 && got[len(got)-1] >= h.offered {
		s.t.Fatalf("records are out of order, repeated or invented: %v", got)
	}
	for _, n := range h.appended[min(h.released, h.durable):h.durable] {
		if !slices.Contains(got, n) {
			s.t.Fatalf("record %d is lost: %v", n, got)
		}
	}
	state, _ := strconv.Atoi(string(s.State()))
	if h.durable > 0 && state <= h.appended[h.durable-1] || len(got) > 0 && state <= got[len(got)-1] {
		s.t.Fatalf("the state %d is stale; durable %v, recovered %v", state, h.appended[:h.durable], got)
	}
	return got
}

// TestCrashAnywhere fails disk operations at random, and cuts the power before
// others: in appends, repairs, checkpoints, deletions, packing and recovery.
func TestCrashAnywhere(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		cfg := tempConfig(t)
		var h history
		d := &disk{t: t, dir: cfg.Dir, synced: files{}, forgotten: map[string]bool{}}
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		chance := func() bool { return random.IntN(2) == 0 }
		failing := rapid.SampledFrom([]int{0, 5, 30}).Draw(t, "percent of operations that fail")
		d.fault = func(op Op) error {
			if random.IntN(24) == 0 {
				h.judge(open(t, d.afterPowerCut(chance).restore(t)))
			}
			if op != OpRead && random.IntN(100) < failing {
				return []error{syscall.EIO, syscall.ENOSPC}[random.IntN(2)]
			}
			return nil
		}
		cfg.Hook = d.hook
		s := open(t, cfg)

		appendSome := func(t *rapid.T) {
			for range rapid.IntRange(1, 4).Draw(t, "entries") {
				from, sync := h.offered, chance()
				h.offered += 1 + random.IntN(3)
				if _, err := s.Append(entry(from, h.offered), sync); err == nil {
					if h.appended = append(h.appended, numbers(from, h.offered)...); sync {
						h.durable = len(h.appended)
					}
				}
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"append": appendSome, "append more": appendSome,
			"sync": func(*rapid.T) {
				if s.Sync() == nil {
					h.durable = len(h.appended)
				}
			},
			"deliver": func(t *rapid.T) {
				got, next, err := s.read(rapid.IntRange(1, 30).Draw(t, "records"))
				check(t, err)
				// An entry that failed is never read, and no other is skipped.
				wantRecords(t, got, h.appended[h.released:h.released+len(got)])
				h.released += len(got)
				s.Release(next)
				_ = s.Checkpoint()
			},
			"pack": func(*rapid.T) { _, _ = s.Pack() },
			"restart": func(*rapid.T) {
				if chance() {
					_ = s.Close()
				}
				if chance() {
					left := d.afterPowerCut(chance)
					cfg = left.restore(t)
					*d = disk{t, cfg.Dir, left, slices.Sorted(maps.Keys(left)), map[string]bool{}, d.fault}
					cfg.Hook = d.hook
				}
				s = open(t, cfg)
				got := h.judge(s)
				h.appended, h.released, h.durable = got, 0, 0
				if !s.last.failed { // recovery has synced all that it found
					h.durable = len(got)
				}
			},
		})
		d.fault = func(Op) error { return nil } // once the disk is well, the log is
		s.deliver(1 << 30)
		s.add(h.offered, h.offered+1, 1)
	})
}

func TestAFullDiskDrainsAndResumes(t *testing.T) {
	t.Parallel()
	s := open(t, tempConfig(t))
	s.add(0, 40, 2)
	full := true
	s.cfg.Hook = func(op Op, _ string) error { // as on copy-on-write, not even overwriting works
		if full && (op == OpWrite || op == OpCreate) {
			return syscall.ENOSPC
		}
		return nil
	}
	s = s.reopen()
	_, err := s.Append(entry(40, 41), true)
	wantError(t, err, syscall.ENOSPC)
	got, next, err := s.read(100)
	check(t, err)
	wantRecords(t, got, numbers(0, 40))
	s.Release(next)
	wantError(t, s.Checkpoint(), syscall.ENOSPC)
	want(t, "the segments left", len(segmentFiles(t, s.cfg.Dir)), 1)
	want(t, "the state", string(s.reopen().State()), "40")

	full = false
	s.add(40, 41, 1)
	wantRecords(t, s.reopen().all(), []int{40})
}

func TestAReadErrorLosesNothing(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		err            error
		others, giveUp bool
	}{
		"no file descriptors": {err: syscall.EMFILE},
		"the disk is away":    {err: syscall.EIO, others: true},
		"a bad block":         {err: syscall.EIO, giveUp: true},
	} {
		s := open(t, tempConfig(t))
		s.add(0, 40, 2)
		s.cfg.Hook = func(op Op, path string) error {
			if op == OpRead && path == s.path(1) || c.others {
				return c.err
			}
			return nil
		}
		var err error
		for range 2 * readAttempts {
			_, _, err = s.read(1)
		}
		want(t, name+": the segment is read block by block", err == nil, c.giveUp)
		s.cfg.Hook = nil
		wantRecords(t, s.all(), numbers(0, 40))
	}
}

func TestADeletedLogIsNoticed(t *testing.T) {
	t.Parallel()
	s := open(t, tempConfig(t))
	s.add(0, 1, 1)
	check(t, os.RemoveAll(s.cfg.Dir))
	_, err := s.Append(entry(1, 2), true)
	want(t, "writing to a deleted file fails", err != nil, true)
	s.add(1, 2, 1)
	wantRecords(t, s.reopen().all(), []int{1})
	wantRecords(t, s.all(), []int{1})
	_, lost := s.losses()
	want(t, "the records reported lost", lost, 1)
}

// The caller offers the records again, perhaps under other ids, so a survivor would be a copy.
func TestAnEntryWhoseFsyncFailedIsCutOff(t *testing.T) {
	t.Parallel()
	s := open(t, tempConfig(t))
	s.add(0, 1, 1)
	failing := []Op{OpSync, OpTruncate}
	s.cfg.Hook = func(op Op, _ string) error {
		if slices.Contains(failing, op) {
			return syscall.EIO
		}
		return nil
	}
	for range 2 { // the second time, only because the first entry is still there
		_, err := s.Append(entry(666, 667), true)
		wantError(t, err, syscall.EIO)
		failing = []Op{OpTruncate}
	}
	failing = nil
	s.add(1, 2, 1)
	wantRecords(t, s.reopen().all(), []int{0, 1})
}
