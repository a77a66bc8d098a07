package wal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
)

// Version is the format that this release reads and writes. It covers the
// caller's data and state too.
const Version = 1

// ErrNewer means that a later release wrote the log.
var ErrNewer = errors.New("the log is in a newer format than this release reads")

var errDamaged = errors.New("damaged entry")

// Every version keeps this envelope, so that an older release can tell a newer
// entry from a damaged one.
const (
	versionAt  = 3
	lengthAt   = 4
	checksumAt = 8
	contentAt  = 12
)

var (
	marker = []byte("\xf5SW")
	// escaped stands for the marker inside content. No frame has version 0.
	escaped = []byte("\xf5SW\x00")
)

// frame is an entry as it is stored.
type frame struct {
	seq, count uint64
	state      []byte
	codec      byte
	data       []byte
}

func (f *frame) end() uint64 { return f.seq + f.count }

// appendTo appends the frame as the file with this base name stores it.
func (f *frame) appendTo(dst []byte, file string) []byte {
	start := len(dst)
	dst = append(append(dst, marker...), Version, 0, 0, 0, 0, 0, 0, 0, 0)
	dst = binary.AppendUvarint(dst, f.seq)
	dst = binary.AppendUvarint(dst, f.count)
	dst = binary.AppendUvarint(dst, uint64(len(f.state)))
	dst = append(append(append(dst, f.state...), f.codec), f.data...)
	if content := dst[start+contentAt:]; bytes.Contains(content, marker) {
		dst = append(dst[:start+contentAt], bytes.ReplaceAll(content, marker, escaped)...)
	}
	seal(dst[start:], file)
	return dst
}

// seal fills in the length and the checksum of a frame.
func seal(raw []byte, file string) {
	binary.LittleEndian.PutUint32(raw[lengthAt:], uint32(len(raw)-contentAt))
	binary.LittleEndian.PutUint32(raw[checksumAt:], checksum(raw, file))
}

func checksum(raw []byte, file string) uint32 {
	table := crc32.MakeTable(crc32.Castagnoli)
	sum := crc32.Checksum([]byte(file), table)
	sum = crc32.Update(sum, table, raw[:checksumAt])
	return crc32.Update(sum, table, raw[contentAt:])
}

// parseFrame reads the frame at the start of raw, and returns its size too.
func parseFrame(raw []byte, file string) (frame, int, error) {
	if len(raw) < contentAt || !bytes.HasPrefix(raw, marker) || raw[versionAt] == 0 {
		return frame{}, 0, errDamaged
	}
	length := binary.LittleEndian.Uint32(raw[lengthAt:])
	if int64(length) > int64(len(raw)-contentAt) {
		return frame{}, 0, errDamaged
	}
	raw = raw[:contentAt+int(length)]
	if binary.LittleEndian.Uint32(raw[checksumAt:]) != checksum(raw, file) {
		return frame{}, 0, errDamaged
	}
	if raw[versionAt] > Version {
		return frame{}, 0, ErrNewer
	}
	content := raw[contentAt:]
	if bytes.Contains(content, escaped) {
		content = bytes.ReplaceAll(content, escaped, marker)
	}
	var f frame
	var stateLen uint64
	for _, field := range []*uint64{&f.seq, &f.count, &stateLen} {
		var n int
		if *field, n = binary.Uvarint(content); n <= 0 {
			return frame{}, 0, errDamaged
		}
		content = content[n:]
	}
	if stateLen >= uint64(len(content)) || f.end() < f.seq {
		return frame{}, 0, errDamaged
	}
	f.state, f.codec, f.data = content[:stateLen], content[stateLen], content[stateLen+1:]
	return f, len(raw), nil
}

// span is a range of bytes in a segment.
type span struct{ from, to int }

// located is a frame and its place in a segment.
type located struct {
	frame
	span
}

// scan splits a segment into its intact frames and the damage between them.
// It finds frames by their marker, and only checks tidwall's length prefixes.
func scan(raw []byte, file string) (frames []located, damage []span, err error) {
	var done int    // all before it is accounted for
	var next uint64 // the record after the last frame's
	for at := 0; ; {
		skip := bytes.Index(raw[at:], marker)
		if skip < 0 {
			break
		}
		at += skip
		f, size, err := parseFrame(raw[at:], file)
		if errors.Is(err, ErrNewer) {
			return nil, nil, err
		}
		if err != nil || f.seq < next {
			at += len(marker)
			continue
		}
		var buf [binary.MaxVarintLen64]byte
		if before := bytes.TrimSuffix(raw[done:at], binary.AppendUvarint(buf[:0], uint64(size))); len(before) > 0 {
			damage = append(damage, span{done, done + len(before)})
		}
		frames = append(frames, located{f, span{at, at + size}})
		at += size
		done, next = at, f.end()
	}
	if done < len(raw) {
		damage = append(damage, span{done, len(raw)})
	}
	return frames, damage, nil
}

// storedSize is what a frame of this size takes behind tidwall's length prefix.
func storedSize(size int) int64 {
	var buf [binary.MaxVarintLen64]byte
	return int64(binary.PutUvarint(buf[:], uint64(size)) + size)
}
