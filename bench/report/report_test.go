package report

import (
	"encoding/xml"
	"strings"
	"testing"
)

func sample() *Report {
	r := &Report{}
	for _, rate := range []float64{90_000, 123_456, 130_000} {
		r.Row("A <b> & c", "drain", "ours").Add([]Figure{{"msg/s", rate}, {"lost", 0}})
	}
	r.Row("A <b> & c", "drain", "slow").Add([]Figure{{"msg/s", 10_000}})
	r.Row("A <b> & c", "drain", "fast").Add([]Figure{{"msg/s", 100_000}})
	broken := r.Row("Other", "drain", "broken")
	broken.Add([]Figure{{"msg/s", 1e6}})
	broken.Errors = []string{"3 messages lost"}
	return r
}

func TestGoals(t *testing.T) {
	ours := Ref{"drain", "ours", "msg/s"}
	for _, c := range []struct {
		goal Goal
		want string
	}{
		{Goal{Ref: ours, AtLeast: 123_456}, Met},
		{Goal{Ref: ours, AtLeast: 123_457}, Missed},
		{Goal{Ref: ours, AtMost: 100_000}, Missed},
		{Goal{Ref: Ref{"drain", "ours", "lost"}}, Met},
		{Goal{Ref: ours, AtLeast: 2, Times: []Ref{{Subject: "slow"}, {Subject: "absent"}}}, Met},
		{Goal{Ref: ours, AtLeast: 2, Times: []Ref{{Subject: "slow"}, {Subject: "fast"}}}, Missed},
		{Goal{Ref: ours, AtLeast: 2, Times: []Ref{{Subject: "absent"}}}, NotMeasured},
		{Goal{Ref: Ref{"drain", "ours", "absent"}, AtMost: 1}, NotMeasured},
		{Goal{Ref: Ref{"drain", "broken", "msg/s"}, AtLeast: 1}, Missed},
	} {
		r := sample()
		r.Judge([]Goal{c.goal, {Ref: Ref{"did not run", "ours", "msg/s"}}, {Ref: Ref{"drain", "ours", "absent"}, Optional: true}})
		if len(r.Verdicts) != 1 || r.Verdicts[0].Result != c.want {
			t.Errorf("%v: got %v, want only %q", c.goal, r.Verdicts, c.want)
		}
	}
}

func TestMarkdown(t *testing.T) {
	got := sample().Markdown()
	for _, want := range []string{
		"| case | subject | msg/s | lost |\n|---|---|--:|--:|\n| drain | ours | 123,000 ±16% | 0 |\n| drain | slow | 10,000 |  |\n",
		"**Failed:** drain, broken: 3 messages lost",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("missing %q in:\n%s", want, got)
		}
	}
}

func TestChartIsWellFormed(t *testing.T) {
	var chart struct {
		Text []string `xml:"text"`
		Bars []struct {
			Width string `xml:"width,attr"`
		} `xml:"rect"`
	}
	if err := xml.Unmarshal([]byte(sample().SVG()), &chart); err != nil {
		t.Fatal(err)
	}
	if chart.Text[0] != "A <b> & c" || chart.Bars[1].Width != "161" || chart.Bars[2].Width != "0" {
		t.Errorf("got %+v", chart)
	}
}
