package web

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"gpusweep/internal/job"
)

// The plot's area within a chart's viewBox.
const (
	plotLeft   = 72.0
	plotRight  = 540.0
	plotTop    = 12.0
	plotBottom = 290.0
)

const (
	// colours is how many series classes app.css has.
	colours = 7
	// maxSeries is how many arms one chart draws. A legend of more cannot be read.
	maxSeries = 24
)

// markers are SVG paths around a point. With the colours, they tell series apart.
var markers = []string{
	"m-4 -4h8v8h-8z",
	"m0 -6l5.5 10h-11z",
	"m0 -6l6 6l-6 6l-6 -6z",
	"m-4.5 0a4.5 4.5 0 1 0 9 0a4.5 4.5 0 1 0 -9 0",
	"m0 6l5.5 -10h-11z",
}

// A chartGroup is the charts of one model under one workload. Results of
// different groups are not comparable, so they never share a frontier.
// The template "charts" draws it.
type chartGroup struct {
	Title string
	// Charts all have the same series.
	Charts []chart
	// Arms counts all the group's arms. HiddenArms counts those that are not drawn, and HiddenResults their results.
	Arms          int
	HiddenArms    int
	HiddenResults int
}

type chart struct {
	XLabel, YLabel string
	XTicks, YTicks []tick
	Series         []series
	// Frontier joins the points that no other beats on both axes.
	Frontier string
}

type series struct {
	// Name is short, and Detail is shown when the pointer rests on it.
	Name, Detail string
	Marker, Line string
	Colour       int
	Dots         []dot
}

type dot struct {
	X, Y    float64
	Attempt job.AttemptID
	Title   string
}

func (d dot) coordinates() string { return fmt.Sprintf("%v,%v ", d.X, d.Y) }

// A figure is something that throughput is plotted against.
type figure struct {
	label          string
	higherIsBetter bool
	of             func(*job.Summary) float64
}

var (
	interactivity = figure{
		label:          "Interactivity (tokens/s per user)",
		higherIsBetter: true,
		of:             func(s *job.Summary) float64 { return s.Interactivity },
	}
	timeToFirstToken = figure{
		label: "Median TTFT (s)",
		of:    func(s *job.Summary) float64 { return s.TTFT },
	}
)

// A ladder is the results of one arm, by rising concurrency.
type ladder []*job.Result

// chartsOf plots throughput against interactivity and against TTFT, once for each model and workload.
// Each arm of each sweep is a series.
func chartsOf(results []job.Result) []chartGroup { return chartsFrom(results, 0) }

// chartsFrom is chartsOf with the best few arms of each crowded group passed over, so that the others can be seen.
func chartsFrom(results []job.Result, skippedArms int) []chartGroup {
	byTitle := map[string][]job.Result{}
	for _, r := range results {
		if r.Summary.Requests > 0 { // an eval alone has nothing to plot
			title := modelOf(r.Point) + ", " + workloadOf(r.Point)
			byTitle[title] = append(byTitle[title], r)
		}
	}
	var groups []chartGroup
	for _, title := range slices.Sorted(maps.Keys(byTitle)) {
		groups = append(groups, newChartGroup(title, byTitle[title], skippedArms))
	}
	return groups
}

func workloadOf(p job.Point) string {
	if p.Scenario == job.FixedSeqLen {
		return fmt.Sprintf("%d tokens in, %d out", p.ISL, p.OSL)
	}
	return "agentic"
}

func newChartGroup(title string, results []job.Result, skippedArms int) chartGroup {
	all := laddersOf(results)
	drawn := all
	if len(all) > maxSeries {
		lastPage := (len(all) - 1) / maxSeries * maxSeries
		first := min(skippedArms, lastPage)
		drawn = bestFirst(all)[first:min(first+maxSeries, len(all))]
	}
	group := chartGroup{Title: title, Arms: len(all), HiddenArms: len(all) - len(drawn), HiddenResults: len(results)}
	for _, l := range drawn {
		group.HiddenResults -= len(l)
	}
	labels := labelsOf(results, nil)
	for _, against := range []figure{interactivity, timeToFirstToken} {
		group.Charts = append(group.Charts, plot(drawn, slices.Concat(all...), labels, against))
	}
	return group
}

