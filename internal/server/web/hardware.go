package web

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"gpusweep/internal/analysis"
	"gpusweep/internal/job"
)

// maxHardwareRows is how many points one model and workload lists.
const maxHardwareRows = 300

// A quantity is a figure of a result that can be plotted. It is 0 where it is not known.
type quantity struct {
	label string
	of    func(*job.Result) float64
}

func quantityOf(figure analysis.Figure) quantity {
	return quantity{label: figure.Label, of: func(r *job.Result) float64 { return figure.Of(&r.Summary) }}
}

func costQuantity(prices analysis.Prices) quantity {
	return quantity{label: "Cost per million tokens", of: prices.PerMillionTokens}
}

// A hardwareGroup sets the types of GPU side by side, for one workload.
type hardwareGroup struct {
	Title string
	// Charts is empty if there are only evals. The first has a series for every type of GPU.
	Charts  []chart
	Figures []analysis.Figure
	Rows    []hardwareRow
	// Points counts the group's points, listed or not, and Flagged those that are not trusted.
	Points  int
	Flagged int
}

type hardwareRow struct {
	*job.Result
	GPU, Label, History string
	Cost                string
	OnFrontier          bool
}

// A hardwareBoard lays out the latest results.
type hardwareBoard struct {
	prices  analysis.Prices
	allRows bool
	// gpus lists every type that has a result, so that each keeps its colour under any filter.
	gpus        []string
	historyLink func(*job.Result) string
}

func (b hardwareBoard) groups(latest []job.Result) []hardwareGroup {
	var groups []hardwareGroup
	for _, results := range byWorkload(latest) {
		groups = append(groups, b.group(results))
	}
	return groups
}

func (b hardwareBoard) group(results []job.Result) hardwareGroup {
	points := pointersTo(results)
	labels := analysis.NewLabels(results, nil, analysis.Shown{Sweep: true, Config: true, Image: true, Level: true})
	frontiers := frontiersByGPU(points)
	group := hardwareGroup{Title: titleOf(results), Figures: brief(results), Points: len(points)}
	throughput := quantityOf(analysis.Throughput.For(results[0].Point))
	for _, q := range []quantity{throughput, costQuantity(b.prices), quantityOf(analysis.Energy)} {
		if c := b.chart(frontiers, labels, q); len(c.Series) > 0 {
			group.Charts = append(group.Charts, c)
		}
	}
	for _, r := range points {
		onFrontier := slices.Contains(frontiers[analysis.HardwareOf(r.Point)], r)
		if !analysis.Trusted(r) {
			group.Flagged++
		}
		if onFrontier || b.allRows {
			group.Rows = append(group.Rows, hardwareRow{
				Result: r, GPU: analysis.HardwareOf(r.Point), Label: labels.OfResult(*r), History: b.historyLink(r),
				Cost: analysis.FormatAmount(b.prices.PerMillionTokens(r)), OnFrontier: onFrontier,
			})
		}
	}
	slices.SortFunc(group.Rows, func(a, b hardwareRow) int {
		return cmp.Or(
			cmp.Compare(a.GPU, b.GPU),
			cmp.Compare(b.Summary.Interactivity, a.Summary.Interactivity),
			cmp.Compare(a.ID, b.ID),
		)
	})
	group.Rows = group.Rows[:min(len(group.Rows), maxHardwareRows)]
	return group
}

// frontiersByGPU returns the frontier of throughput and interactivity of each type of GPU.
func frontiersByGPU(points []*job.Result) map[string][]*job.Result {
	frontiers := map[string][]*job.Result{}
	for _, own := range analysis.GroupBy(points, func(r *job.Result) string { return analysis.HardwareOf(r.Point) }) {
		frontiers[analysis.HardwareOf(own[0].Point)] = analysis.Frontier(own, analysis.Interactivity)
	}
	return frontiers
}

// chart draws a quantity against interactivity along each frontier, leaving out the points where it is not known.
func (b hardwareBoard) chart(frontiers map[string][]*job.Result, labels analysis.Labels, q quantity) chart {
	c := chart{XLabel: analysis.Interactivity.Label, YLabel: q.label}
	for _, gpu := range slices.Sorted(maps.Keys(frontiers)) {
		place, _ := slices.BinarySearch(b.gpus, gpu)
		s := newSeries(gpu, place)
		for _, r := range frontiers[gpu] {
			d := dot{X: r.Summary.Interactivity, Y: q.of(r), Attempt: r.Attempt}
			if d.Y > 0 {
				d.Title = fmt.Sprintf("%s, %s, %s: %s at %.3g",
					r.Config, labels.OfResult(*r), r.Point.Level(), analysis.FormatAmount(d.Y), d.X)
				s.Line = append(s.Line, d)
			}
		}
		if len(s.Line) > 0 {
			c.Series = append(c.Series, s)
		}
	}
	c.plot(chartArea, axis)
	return c
}
