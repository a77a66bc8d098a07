package pipeline

import (
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/spillway-edge/spillway/ingest"
)

// integers favours neighbours that a float64 cannot tell apart.
var integers = rapid.Custom(func(t *rapid.T) *big.Int {
	n := new(big.Int).Lsh(big.NewInt(rapid.Int64Range(-2, 2).Draw(t, "factor")), rapid.SampledFrom([]uint{0, 53, 63, 75}).Draw(t, "shift"))
	return n.Add(n, big.NewInt(rapid.Int64Range(-3, 3).Draw(t, "offset")))
})

// naive computes a function from all the samples of a window.
func naive(f function, samples []*big.Int) string {
	total, texts := new(big.Int), []string{}
	for _, n := range samples {
		total.Add(total, n)
		texts = append(texts, n.String())
	}
	rounded, _ := total.Float64()
	mean, _ := number{high: rounded / float64(len(samples))}.json()
	return map[function]string{
		count: strconv.Itoa(len(samples)), sum: total.String(), average: string(mean),
		minimum: slices.MinFunc(samples, (*big.Int).Cmp).String(), maximum: slices.MaxFunc(samples, (*big.Int).Cmp).String(),
		array: "[" + strings.Join(texts, ",") + "]", last: texts[len(texts)-1],
	}[f]
}

func TestConditionsAgreeWithBigIntegers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, b := integers.Draw(t, "value"), integers.Draw(t, "operand")
		order := a.Cmp(b)
		for operator, want := range map[string]bool{">": order > 0, ">=": order >= 0, "<": order < 0, "<=": order <= 0, "==": order == 0, "!=": order != 0} {
			p, _ := build(t, fmt.Sprintf("{type: filter, jsonpath: $, condition: '%s %s'}", operator, b))
			if got := len(feed(p, a.String())) == 1; got != want {
				t.Fatalf("%s %s %s is %v", a, operator, b, got)
			}
		}
	})
}

func TestWindowsAgreeWithANaiveModel(t *testing.T) {
	type openWindow struct {
		key  string
		ends time.Time
	}
	rapid.Check(t, func(t *rapid.T) {
		f := rapid.SampledFrom([]function{count, sum, average, minimum, maximum, array, last}).Draw(t, "function")
		groupBy := rapid.SampledFrom([]string{"topic", "none"}).Draw(t, "group-by")
		slides, size := rapid.Bool().Draw(t, "slides"), rapid.IntRange(1, 6).Draw(t, "size")
		kind := fmt.Sprintf("tumbling-window, window-ms: %d", size*10)
		if slides {
			kind = fmt.Sprintf("sliding-window, window-size: %d", size)
		}
		p, _ := build(t, fmt.Sprintf("{type: %s, function: %s, field: $.v, group-by: %s}", kind, f, groupBy))

		now, samples := start, map[string][]*big.Int{}
		var open []openWindow
		var got, want []string
		collect := func(out []ingest.Message) {
			for _, m := range out {
				got = append(got, m.Topic+" "+m.Text())
			}
		}
		advance := func(t *rapid.T) {
			now = now.Add(time.Duration(rapid.IntRange(0, 15).Draw(t, "ms")) * time.Millisecond)
			for ; len(open) > 0 && !open[0].ends.After(now); open = open[1:] {
				want = append(want, open[0].key+" "+naive(f, samples[open[0].key]))
				delete(samples, open[0].key)
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"wait": func(t *rapid.T) {
				advance(t)
				collect(p.Flush(nil, now))
			},
			"junk": func(*rapid.T) { collect(p.Process(nil, message("a", "nan"), now)) },
			"sample": func(t *rapid.T) {
				advance(t)
				key, n := rapid.SampledFrom([]string{"a", "b"}).Draw(t, "topic"), integers.Draw(t, "value")
				collect(p.Process(nil, message(key, fmt.Sprintf(`{"v":%s}`, n)), now))
				if groupBy == "none" {
					key = "#"
				}
				samples[key] = append(samples[key], n)
				switch all := samples[key]; {
				case slides && len(all) >= size:
					want = append(want, key+" "+naive(f, all[len(all)-size:]))
				case !slides && len(all) == 1:
					open = append(open, openWindow{key, now.Add(time.Duration(size) * 10 * time.Millisecond)})
				}
			},
			"": func(t *rapid.T) {
				if !slices.Equal(got, want) {
					t.Fatalf("got %q, want %q", got, want)
				}
				if deadline, has := p.Deadline(); has != (len(open) > 0) || has && !deadline.Equal(open[0].ends) {
					t.Fatalf("deadline is %v, %v with open windows %v", deadline, has, open)
				}
			},
		})
	})
}
