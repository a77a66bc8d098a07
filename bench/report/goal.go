package report

import (
	"cmp"
	"fmt"
	"strings"
)

// Ref names a figure of a subject in a case.
type Ref struct{ Case, Subject, Figure string }

// Goal bounds a figure, either outright or as a multiple of another.
type Goal struct {
	Ref
	// AtLeast is the lower bound. If it is zero, AtMost is the upper bound.
	AtLeast, AtMost float64
	// Times makes the bound a multiple of the largest of these figures that were
	// measured. Their empty fields are those of Ref.
	Times []Ref
	// Optional leaves the goal out unless it was measured.
	Optional bool
}

// Verdict is a goal, judged.
type Verdict struct {
	Goal     string `json:"goal"`
	Measured string `json:"measured"`
	Result   string `json:"result"`
}

// The results of a Verdict.
const (
	Met         = "met"
	Missed      = "missed"
	NotMeasured = "not measured"
)

// Judge sets Verdicts. It leaves out goals about subjects and cases that did not run.
func (r *Report) Judge(goals []Goal) {
	r.Verdicts = nil
	for _, g := range goals {
		if r.find(g.Case, g.Subject) == nil {
			continue
		}
		if v := r.judge(g); v.Result != NotMeasured || !g.Optional {
			r.Verdicts = append(r.Verdicts, v)
		}
	}
}

func (r *Report) judge(g Goal) Verdict {
	v := Verdict{Goal: g.String(), Result: NotMeasured}
	row := r.find(g.Case, g.Subject)
	if len(row.Errors) > 0 {
		v.Measured, v.Result = "a run failed", Missed
		return v
	}
	own := row.series(g.Figure)
	if own == nil {
		return v
	}
	value := own.Median
	v.Measured = Number(value)
	if len(g.Times) > 0 {
		var base float64
		for _, ref := range g.Times {
			other := r.find(cmp.Or(ref.Case, g.Case), cmp.Or(ref.Subject, g.Subject))
			if s := other.series(cmp.Or(ref.Figure, g.Figure)); s != nil {
				base = max(base, s.Median)
			}
		}
		if base == 0 {
			return v
		}
		value /= base
		v.Measured += fmt.Sprintf(" = %s × %s", Number(value), Number(base))
	}
	v.Result = Missed
	if g.AtLeast > 0 && value >= g.AtLeast || g.AtLeast == 0 && value <= g.AtMost {
		v.Result = Met
	}
	return v
}

func (g Goal) String() string {
	bound := "≤ " + Number(g.AtMost)
	if g.AtLeast > 0 {
		bound = "≥ " + Number(g.AtLeast)
	}
	var bases []string
	for _, ref := range g.Times {
		bases = append(bases, strings.Join(strings.Fields(ref.Case+" "+ref.Subject+" "+ref.Figure), " "))
	}
	switch {
	case len(bases) > 1:
		bound += " × the best of " + strings.Join(bases, ", ")
	case len(bases) == 1:
		bound += " × " + bases[0]
	}
	return fmt.Sprintf("%s, %s: %s %s", g.Case, g.Subject, g.Figure, bound)
}
