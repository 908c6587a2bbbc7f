package web

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"gpusweep/internal/job"
)

// An area is where the plot lies within a chart's viewBox.
type area struct{ left, right, top, bottom float64 }

// The areas of the templates "chart" and "timeline".
var (
	chartArea    = area{left: 72, right: 540, top: 12, bottom: 290}
	timelineArea = area{left: 44, right: 390, top: 8, bottom: 150}
)

// A chart is some lines on two axes. It is made with values, which plot turns into coordinates.
type chart struct {
	XLabel, YLabel string
	XTicks, YTicks []tick
	Series         []series
	// Frontier joins the points that no other beats on both axes.
	Frontier line
	// Changes are the places along the x axis where something changed, each labelled with what did.
	Changes []tick
}

type series struct {
	// Name is short, and Detail is shown when the pointer rests on it.
	Name, Detail string
	Marker       string
	Colour       int
	Line         line
}

// colours is how many series classes app.css has.
const colours = 7

// markers are SVG paths around a point. With the colours, they tell series apart.
var markers = []string{
	"m-4 -4h8v8h-8z",
	"m0 -6l5.5 10h-11z",
	"m0 -6l6 6l-6 6l-6 -6z",
	"m-4.5 0a4.5 4.5 0 1 0 9 0a4.5 4.5 0 1 0 -9 0",
	"m0 6l5.5 -10h-11z",
}

// newSeries returns a series without a line, in the style that goes with its place among others.
func newSeries(name string, place int) series {
	return series{Name: name, Marker: markers[place%len(markers)], Colour: place % colours}
}

// A dot is one point of a line. One that stands for a result links to its attempt.
type dot struct {
	X, Y    float64
	Attempt job.AttemptID
	Title   string
	// Doubtful is set for a result that is not trusted. It is drawn hollow, and no line goes through it.
	Doubtful bool
}

type line []dot

// String returns the points of an SVG polyline.
func (l line) String() string {
	var points strings.Builder
	for _, d := range l {
		if !d.Doubtful {
			fmt.Fprintf(&points, "%v,%v ", d.X, d.Y)
		}
	}
	return points.String()
}

// An axisMaker returns the ticks up to some value, and the scale that places a value between two ends.
type axisMaker func(most, from, to float64) (ticks []tick, scale func(float64) float64)

// plot gives a chart its ticks, and moves what it holds to its place in an area.
// The axes reach every line, and also some dots that are not drawn.
func (c *chart) plot(in area, xAxis axisMaker, undrawn ...dot) {
	lines := []line{c.Frontier}
	for _, s := range c.Series {
		lines = append(lines, s.Line)
	}
	var most dot
	for _, d := range append(slices.Concat(lines...), undrawn...) {
		most.X, most.Y = max(most.X, d.X), max(most.Y, d.Y)
	}
	var x, y func(float64) float64
	c.XTicks, x = xAxis(most.X, in.left, in.right)
	c.YTicks, y = axis(most.Y, in.bottom, in.top)
	for _, l := range lines {
		for i := range l {
			l[i].X, l[i].Y = x(l[i].X), y(l[i].Y)
		}
	}
	for i := range c.Changes {
		c.Changes[i].At = x(c.Changes[i].At)
	}
}

// An axis has at most this many intervals between its ticks.
const maxIntervals = 6

// A tick is a labelled place on an axis.
type tick struct {
	At    float64
	Label string
}

// axis returns round ticks from 0 to at least most, and the scale that places a value between two ends.
func axis(most, from, to float64) (ticks []tick, scale func(float64) float64) {
	most = cmp.Or(most, 1)
	step := roundStep(most)
	steps := math.Ceil(most / step)
	scale = func(value float64) float64 {
		at := from + (to-from)*value/(steps*step)
		return math.Round(10*at) / 10
	}
	for i := range int(steps) + 1 {
		value := float64(i) * step
		ticks = append(ticks, tick{At: scale(value), Label: tickLabel(value)})
	}
	return ticks, scale
}

// roundStep returns the smallest interval of 1, 2 or 5 times a power of ten that reaches most in maxIntervals.
func roundStep(most float64) float64 {
	power := math.Pow(10, math.Floor(math.Log10(most/maxIntervals)))
	for _, multiple := range []float64{1, 2, 5} {
		if most/(power*multiple) <= maxIntervals {
			return power * multiple
		}
	}
	return power * 10
}

// tickLabel writes a figure with thousands separators, and without the noise of binary fractions.
func tickLabel(value float64) string {
	return humanize.Commaf(math.Round(value*1e9) / 1e9)
}

// timeAxis makes an axis of the seconds since a time, with evenly spaced ticks in UTC.
func timeAxis(first time.Time) axisMaker {
	const intervals = 3
	return func(most, from, to float64) (ticks []tick, scale func(float64) float64) {
		from, to = from+20, to-30 // the margins keep the first and last labels inside the chart
		scale = func(seconds float64) float64 {
			if most == 0 {
				return (from + to) / 2
			}
			return math.Round(from + (to-from)*seconds/most)
		}
		length := time.Duration(most * float64(time.Second))
		layout := time.DateOnly
		if length < intervals*24*time.Hour {
			layout = "Jan 2 15:04"
		}
		for i := range intervals + 1 {
			since := length / intervals * time.Duration(i)
			ticks = append(ticks, tick{At: scale(since.Seconds()), Label: first.Add(since).UTC().Format(layout)})
		}
		return slices.CompactFunc(ticks, func(a, b tick) bool { return a.Label == b.Label }), scale
	}
}
