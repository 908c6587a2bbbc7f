package web

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"gpusweep/internal/job"
)

// The plot's area within a chart's viewBox.
const plotLeft, plotRight, plotTop, plotBottom = 64.0, 540.0, 12.0, 290.0

// markers are SVG paths around a point. With the colours, they tell series apart.
var markers = []string{"m-4 -4h8v8h-8z", "m0 -6l5.5 10h-11z", "m0 -6l6 6l-6 6l-6 -6z", "m-4.5 0a4.5 4.5 0 1 0 9 0a4.5 4.5 0 1 0 -9 0", "m0 6l5.5 -10h-11z"}

const colours = 7 // as in app.css

type chart struct {
	XLabel, YLabel string
	XTicks, YTicks []tick
	Series         []series
	// Frontier joins the points that no other beats on both axes.
	Frontier string
}

type tick struct {
	At    float64
	Label string
}

type series struct {
	Name, Marker, Line string
	Colour             int
	Dots               []dot
}

type dot struct {
	X, Y    float64
	Attempt job.AttemptID
	Title   string
}

// chartsOf plots throughput against interactivity, and against TTFT.
func chartsOf(results []job.Result) []chart {
	results = slices.DeleteFunc(slices.Clone(results), func(r job.Result) bool { return r.Summary.Requests == 0 })
	if len(results) == 0 {
		return nil
	}
	slices.SortStableFunc(results, func(a, b job.Result) int { return a.Point.Conc - b.Point.Conc })
	return []chart{
		plot(results, "Interactivity (tokens/s per user)", 1, func(s job.Summary) float64 { return s.Interactivity }),
		plot(results, "Median TTFT (s)", -1, func(s job.Summary) float64 { return s.TTFT }),
	}
}

// plot draws throughput against a figure that is better higher (1) or lower (-1).
func plot(results []job.Result, label string, better float64, figure func(job.Summary) float64) chart {
	var maxX, maxY float64
	for _, r := range results {
		maxX, maxY = max(maxX, figure(r.Summary)), max(maxY, r.Summary.ThroughputPerGPU)
	}
	c := chart{XLabel: label, YLabel: "Throughput (tokens/s per GPU)"}
	var x, y func(float64) float64
	c.XTicks, x = axis(maxX, plotLeft, plotRight)
	c.YTicks, y = axis(maxY, plotBottom, plotTop)

	places := map[string]int{}
	var all []dot
	for _, r := range results {
		arm := r.Sweep.String() + r.Arm
		i, ok := places[arm]
		if !ok {
			i, places[arm] = len(c.Series), len(c.Series)
			c.Series = append(c.Series, series{Name: fmt.Sprint(r.Sweep, " ", r.Config, " ", r.Point.Shape()), Marker: markers[i%len(markers)], Colour: i % colours})
		}
		s := &c.Series[i]
		d := dot{x(figure(r.Summary)), y(r.Summary.ThroughputPerGPU), r.Attempt, fmt.Sprintf("%s, conc %d: %.0f at %.3g", s.Name, r.Point.Conc, r.Summary.ThroughputPerGPU, figure(r.Summary))}
		s.Dots, s.Line, all = append(s.Dots, d), s.Line+d.coordinates(), append(all, d)
	}
	c.Frontier = frontier(all, better)
	return c
}

func (d dot) coordinates() string { return fmt.Sprintf("%v,%v ", d.X, d.Y) }

func frontier(dots []dot, better float64) string {
	slices.SortFunc(dots, func(a, b dot) int { return cmp.Or(cmp.Compare(better*b.X, better*a.X), cmp.Compare(a.Y, b.Y)) })
	var line strings.Builder
	highest := math.Inf(1) // y grows downwards
	for _, d := range dots {
		if d.Y < highest {
			highest = d.Y
			line.WriteString(d.coordinates())
		}
	}
	return line.String()
}

// axis returns round ticks from 0 to at least most, and the scale that places a value between two ends.
func axis(most, from, to float64) (ticks []tick, scale func(float64) float64) {
	most = cmp.Or(most, 1)
	step := math.Pow(10, math.Floor(math.Log10(most/5)))
	for _, multiple := range []float64{1, 2, 5, 10} {
		if most/(step*multiple) <= 6 {
			step *= multiple
			break
		}
	}
	steps := math.Ceil(most / step)
	scale = func(v float64) float64 { return math.Round(10*(from+(to-from)*v/(steps*step))) / 10 }
	for i := range int(steps) + 1 {
		ticks = append(ticks, tick{scale(float64(i) * step), fmt.Sprintf("%.7g", float64(i)*step)})
	}
	return ticks, scale
}
