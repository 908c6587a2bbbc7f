package web

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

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

var (
	throughputQuantity = quantity{
		label: "Throughput (tokens/s per GPU)",
		of:    func(r *job.Result) float64 { return r.Summary.ThroughputPerGPU },
	}
	energyQuantity = quantity{
		label: "Joules per output token",
		of:    func(r *job.Result) float64 { return r.Summary.JoulesPerToken },
	}
)

func costQuantity(prices analysis.Prices) quantity {
	return quantity{label: "Cost per million tokens", of: prices.PerMillionTokens}
}

// A hardwareGroup sets the types of GPU side by side, for one model under one workload.
type hardwareGroup struct {
	Title string
	// Charts is empty if there are only evals. The first has a series for every type of GPU.
	Charts []chart
	Rows   []hardwareRow
	// Points counts the group's points, listed or not, and Flagged those on a frontier that have warnings.
	Points  int
	Flagged int
}

type hardwareRow struct {
	*job.Result
	GPU, Label, History string
	Cost, Energy        string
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
	byTitle := map[string][]*job.Result{}
	for i := range latest {
		r := &latest[i]
		title := modelOf(r.Point) + ", " + workloadOf(r.Point)
		byTitle[title] = append(byTitle[title], r)
	}
	var groups []hardwareGroup
	for _, title := range slices.Sorted(maps.Keys(byTitle)) {
		groups = append(groups, b.group(title, byTitle[title]))
	}
	return groups
}

func (b hardwareBoard) group(title string, points []*job.Result) hardwareGroup {
	frontiers := frontiersByGPU(points)
	group := hardwareGroup{Title: title, Points: len(points)}
	for _, q := range []quantity{throughputQuantity, costQuantity(b.prices), energyQuantity} {
		c := b.plot(frontiers, q)
		if len(c.Series) > 0 {
			group.Charts = append(group.Charts, c)
		}
	}
	for _, r := range points {
		onFrontier := slices.Contains(frontiers[r.Point.GPUType()], r)
		if onFrontier && len(r.Warnings) > 0 {
			group.Flagged++
		}
		if onFrontier || b.allRows {
			group.Rows = append(group.Rows, b.row(r, onFrontier))
		}
	}
	slices.SortFunc(group.Rows, func(a, b hardwareRow) int {
		return cmp.Or(cmp.Compare(a.GPU, b.GPU), cmp.Compare(b.Summary.Interactivity, a.Summary.Interactivity), cmp.Compare(a.ID, b.ID))
	})
	group.Rows = group.Rows[:min(len(group.Rows), maxHardwareRows)]
	return group
}

func (b hardwareBoard) row(r *job.Result, onFrontier bool) hardwareRow {
	return hardwareRow{
		Result: r, GPU: r.Point.GPUType(), Label: analysis.PointLabel(r), History: b.historyLink(r), OnFrontier: onFrontier,
		Cost: analysis.FormatAmount(b.prices.PerMillionTokens(r)), Energy: analysis.FormatAmount(r.Summary.JoulesPerToken),
	}
}

// frontiersByGPU returns, for each type of GPU, its points that no other of them beats in both throughput and interactivity.
func frontiersByGPU(points []*job.Result) map[string][]*job.Result {
	byGPU := map[string][]*job.Result{}
	for _, r := range points {
		if r.Summary.Requests > 0 { // an eval alone has nothing to plot
			gpu := r.Point.GPUType()
			byGPU[gpu] = append(byGPU[gpu], r)
		}
	}
	for gpu, own := range byGPU {
		byGPU[gpu] = frontier(own, interactivity)
	}
	return byGPU
}

// plot draws a quantity against interactivity along each frontier, leaving out the points where it is not known.
func (b hardwareBoard) plot(frontiers map[string][]*job.Result, q quantity) chart {
	var maxX, maxY float64
	known := map[string][]*job.Result{}
	for gpu, points := range frontiers {
		for _, r := range points {
			if q.of(r) > 0 {
				known[gpu] = append(known[gpu], r)
				maxX = max(maxX, r.Summary.Interactivity)
				maxY = max(maxY, q.of(r))
			}
		}
	}
	xTicks, x := axis(maxX, plotLeft, plotRight)
	yTicks, y := axis(maxY, plotBottom, plotTop)
	c := chart{XLabel: interactivity.label, YLabel: q.label, XTicks: xTicks, YTicks: yTicks}
	for _, gpu := range slices.Sorted(maps.Keys(known)) {
		place, _ := slices.BinarySearch(b.gpus, gpu)
		s := series{Name: gpu, Marker: markers[place%len(markers)], Colour: place % colours}
		var line strings.Builder
		for _, r := range known[gpu] {
			d := dot{X: x(r.Summary.Interactivity), Y: y(q.of(r)), Attempt: r.Attempt}
			d.Title = fmt.Sprintf("%s, %s, conc %d: %s at %.3g", r.Config, analysis.PointLabel(r), r.Point.Conc,
				analysis.FormatAmount(q.of(r)), r.Summary.Interactivity)
			line.WriteString(d.coordinates())
			s.Dots = append(s.Dots, d)
		}
		s.Line = line.String()
		c.Series = append(c.Series, s)
	}
	return c
}
