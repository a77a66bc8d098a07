package wal

import (
	"bytes"
	"sync"

	"github.com/klauspost/compress/zstd"
)

const (
	codecRaw = iota
	codecZstd
)

const (
	// minCompressed is the least data whose compression repays its fixed cost.
	minCompressed = 1 << 10
	// maxData is above the largest MQTT packet.
	maxData = 512 << 20
)

// The coders are made on first use, since most runs of most daemons need neither.
// With constant options their constructors cannot fail.
var (
	encoder = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
			zstd.WithWindowSize(128<<10), zstd.WithLowerEncoderMem(true), zstd.WithEncoderCRC(false))
		return e
	})
	decoder = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxData))
		return d
	})
)

// setData gives the frame its data, compressed where that pays. It may use
// scratch, and returns it for the next frame.
func (f *frame) setData(data, scratch []byte) []byte {
	f.codec, f.data = codecRaw, data
	if len(data) >= minCompressed {
		if scratch = encoder().EncodeAll(data, scratch[:0]); len(scratch) < len(data) {
			f.codec, f.data = codecZstd, scratch
		}
	}
	return scratch
}

// plainData returns the data as it was appended, in an allocation of its own.
func (f *frame) plainData() ([]byte, error) {
	switch f.codec {
	case codecRaw:
		return bytes.Clone(f.data), nil
	case codecZstd:
		return decoder().DecodeAll(f.data, nil)
	}
	return nil, errDamaged
}

// StoredSize is an upper bound on the disk space that an entry takes, short of
// data made to look like entries.
func StoredSize(e Entry) int64 {
	f := frame{seq: 1 << 63, count: uint64(e.Count), state: e.State}
	f.setData(e.Data, nil)
	return storedSize(len(f.appendTo(nil, "")))
}
