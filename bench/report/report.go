// Package report collects the figures of a benchmark, judges its goals and
// writes both as Markdown, JSON and an SVG chart.
//
// Every figure shown is the median of the runs that succeeded. A failed run adds
// its error and no figure, and a goal without its figures is never "met".
package report

import (
	"slices"
	"time"
)

// Figure is one measurement of one run. Its name carries the unit.
type Figure struct {
	Name  string
	Value float64
}

// Report is everything that one invocation measured.
type Report struct {
	Started time.Time `json:"started"`
	Command string    `json:"command"`
	// Setup lists the hardware and the versions.
	Setup    []string  `json:"setup"`
	Rows     []*Row    `json:"rows"`
	Verdicts []Verdict `json:"goals"`
}

// Row holds the runs of one subject in one case.
type Row struct {
	// Table is the title under which the row is shown.
	Table   string    `json:"table"`
	Case    string    `json:"case"`
	Subject string    `json:"subject"`
	Series  []*Series `json:"figures"`
	Errors  []string  `json:"errors,omitempty"`
}

// Series is one figure over several runs.
type Series struct {
	Name   string    `json:"name"`
	Median float64   `json:"median"`
	Runs   []float64 `json:"runs"`
}

// Row returns the row of a subject in a case, which it adds if need be.
func (r *Report) Row(table, caseName, subject string) *Row {
	row := r.find(caseName, subject)
	if row == nil {
		row = &Row{Table: table, Case: caseName, Subject: subject}
		r.Rows = append(r.Rows, row)
	}
	return row
}

// Failed says whether any run ended in an error.
func (r *Report) Failed() bool {
	return slices.ContainsFunc(r.Rows, func(row *Row) bool { return len(row.Errors) > 0 })
}

func (r *Report) find(caseName, subject string) *Row {
	for _, row := range r.Rows {
		if row.Case == caseName && row.Subject == subject {
			return row
		}
	}
	return nil
}

// Add records the figures of one run.
func (row *Row) Add(figures []Figure) {
	for _, f := range figures {
		s := row.series(f.Name)
		if s == nil {
			s = &Series{Name: f.Name}
			row.Series = append(row.Series, s)
		}
		s.Runs = append(s.Runs, f.Value)
		s.Median = Quantile(s.Runs, 0.5)
	}
}

func (row *Row) series(name string) *Series {
	if row == nil {
		return nil
	}
	for _, s := range row.Series {
		if s.Name == name {
			return s
		}
	}
	return nil
}

// Quantile interpolates the q-quantile of at least one value.
func Quantile(values []float64, q float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	position := q * float64(len(sorted)-1)
	below := int(position)
	above := min(below+1, len(sorted)-1)
	return sorted[below] + (sorted[above]-sorted[below])*(position-float64(below))
}

// tables groups the rows by title, in order of first appearance.
func (r *Report) tables() [][]*Row {
	var tables [][]*Row
	for _, row := range r.Rows {
		i := slices.IndexFunc(tables, func(rows []*Row) bool { return rows[0].Table == row.Table })
		if i < 0 {
			i, tables = len(tables), append(tables, nil)
		}
		tables[i] = append(tables[i], row)
	}
	return tables
}

// columns lists the names of the rows' figures, in order of first appearance.
func columns(rows []*Row) []string {
	var names []string
	for _, row := range rows {
		for _, s := range row.Series {
			if !slices.Contains(names, s.Name) {
				names = append(names, s.Name)
			}
		}
	}
	return names
}
