package report

import (
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// Save writes results.md, results.json and results.svg into dir.
func (r *Report) Save(dir string) error {
	data, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile(filepath.Join(dir, "results.json"), data, 0o644),
		os.WriteFile(filepath.Join(dir, "results.md"), []byte(r.Markdown()), 0o644),
		os.WriteFile(filepath.Join(dir, "results.svg"), []byte(r.SVG()), 0o644),
	)
}

// Number shows three significant digits, which is more than any run repeats.
func Number(v float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(v, 'g', 3, 64), 64)
	return humanize.Commaf(rounded)
}

// String shows the median and, where it matters, half the range of the runs.
func (s *Series) String() string {
	if s == nil {
		return ""
	}
	spread := 50 * (slices.Max(s.Runs) - slices.Min(s.Runs)) / math.Abs(s.Median)
	if s.Median == 0 || spread < 0.5 {
		return Number(s.Median)
	}
	return fmt.Sprintf("%s ±%.0f%%", Number(s.Median), spread)
}

// Markdown returns the tables, the goals, the errors and the set-up.
func (r *Report) Markdown() string {
	var b strings.Builder
	line := func(cells ...string) { fmt.Fprintf(&b, "| %s |\n", strings.Join(cells, " | ")) }
	for _, rows := range r.tables() {
		names := columns(rows)
		fmt.Fprintf(&b, "### %s\n\n", rows[0].Table)
		line(append([]string{"case", "subject"}, names...)...)
		fmt.Fprintf(&b, "|---|---|%s\n", strings.Repeat("--:|", len(names)))
		for _, row := range rows {
			cells := []string{row.Case, row.Subject}
			for _, name := range names {
				cells = append(cells, row.series(name).String())
			}
			line(cells...)
		}
		b.WriteString("\n")
	}
	if len(r.Verdicts) > 0 {
		b.WriteString("### Goals\n\n| goal | measured | result |\n|---|--:|---|\n")
		for _, v := range r.Verdicts {
			line(v.Goal, v.Measured, v.Result)
		}
		b.WriteString("\n")
	}
	for _, row := range r.Rows {
		for _, err := range row.Errors {
			first, _, _ := strings.Cut(err, "\n")
			fmt.Fprintf(&b, "**Failed:** %s, %s: %s\n\n", row.Case, row.Subject, first)
		}
	}
	fmt.Fprintf(&b, "Medians; ± is half the range of the runs. `%s`, %s.\n\n", r.Command, r.Started.Format("2006-01-02"))
	for _, fact := range r.Setup {
		fmt.Fprintf(&b, "- %s\n", fact)
	}
	return b.String()
}

// The chart's geometry, in pixels.
const (
	chartPanels = 3 // a table's first figures, side by side
	labelWidth  = 300
	panelWidth  = 250
	barWidth    = 170
	lineHeight  = 20
)

// SVG returns a bar chart of each table's first figures, with the range of the runs as a line.
func (r *Report) SVG() string {
	var b strings.Builder
	y := 0
	text := func(x int, weight, s string) {
		fmt.Fprintf(&b, `<text x="%d" y="%d" font-weight="%s">%s</text>`+"\n", x, y, weight, html.EscapeString(s))
	}
	for _, rows := range r.tables() {
		names := columns(rows)
		names = names[:min(len(names), chartPanels)]
		y += 3 * lineHeight / 2
		text(10, "bold", rows[0].Table)
		y += lineHeight
		largest := make([]float64, len(names))
		for i, name := range names {
			text(labelWidth+i*panelWidth, "bold", name)
			largest[i] = math.SmallestNonzeroFloat64
			for _, row := range rows {
				if s := row.series(name); s != nil {
					largest[i] = max(largest[i], slices.Max(s.Runs))
				}
			}
		}
		for _, row := range rows {
			y += lineHeight
			text(10, "normal", row.Case+", "+row.Subject)
			for i, name := range names {
				s := row.series(name)
				if s == nil {
					continue
				}
				left := labelWidth + i*panelWidth
				at := func(v float64) int { return left + int(barWidth*(max(v, 0)/largest[i])) }
				fmt.Fprintf(&b, `<rect x="%d" y="%d" width="%d" height="14" fill="#5b9bd5"/>`, left, y-11, at(s.Median)-left)
				fmt.Fprintf(&b, `<path d="M%d %dH%d" stroke="#222"/>`, at(slices.Min(s.Runs)), y-4, at(slices.Max(s.Runs)))
				text(at(slices.Max(s.Runs))+5, "normal", Number(s.Median))
			}
		}
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="12" fill="#222">
<rect width="100%%" height="100%%" fill="#fff"/>
%s</svg>
`, labelWidth+chartPanels*panelWidth, y+lineHeight, b.String())
}
