package web

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize/english"

	"gpusweep/internal/analysis"
	"gpusweep/internal/job"
)

// maxSeries is how many arms one chart draws. A legend of more cannot be read.
const maxSeries = 24

// chartedFigures are what throughput is plotted against.
var chartedFigures = []analysis.Figure{analysis.Interactivity, analysis.TTFT}

// A chartGroup is the charts of one workload. The template "charts" draws it.
type chartGroup struct {
	Title string
	// Charts all have the same series.
	Charts []chart
	// Arms counts all the group's arms. HiddenArms counts those that are not drawn, and HiddenResults their results.
	Arms          int
	HiddenArms    int
	HiddenResults int
	// Doubtful counts the drawn results that are not trusted.
	Doubtful int
}

// chartGroups plots throughput against each charted figure, once for each workload. Each arm of each sweep is
// a series. The best few arms of a crowded group can be passed over, so that the others are seen.
func chartGroups(runs []job.Result, skippedArms int) []chartGroup {
	var groups []chartGroup
	for _, results := range byWorkload(charted(runs)) {
		groups = append(groups, newChartGroup(results, skippedArms))
	}
	return groups
}

// chartsSideBySide is chartGroups with all the models under one kind of traffic together, if their arms fit.
func chartsSideBySide(runs []job.Result) []chartGroup {
	anyModel := func(r job.Result) analysis.Workload {
		workload := analysis.WorkloadOf(r.Point)
		workload.Model = ""
		return workload
	}
	var groups []chartGroup
	for _, results := range analysis.GroupBy(charted(runs), anyModel) {
		if together := newChartGroup(results, 0); together.HiddenArms == 0 {
			groups = append(groups, together)
		} else {
			groups = append(groups, chartGroups(results, 0)...)
		}
	}
	return groups
}

// charted returns the medians of the points that had a load.
func charted(runs []job.Result) []job.Result {
	return slices.DeleteFunc(analysis.Medians(runs), func(r job.Result) bool { return r.Summary.Requests == 0 })
}

// byWorkload splits results into those of each workload, in the order of the workloads' names.
func byWorkload(results []job.Result) [][]job.Result {
	groups := analysis.GroupBy(results, func(r job.Result) analysis.Workload { return analysis.WorkloadOf(r.Point) })
	slices.SortStableFunc(groups, func(a, b []job.Result) int { return cmp.Compare(titleOf(a[:1]), titleOf(b[:1])) })
	return groups
}

func modelsOf(results []job.Result) []string {
	return distinct(results, func(r job.Result) string { return analysis.ModelOf(r.Point) })
}

// titleOf names the models of some results, and the traffic that they share.
func titleOf(results []job.Result) string {
	return english.WordSeries(modelsOf(results), "and") + ", " + analysis.TrafficTitle(results[0].Point)
}

func pointersTo(results []job.Result) []*job.Result {
	pointers := make([]*job.Result, len(results))
	for i := range results {
		pointers[i] = &results[i]
	}
	return pointers
}

// armsOf splits results into those of each arm of each sweep.
func armsOf(results []*job.Result) [][]*job.Result {
	type armOfSweep struct {
		sweep job.SweepID
		arm   analysis.Arm
	}
	return analysis.GroupBy(results, func(r *job.Result) armOfSweep {
		return armOfSweep{r.Sweep, analysis.ArmOfResult(r)}
	})
}

