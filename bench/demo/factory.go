package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/spillway-edge/spillway/bench/rig"
)

// tick is how often every sensor reports.
const tick = 500 * time.Millisecond

// sensor swings slowly around its set point, with some noise.
type sensor struct {
	name, unit      string
	setPoint, swing float64
}

// line is a production line that runs, and jams now and then.
type line struct {
	topic   string
	phase   float64
	state   string
	speed   float64 // 0 to 1; it lags the state
	produce float64
}

type factory []*line

var sensors = []sensor{
	{"oven/temperature", "°C", 180, 6},
	{"press/pressure", "bar", 120, 15},
	{"press/vibration", "mm/s", 2.8, 0.9},
	{"conveyor/speed", "m/s", 1.2, 0.05},
}

func newFactory() factory {
	return factory{{topic: "sensors/line1/", speed: 1}, {topic: "sensors/line2/", speed: 1, phase: 2}}
}

// step returns what the factory publishes at one tick.
func (f factory) step(now time.Time) []rig.Message {
	var messages []rig.Message
	for _, l := range f {
		report := func(name, unit string, value float64) {
			payload := fmt.Appendf(nil, `{"value":%g,"unit":%q,"ts":%d}`, math.Round(value*100)/100, unit, now.UnixMilli())
			messages = append(messages, rig.Message{Topic: l.topic + name, Payload: payload, QoS: 1})
		}
		if l.advance() {
			payload := fmt.Appendf(nil, `{"value":%q,"ts":%d}`, l.state, now.UnixMilli())
			messages = append(messages, rig.Message{Topic: l.topic + "conveyor/state", Payload: payload, QoS: 1, Retain: true})
		}
		for i, s := range sensors {
			value := s.setPoint + s.swing*(math.Sin(l.phase/float64(i+1))+rand.NormFloat64()/8)
			if i > 0 { // all but the oven stop with the line
				value *= l.speed
			}
			report(s.name, s.unit, value)
		}
		report("packer/count", "pcs", math.Floor(l.produce))
	}
	return messages
}

// advance moves the line on by a tick, and reports whether its state changed.
func (l *line) advance() bool {
	before := l.state
	switch chance := rand.Float64(); {
	case l.state == "" || l.state == "jammed" && chance < 0.08:
		l.state = "running"
	case chance > 0.99:
		l.state = "jammed"
	}
	target := 0.0
	if l.state == "running" {
		target = 1
	}
	l.speed += (target - l.speed) / 3
	l.phase += 0.15
	l.produce += l.speed
	return l.state != before
}
