package web

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/dustin/go-humanize"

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
}

// chartGroups plots throughput against each charted figure, once for each workload. Each arm of each sweep is
// a series. The best few arms of a crowded group can be passed over, so that the others are seen.
func chartGroups(runs []job.Result, skippedArms int) []chartGroup {
	isEvalAlone := func(r job.Result) bool { return r.Summary.Requests == 0 }
	var groups []chartGroup
	for _, results := range byWorkload(slices.DeleteFunc(analysis.Medians(runs), isEvalAlone)) {
		groups = append(groups, newChartGroup(results, skippedArms))
	}
	return groups
}

// byWorkload splits results into those of each workload, in the order of the workloads' names.
func byWorkload(results []job.Result) [][]job.Result {
	groups := analysis.GroupBy(results, func(r job.Result) analysis.Workload { return analysis.WorkloadOf(r.Point) })
	slices.SortFunc(groups, func(a, b []job.Result) int { return cmp.Compare(titleOf(a), titleOf(b)) })
	return groups
}

func titleOf(results []job.Result) string { return analysis.WorkloadOf(results[0].Point).String() }

func pointersTo(results []job.Result) []*job.Result {
	pointers := make([]*job.Result, len(results))
	for i := range results {
		pointers[i] = &results[i]
	}
	return pointers
}

func newChartGroup(results []job.Result, skippedArms int) chartGroup {
	type armOfSweep struct {
		sweep job.SweepID
		arm   analysis.Arm
	}
	all := pointersTo(results)
	arms := analysis.GroupBy(all, func(r *job.Result) armOfSweep {
		return armOfSweep{r.Sweep, analysis.ArmOfResult(r)}
	})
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
		slices.SortStableFunc(arm, func(a, b *job.Result) int { return cmp.Compare(a.Point.Conc, b.Point.Conc) })
		group.HiddenResults -= len(arm)
	}
	labels := analysis.NewLabels(results, nil, analysis.Shown{})
	for _, against := range chartedFigures {
		group.Charts = append(group.Charts, armChart(drawn, all, labels, against))
	}
	return group
}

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

// armChart draws some arms' throughput against a figure. The axes and the frontier are those of all the results.
func armChart(arms [][]*job.Result, all []*job.Result, labels analysis.Labels, against analysis.Figure) chart {
	through := func(results []*job.Result) line {
		dots := make(line, len(results))
		for i, r := range results {
			dots[i] = dot{X: against.Of(&r.Summary), Y: r.Summary.ThroughputPerGPU, Attempt: r.Attempt}
		}
		return dots
	}
	c := chart{
		XLabel: against.Label, YLabel: analysis.Throughput.Label, Frontier: through(analysis.Frontier(all, against)),
	}
	for place, arm := range arms {
		s := newSeries(labels.OfResult(*arm[0]), place)
		s.Detail = fmt.Sprintf("%s in %s, image %s", arm[0].Config, arm[0].Sweep, arm[0].Point.Image)
		s.Line = through(arm)
		for i, d := range s.Line {
			throughput := humanize.Commaf(math.Round(d.Y))
			s.Line[i].Title = fmt.Sprintf("%s, conc %d: %s at %.3g", s.Name, arm[i].Point.Conc, throughput, d.X)
		}
		c.Series = append(c.Series, s)
	}
	c.plot(chartArea, axis, through(all)...)
	return c
}