func newChartGroup(results []job.Result, skippedArms int) chartGroup {
	all := pointersTo(results)
	arms := armsOf(all)
	drawn := arms
	if len(arms) > maxSeries {
		lastPage := (len(arms) - 1) / maxSeries * maxSeries
		first := min(skippedArms, lastPage)
		drawn = bestFirst(arms)[first:min(first+maxSeries, len(arms))]
	}
	group := chartGroup{
		Title: titleOf(results), Arms: len(arms), HiddenArms: len(arms) - len(drawn), HiddenResults: len(results),
	}
	for _, arm := range drawn {
		slices.SortStableFunc(arm, func(a, b *job.Result) int { return cmp.Compare(levelOf(a), levelOf(b)) })
		group.HiddenResults -= len(arm)
		group.Doubtful += len(slices.DeleteFunc(slices.Clone(arm), analysis.Trusted))
	}
	labels := analysis.NewLabels(results, nil, analysis.Shown{})
	example := results[0].Point
	for _, against := range chartedFigures {
		var frontier []*job.Result
		if len(modelsOf(results)) == 1 { // a small model would beat a large one everywhere
			frontier = analysis.Frontier(all, against)
		}
		x, y := quantityOf(against), quantityOf(analysis.Throughput.For(example))
		group.Charts = append(group.Charts, armChart(drawn, all, frontier, labels, x, y))
	}
	byLevel := []analysis.Figure{analysis.Goodput}
	if analysis.IsOpenLoop(example) {
		byLevel = append(byLevel, analysis.RequestRate, analysis.InFlight, analysis.TTFT)
	}
	level := quantity{label: levelLabels[example.Level().Kind], of: levelOf}
	for _, figure := range analysis.FiguresOf(results, byLevel...) {
		group.Charts = append(group.Charts, armChart(drawn, all, nil, labels, level, quantityOf(figure)))
	}
	return group
}

var levelLabels = map[job.LevelKind]string{
	job.AtOnce:    "Requests at once",
	job.PerSecond: "Requests sent each second",
	job.Recorded:  "Times the recorded speed",
}

func levelOf(r *job.Result) float64 { return r.Point.Level().Value }

// bestFirst ranks arms: first those with the most points on a frontier, then the fastest.
func bestFirst(arms [][]*job.Result) [][]*job.Result {
	frontiersThrough := map[*job.Result]int{}
	for _, against := range chartedFigures {
		for _, r := range analysis.Frontier(slices.Concat(arms...), against) {
			frontiersThrough[r]++
		}
	}
	merit := func(arm []*job.Result) (frontierPoints int, peak float64) {
		for _, r := range arm {
			frontierPoints += frontiersThrough[r]
			peak = max(peak, r.Summary.ThroughputPerGPU)
		}
		return frontierPoints, peak
	}
	return slices.SortedStableFunc(slices.Values(arms), func(a, b []*job.Result) int {
		pointsOfA, peakOfA := merit(a)
		pointsOfB, peakOfB := merit(b)
		return cmp.Or(cmp.Compare(pointsOfB, pointsOfA), cmp.Compare(peakOfB, peakOfA))
	})
}

// armChart draws one quantity of some arms against another. The axes are those of all the results.
func armChart(arms [][]*job.Result, all, frontier []*job.Result, labels analysis.Labels, x, y quantity) chart {
	through := func(results []*job.Result) line {
		dots := make(line, len(results))
		for i, r := range results {
			dots[i] = dot{X: x.of(r), Y: y.of(r), Attempt: r.Attempt, Doubtful: !analysis.Trusted(r)}
		}
		return dots
	}
	c := chart{XLabel: x.label, YLabel: y.label, Frontier: through(frontier)}
	for place, arm := range arms {
		s := newSeries(labels.OfResult(*arm[0]), place)
		s.Detail = fmt.Sprintf("%s in %s", arm[0].Config, arm[0].Sweep)
		if image := arm[0].Point.Image; image != "" {
			s.Detail += ", image " + image
		}
		s.Line = through(arm)
		for i, d := range s.Line {
			value := cmp.Or(analysis.FormatAmount(d.Y), "0")
			s.Line[i].Title = fmt.Sprintf("%s, %s: %s at %.3g", s.Name, arm[i].Point.Level(), value, d.X)
		}
		c.Series = append(c.Series, s)
	}
	c.plot(chartArea, axis, through(all)...)
	return c
}
