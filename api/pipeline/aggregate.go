package pipeline

import (
	"slices"
	"strconv"
	"strings"
	"unsafe"
)

// function is what a window computes.
type function string

const (
	count   function = "count"
	sum     function = "sum"
	average function = "avg"
	minimum function = "min"
	maximum function = "max"
	array   function = "array"
	last    function = "last"
)

func (f function) numeric() bool { return f == sum || f == average || f == minimum || f == maximum }

func (f function) combine(a, b number) number {
	switch {
	case f == sum || f == average:
		return a.plus(b)
	case f == minimum && b.compare(a) < 0, f == maximum && b.compare(a) > 0:
		return b
	}
	return a
}

// sample is what a window takes from one message.
type sample struct {
	value  string // JSON; it shares the message's memory
	number number
}

// aggregate is the state of a function over a queue of samples. Adding a sample
// and removing the oldest take constant time on average.
//
// Numbers form a queue of two stacks. Nothing is ever subtracted, so a huge value
// leaves no trace once it has left the window.
type aggregate struct {
	samples int

	older  []number // each is the result over itself and those before it; the oldest sample is last
	newer  []number // as they came; empty in a window that never removes any
	recent number   // the result over the samples that are not in older

	values     []string // array: all; last: one
	valueBytes int
}

// add takes a sample. Only a removable one may later be dropped by removeOldest.
func (a *aggregate) add(f function, s sample, removable bool) {
	switch {
	case f.numeric():
		if a.samples == len(a.older) {
			a.recent = s.number
		} else {
			a.recent = f.combine(a.recent, s.number)
		}
		if removable {
			a.newer = append(a.newer, s.number)
		}
	case f == array:
		a.values = append(a.values, strings.Clone(s.value))
		a.valueBytes += len(s.value)
	case f == last:
		a.values = append(a.values[:0], strings.Clone(s.value))
		a.valueBytes = len(s.value)
	}
	a.samples++
}

func (a *aggregate) removeOldest(f function) {
	a.samples--
	switch {
	case f.numeric():
		if len(a.older) == 0 {
			a.older, a.newer = a.newer, a.older
			slices.Reverse(a.older)
			for i := 1; i < len(a.older); i++ {
				a.older[i] = f.combine(a.older[i], a.older[i-1])
			}
		}
		a.older = a.older[:len(a.older)-1]
	case f == array:
		a.valueBytes -= len(a.values[0])
		a.values[0], a.values = "", a.values[1:]
	}
}

// result returns the function's value over at least one sample as JSON, or false
// if a sum overflowed.
func (a *aggregate) result(f function) ([]byte, bool) {
	switch {
	case f.numeric():
		n := a.recent // the newest sample is never in older
		if len(a.older) > 0 {
			n = f.combine(a.older[len(a.older)-1], n)
		}
		if f == average {
			n = number{high: n.high / float64(a.samples)}
		}
		return n.json()
	case f == array:
		list := append(make([]byte, 0, a.valueBytes+len(a.values)+1), '[')
		for _, value := range a.values {
			list = append(append(list, value...), ',')
		}
		list[len(list)-1] = ']'
		return list, true
	case f == last:
		return []byte(a.values[0]), true
	}
	return strconv.AppendInt(nil, int64(a.samples), 10), true
}

// bytes is the memory that the aggregate refers to.
func (a *aggregate) bytes() int {
	return (cap(a.older)+cap(a.newer))*int(unsafe.Sizeof(number{})) + cap(a.values)*int(unsafe.Sizeof("")) + a.valueBytes
}
