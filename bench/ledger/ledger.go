// Package ledger is an independent record of what must, may and must not be in
// MongoDB, and the judge of what is there. It imports no package of the product.
//
// The ledger makes the messages itself: each is a function of the seed and its
// sequence number. So it checks every byte, yet keeps only one for each message.
package ledger

import (
	"bytes"
	"cmp"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
)

// Options shape the readings.
type Options struct {
	Seed   uint64
	Prefix string // of every topic; "sensors"
	Topics int    // how many; 100
	Size   int    // pad each payload to this many bytes; unpadded, one has about 110
}

type verdict byte

const (
	may verdict = iota
	must
	mustNot
)

// Ledger is safe for concurrent use.
type Ledger struct {
	options Options

	mu       sync.Mutex
	verdicts []verdict // by sequence number
}

// New returns an empty ledger.
func New(o Options) *Ledger {
	o.Prefix, o.Topics = cmp.Or(o.Prefix, "sensors"), cmp.Or(o.Topics, 100)
	return &Ledger{options: o}
}

// Reading is a message to publish.
type Reading struct {
	Seq     int // counts from 0
	Topic   string
	Payload []byte // JSON, with Seq in the field "seq"
}

// Next issues a reading. From now on it may be stored.
func (l *Ledger) Next() Reading {
	l.mu.Lock()
	seq := len(l.verdicts)
	l.verdicts = append(l.verdicts, may)
	l.mu.Unlock()
	return l.reading(seq)
}

// Len returns how many readings have been issued.
func (l *Ledger) Len() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.verdicts)
}

// Must records that the readings from, up to but not including to, have to be stored.
func (l *Ledger) Must(from, to int) { l.set(from, to, must) }

// MustNot records that the readings from, up to but not including to, have to be absent.
func (l *Ledger) MustNot(from, to int) { l.set(from, to, mustNot) }

func (l *Ledger) set(from, to int, v verdict) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for seq := from; seq < to; seq++ {
		l.verdicts[seq] = v
	}
}

const seqPrefix = `{"seq":`

func (l *Ledger) reading(seq int) Reading {
	random := rand.NewPCG(l.options.Seed, uint64(seq))
	r, machine := random.Uint64(), seq%l.options.Topics
	payload := fmt.Appendf(make([]byte, 0, max(128, l.options.Size)),
		seqPrefix+`%d,"ts":%d,"machine":"m%03d","temperature":%d.%02d,"pressure":%d.%03d,"rpm":%d,"status":"ok"`,
		seq, 1_800_000_000_000+int64(seq), machine, 20+r%60, r>>8%100, 1+r>>16%8, r>>24%1000, 1000+r>>40%2000)
	if room := l.options.Size - len(payload) - len(`,"pad":""}`); room > 0 {
		payload = append(payload, `,"pad":"`...)
		for range room {
			payload = append(payload, 'a'+byte(random.Uint64()%26))
		}
		payload = append(payload, '"')
	}
	return Reading{seq, fmt.Sprintf("%s/line%d/m%03d", l.options.Prefix, machine/10, machine), append(payload, '}')}
}

// Seq returns the sequence number that a payload claims, if it looks like a reading.
func Seq(payload []byte) (seq int, ok bool) {
	rest, ok := bytes.CutPrefix(payload, []byte(seqPrefix))
	digits, _, _ := bytes.Cut(rest, []byte(","))
	seq, err := strconv.Atoi(string(digits))
	return seq, ok && err == nil && seq >= 0
}