// laddersOf groups results by arm, in the order in which the arms first appear.
func laddersOf(results []job.Result) []ladder {
	var ladders []ladder
	places := map[armKey]int{}
	for i := range results {
		key := armOfResult(&results[i]).armKey
		if _, seen := places[key]; !seen {
			places[key] = len(ladders)
			ladders = append(ladders, nil)
		}
		place := places[key]
		ladders[place] = append(ladders[place], &results[i])
	}
	for _, l := range ladders {
		slices.SortStableFunc(l, func(a, b *job.Result) int { return cmp.Compare(a.Point.Conc, b.Point.Conc) })
	}
	return ladders
}

// bestFirst ranks arms: first those with the most points on a frontier, then the fastest.
func bestFirst(ladders []ladder) []ladder {
	all := slices.Concat(ladders...)
	frontiersThrough := map[*job.Result]int{}
	for _, r := range slices.Concat(frontier(all, interactivity), frontier(all, timeToFirstToken)) {
		frontiersThrough[r]++
	}
	frontierPoints := map[*job.Result]int{} // by the first result of each ladder
	for _, l := range ladders {
		for _, r := range l {
			frontierPoints[l[0]] += frontiersThrough[r]
		}
	}
	ranked := slices.Clone(ladders)
	slices.SortStableFunc(ranked, func(a, b ladder) int {
		return cmp.Or(
			cmp.Compare(frontierPoints[b[0]], frontierPoints[a[0]]),
			cmp.Compare(b.peakThroughput(), a.peakThroughput()),
		)
	})
	return ranked
}

func (l ladder) peakThroughput() (peak float64) {
	for _, r := range l {
		peak = max(peak, r.Summary.ThroughputPerGPU)
	}
	return peak
}

// plot draws some arms' throughput against a figure. The axes and the frontier are those of all the results.
func plot(ladders []ladder, all ladder, labels armLabels, against figure) chart {
	var maxX float64
	for _, r := range all {
		maxX = max(maxX, against.of(&r.Summary))
	}
	xTicks, x := axis(maxX, plotLeft, plotRight)
	yTicks, y := axis(all.peakThroughput(), plotBottom, plotTop)
	place := func(r *job.Result) dot {
		return dot{X: x(against.of(&r.Summary)), Y: y(r.Summary.ThroughputPerGPU), Attempt: r.Attempt}
	}
	line := func(results []*job.Result) string {
		var points strings.Builder
		for _, r := range results {
			points.WriteString(place(r).coordinates())
		}
		return points.String()
	}

	c := chart{
		XLabel: against.label, YLabel: "Throughput (tokens/s per GPU)", XTicks: xTicks, YTicks: yTicks,
		Frontier: line(frontier(all, against)),
	}
	for i, l := range ladders {
		s := series{
			Name:   labels.OfResult(*l[0]),
			Detail: fmt.Sprintf("%s in %s, image %s", l[0].Config, l[0].Sweep, l[0].Point.Image),
			Marker: markers[i%len(markers)],
			Colour: i % colours,
			Line:   line(l),
		}
		for _, r := range l {
			d := place(r)
			throughput := humanize.Commaf(math.Round(r.Summary.ThroughputPerGPU))
			d.Title = fmt.Sprintf("%s, conc %d: %s at %.3g", s.Name, r.Point.Conc, throughput, against.of(&r.Summary))
			s.Dots = append(s.Dots, d)
		}
		c.Series = append(c.Series, s)
	}
	return c
}

// frontier returns the results that no other beats in both throughput and a figure, the best in that figure first.
func frontier(results []*job.Result, against figure) []*job.Result {
	sorted := slices.Clone(results)
	slices.SortFunc(sorted, func(a, b *job.Result) int {
		order := cmp.Compare(against.of(&a.Summary), against.of(&b.Summary))
		if against.higherIsBetter {
			order = -order
		}
		return cmp.Or(order, cmp.Compare(b.Summary.ThroughputPerGPU, a.Summary.ThroughputPerGPU))
	})
	var unbeaten []*job.Result
	highest := math.Inf(-1)
	for _, r := range sorted {
		if r.Summary.ThroughputPerGPU > highest {
			highest = r.Summary.ThroughputPerGPU
			unbeaten = append(unbeaten, r)
		}
	}
	return unbeaten
}
