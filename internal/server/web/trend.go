package web

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"gpusweep/internal/analysis"
	"gpusweep/internal/job"
	"gpusweep/internal/store"
)

// trendLength is how many results one page of a point's history has. It is over half a year of nights.
const trendLength = 200

// A trendView is one point's results over time.
type trendView struct {
	// Latest is the latest result on the page.
	Latest *job.Result
	Label  string
	Marks  string
	Charts []trendChart
	// Rows are the latest first.
	Rows     []trendRow
	Prices   []priceField
	Problems []string
	// Config, Newer and Older are links. The last two are empty where there is nothing more.
	Config, Newer, Older string
}

type trendRow struct {
	analysis.Step
	Cost, Energy string
}

// A trendChart plots one quantity over time. The template "trend" draws it.
type trendChart struct {
	Label          string
	XTicks, YTicks []tick
	Line           string
	Dots           []dot
	// Changes are where the image, the recipe or the like changed, each labelled with what did.
	Changes []tick
}

func (s *site) trend(ctx context.Context, r *http.Request) (*trendView, error) {
	missing := store.NotFound("such page of results")
	id, err := strconv.ParseInt(r.PathValue("id"), 10, 64)
	if err != nil {
		return nil, missing
	}
	query := r.URL.Query()
	skip := 0
	if query.Has("skip") {
		skip, err = strconv.Atoi(query.Get("skip"))
		if err != nil || skip < 0 {
			return nil, missing
		}
	}
	// One more than a page says whether there are older ones, and what changed before the page's first.
	found, err := s.store.SeriesResults(ctx, id, skip, trendLength+1)
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		return nil, missing
	}
	steps := analysis.Steps(found)
	hasOlder := len(found) > trendLength
	if hasOlder && len(steps) > 1 {
		steps = steps[1:]
	}
	view := newTrendView(steps, query)
	pageAt := func(skip int) string {
		query.Set("skip", strconv.Itoa(skip))
		return "?" + query.Encode()
	}
	if skip > 0 {
		view.Newer = pageAt(max(0, skip-trendLength))
	}
	if hasOlder {
		view.Older = pageAt(skip + trendLength)
	}
	return view, nil
}

func newTrendView(steps []analysis.Step, query url.Values) *trendView {
	prices, problems := pricesOf(query)
	latest := steps[len(steps)-1].Result
	view := &trendView{
		Latest: latest, Label: analysis.PointLabel(latest), Marks: analysis.SeriesOf(latest).Marks, Problems: problems,
		Prices: priceFields(query, []string{latest.Point.GPUType()}),
	}
	siblings := url.Values{"config": {latest.Config}, "rows": {"all"}, "marks": {view.Marks}}
	for _, field := range view.Prices {
		siblings.Set(field.Name, field.Value)
	}
	view.Config = "/results?" + siblings.Encode()
	for _, step := range slices.Backward(steps) {
		view.Rows = append(view.Rows, trendRow{
			Step: step, Cost: analysis.FormatAmount(prices.PerMillionTokens(step.Result)), Energy: analysis.FormatAmount(step.Summary.JoulesPerToken),
		})
	}
	quantities := []quantity{
		throughputQuantity, quantityOf(interactivity), quantityOf(timeToFirstToken), costQuantity(prices), energyQuantity,
		{label: "Eval score", of: evalScore},
	}
	for _, q := range quantities {
		c := plotTrend(steps, q)
		if len(c.Dots) > 0 {
			view.Charts = append(view.Charts, c)
		}
	}
	return view
}

func quantityOf(f figure) quantity {
	return quantity{label: f.label, of: func(r *job.Result) float64 { return f.of(&r.Summary) }}
}

func evalScore(r *job.Result) float64 {
	if r.Summary.Eval == nil {
		return 0
	}
	return r.Summary.Eval.Score
}

// plotTrend draws a quantity at each step where it is known.
func plotTrend(steps []analysis.Step, q quantity) trendChart {
	var most float64
	for _, step := range steps {
		most = max(most, q.of(step.Result))
	}
	xTicks, x := timeAxis(steps[0].CreatedAt, steps[len(steps)-1].CreatedAt)
	yTicks, y := axis(most, plotBottom, plotTop)
	c := trendChart{Label: q.label, XTicks: xTicks, YTicks: yTicks}
	var line strings.Builder
	for _, step := range steps {
		at := x(step.CreatedAt)
		if len(step.Changes) > 0 {
			c.Changes = append(c.Changes, tick{At: at, Label: strings.Join(step.Changes, "; ")})
		}
		value := q.of(step.Result)
		if value <= 0 {
			continue
		}
		d := dot{X: at, Y: y(value), Attempt: step.Attempt}
		d.Title = fmt.Sprintf("%s on %s: %s", step.Sweep, step.CreatedAt.UTC().Format(time.DateOnly), analysis.FormatAmount(value))
		line.WriteString(d.coordinates())
		c.Dots = append(c.Dots, d)
	}
	c.Line = line.String()
	return c
}

// timeAxis returns evenly spaced ticks in UTC from one time to another, and the scale that places a time.
func timeAxis(first, last time.Time) (ticks []tick, scale func(time.Time) float64) {
	const intervals = 3
	// The margins keep the first and last labels inside the chart.
	const left, right = plotLeft + 20, plotRight - 30
	length := last.Sub(first)
	scale = func(t time.Time) float64 {
		if length == 0 {
			return (left + right) / 2
		}
		return math.Round(left + (right-left)*float64(t.Sub(first))/float64(length))
	}
	layout := time.DateOnly
	if length < intervals*24*time.Hour {
		layout = "Jan 2 15:04"
	}
	for i := range intervals + 1 {
		t := first.Add(length / intervals * time.Duration(i))
		ticks = append(ticks, tick{At: scale(t), Label: t.UTC().Format(layout)})
	}
	return slices.CompactFunc(ticks, func(a, b tick) bool { return a.Label == b.Label }), scale
}
