package buffer

import (
	"math"
	"time"
)

// Status is a snapshot of the buffer.
type Status struct {
	// Size is all messages that wait, in memory or in the log.
	Size int `json:"size"`
	// Capacity bounds the messages in memory. It is 0 under durable, which counts only bytes.
	Capacity int `json:"capacity"`
	// Bytes and MaxBytes are of the memory buffer, or under durable of the log.
	Bytes    int64  `json:"bytes"`
	MaxBytes int64  `json:"maxBytes"`
	Strategy string `json:"strategy"`
	// Fill is from 0 to 1, of the ceiling that would cause backpressure or drops.
	Fill         float64 `json:"fill"`
	Backpressure bool    `json:"backpressure"`

	OldestAgeSeconds float64 `json:"oldestAgeSeconds"`
	// SecondsUntilFull is nil unless the buffer is filling, and SecondsUntilDrained
	// unless it is emptying.
	SecondsUntilFull    *float64 `json:"secondsUntilFull,omitempty"`
	SecondsUntilDrained *float64 `json:"secondsUntilDrained,omitempty"`

	// LogMessages is the part of Size that is in the log.
	LogMessages int   `json:"logMessages"`
	LogBytes    int64 `json:"logBytes"`
	LogMaxBytes int64 `json:"logMaxBytes"`

	// These count from the start of the run.
	Accepted     uint64 `json:"accepted"`
	Dropped      uint64 `json:"dropped"`
	DamagedBytes uint64 `json:"damagedBytes"`
	LostToDamage uint64 `json:"lostToDamage"`
}

// Status does not touch the disk.
func (b *Buffer) Status() Status {
	b.mu.Lock()
	defer b.mu.Unlock()
	usage := b.log.Usage()
	s := Status{
		Size: b.len(), Capacity: b.cfg.Capacity, Bytes: b.back.bytes, MaxBytes: int64(b.cfg.MaxBytes),
		Strategy: b.cfg.Strategy, Fill: b.fill(), Backpressure: b.blocked(),
		LogMessages: b.len() - b.back.len, LogBytes: usage.Bytes, LogMaxBytes: int64(b.cfg.Log.MaxBytes),
		Accepted: b.counters.accepted.Get(), Dropped: b.counters.dropped.Get(),
		DamagedBytes: b.counters.damagedBytes.Get(), LostToDamage: b.counters.lost.Get(),
	}
	if b.cfg.Durable {
		s.Capacity, s.Bytes, s.MaxBytes = 0, usage.Pending, s.LogMaxBytes
	}
	if s.Size > 0 {
		s.OldestAgeSeconds = time.Since(b.oldest()).Round(time.Millisecond).Seconds()
	}
	s.SecondsUntilFull, s.SecondsUntilDrained = b.trend.forecast(sample{time.Now(), s.Size, s.Fill})
	return s
}

func (b *Buffer) oldest() time.Time {
	switch {
	case b.front.len > 0:
		return b.front.chunks[0].arrived
	case b.hasMiddle():
		return b.middleSince
	}
	return b.back.chunks[0].arrived
}

// Fill returns how much is used, from 0 to 1, of the ceiling that would cause
// backpressure or drops.
func (b *Buffer) Fill() float64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.fill()
}

func (b *Buffer) fill() float64 {
	if b.blocked() {
		return 1
	}
	if !b.cfg.Durable && b.cfg.Strategy != Spill {
		return b.backFill()
	}
	usage := b.log.Usage()
	fill := float64(usage.Pending) / float64(max(1, usage.Pending+usage.Room))
	if usage.Room < b.back.bytes { // the next spill may not fit
		return max(fill, b.backFill())
	}
	return fill
}

func (b *Buffer) backFill() float64 {
	if b.back.len == 0 {
		return 0
	}
	return min(1, max(float64(b.back.len)/float64(b.cfg.Capacity), float64(b.back.bytes)/float64(b.cfg.MaxBytes)))
}

type sample struct {
	at   time.Time
	size int
	fill float64
}

// trend is the recent samples of a backlog, oldest first.
type trend []sample

const trendSamples = 30

func (t *trend) add(s sample) {
	if s.size == 0 {
		*t = (*t)[:0] // the past says nothing about the next backlog
	} else if len(*t) == trendSamples {
		*t = append((*t)[:0], (*t)[1:]...)
	}
	*t = append(*t, s)
}

// forecast extends the line from the oldest sample through now.
func (t trend) forecast(now sample) (untilFull, untilDrained *float64) {
	if now.fill >= 1 {
		return new(0.0), nil
	}
	if len(t) == 0 || now.size == 0 {
		return nil, nil
	}
	then := t[0]
	seconds := now.at.Sub(then.at).Seconds()
	switch {
	case now.size > then.size && now.fill > then.fill:
		return new(math.Ceil(seconds * (1 - now.fill) / (now.fill - then.fill))), nil
	case now.size < then.size:
		return nil, new(math.Ceil(seconds * float64(now.size) / float64(then.size-now.size)))
	}
	return nil, nil
}
