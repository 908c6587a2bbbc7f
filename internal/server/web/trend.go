package web

import (
	"context"
	"fmt"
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

// trendLength is how many sweeps one page of a point's history has. It is over half a year of nights.
const trendLength = 200

// A trendView is one point's results over time, with those of its siblings.
type trendView struct {
	// Latest is the latest result on the page.
	Latest *job.Result
	Label  string
	Marks  string
	Charts []chart
	// Arms has a series for each sibling. It is empty if there are none.
	Arms    []series
	Figures []analysis.Figure
	// Rows are the latest first.
	Rows     []trendRow
	Prices   []priceField
	Problems []string
	// Config, Newer and Older are links. The last two are empty where there is nothing more.
	Config, Newer, Older string
}

type trendRow struct {
	analysis.Step
	Arm, Cost string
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
	sweeps, found, err := s.store.History(ctx, id, skip, trendLength+1)
	if err != nil {
		return nil, err
	}
	hasOlder := len(sweeps) > trendLength
	var histories []analysis.History
	for _, history := range analysis.Histories(found) {
		if hasOlder && history[0].Sweep == sweeps[trendLength] {
			history = history[1:]
		}
		if len(history) > 0 {
			histories = append(histories, history)
		}
	}
	if len(histories) == 0 {
		return nil, missing
	}
	view := newTrendView(histories, query)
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

func newTrendView(histories []analysis.History, query url.Values) *trendView {
	prices, problems := pricesOf(query)
	view := &trendView{Marks: histories[0].Conditions().Join(" "), Problems: problems}
	labels := analysis.LabelHistories(histories)
	var results []job.Result
	arms := make([]series, len(histories))
	for place, history := range histories {
		arms[place] = newSeries(labels.OfResult(history.Last().Result), place)
		for _, step := range slices.Backward(history) {
			cost := analysis.FormatAmount(prices.PerMillionTokens(&step.Result))
			view.Rows = append(view.Rows, trendRow{Step: step, Arm: arms[place].Name, Cost: cost})
			results = append(results, step.Result)
		}
	}
	view.Figures = brief(results)
	if len(arms) > 1 {
		view.Arms = arms
	}
	slices.SortStableFunc(view.Rows, func(a, b trendRow) int { return b.CreatedAt.Compare(a.CreatedAt) })

	latest := &view.Rows[0].Result
	view.Latest, view.Label = latest, analysis.ArmName(latest.Point, latest.Variant)
	view.Prices = priceFields(query, []string{analysis.HardwareOf(latest.Point)})
	ofConfig := url.Values{"config": {latest.Config}, "rows": {"all"}, "marks": {analysis.SeriesOf(latest).Marks}}
	for _, field := range view.Prices {
		ofConfig.Set(field.Name, field.Value)
	}
	view.Config = "/results?" + ofConfig.Encode()

	first := view.Rows[len(view.Rows)-1].CreatedAt
	for _, q := range []quantity{
		quantityOf(analysis.Throughput.For(latest.Point)), quantityOf(analysis.Interactivity),
		quantityOf(analysis.TTFT), quantityOf(analysis.Goodput),
		costQuantity(prices), quantityOf(analysis.Energy), quantityOf(analysis.EvalScore),
	} {
		if c := trendChart(histories, arms, first, q); len(c.Series) > 0 {
			c.plot(chartArea, timeAxis(first), dot{X: latest.CreatedAt.Sub(first).Seconds()})
			view.Charts = append(view.Charts, c)
		}
	}
	return view
}

// trendChart has a quantity at each step where it is known, by the seconds since a time.
func trendChart(histories []analysis.History, arms []series, first time.Time, q quantity) chart {
	c := chart{XLabel: "Time (UTC)", YLabel: q.label}
	for place, history := range histories {
		s := arms[place]
		for _, step := range history {
			d := dot{X: step.CreatedAt.Sub(first).Seconds(), Y: q.of(&step.Result), Attempt: step.Attempt}
			d.Doubtful = !analysis.Trusted(&step.Result)
			if len(step.Changes) > 0 {
				c.Changes = append(c.Changes, tick{At: d.X, Label: strings.Join(step.Changes, "; ")})
			}
			if d.Y > 0 {
				day := step.CreatedAt.UTC().Format(time.DateOnly)
				d.Title = fmt.Sprintf("%s on %s: %s", step.Sweep, day, analysis.FormatAmount(d.Y))
				s.Line = append(s.Line, d)
			}
		}
		if len(s.Line) > 0 {
			c.Series = append(c.Series, s)
		}
	}
	return c
}
