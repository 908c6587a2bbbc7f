package results

import (
	"cmp"
	"encoding/json"
	"slices"

	"gpusweep/internal/job"
)

// A Comparison is the change at each point that two sets of results share.
type Comparison struct {
	Points []PointChange `json:"points"`
	// OnlyBefore and OnlyAfter count the results without a partner.
	OnlyBefore int `json:"only_before"`
	OnlyAfter  int `json:"only_after"`
}

// A PointChange compares two results. Each figure is a percentage, and is
// absent where the earlier result has none.
type PointChange struct {
	Point         job.Point `json:"point"`
	Before        job.ID    `json:"before"`
	After         job.ID    `json:"after"`
	Throughput    *float64  `json:"throughput_per_gpu,omitempty"`
	Interactivity *float64  `json:"interactivity,omitempty"`
	TTFT          *float64  `json:"ttft,omitempty"`
	Score         *float64  `json:"eval_score,omitempty"`
	// Marks are those of either result.
	Marks []string `json:"marks,omitempty"`
}

// Regressed reports whether throughput, interactivity or the eval's score fell by more than a percentage.
func (c PointChange) Regressed(threshold float64) bool {
	fell := func(change *float64) bool { return change != nil && *change < -threshold }
	return fell(c.Throughput) || fell(c.Interactivity) || fell(c.Score)
}

// Compare pairs results of the same point. Versions may differ, since they are
// what is usually being compared.
func Compare(before, after []job.Result) Comparison {
	matched := match(before, after)
	c := Comparison{Points: []PointChange{}, OnlyBefore: len(matched.onlyBefore), OnlyAfter: len(matched.onlyAfter)}
	for _, p := range matched.pairs {
		c.Points = append(c.Points, p.change())
	}
	return c
}

// A pair is two results of one point.
type pair struct{ before, after *job.Result }

// A matching sorts results into pairs, in the order of the later jobs, and those without a partner.
type matching struct {
	pairs                 []pair
	onlyBefore, onlyAfter []*job.Result
}

func match(before, after []job.Result) matching {
	unpaired := map[string][]*job.Result{}
	for i := range before {
		key := comparisonKey(before[i].Point)
		unpaired[key] = append(unpaired[key], &before[i])
	}
	var m matching
	// pairUp gives each result the first partner that suits it, and returns those that found none.
	pairUp := func(results []*job.Result, suits func(earlier, later *job.Result) bool) (left []*job.Result) {
		for _, later := range results {
			key := comparisonKey(later.Point)
			i := slices.IndexFunc(unpaired[key], func(earlier *job.Result) bool { return suits(earlier, later) })
			if i < 0 {
				left = append(left, later)
				continue
			}
			m.pairs = append(m.pairs, pair{unpaired[key][i], later})
			unpaired[key] = slices.Delete(unpaired[key], i, i+1)
		}
		return left
	}
	var later []*job.Result
	for i := range after {
		later = append(later, &after[i])
	}
	// Two configs can share a point, so a result of the same config is preferred.
	later = pairUp(later, func(earlier, later *job.Result) bool { return earlier.Config == later.Config })
	m.onlyAfter = pairUp(later, func(_, _ *job.Result) bool { return true })

	for _, results := range unpaired {
		m.onlyBefore = append(m.onlyBefore, results...)
	}
	slices.SortFunc(m.onlyBefore, func(a, b *job.Result) int { return cmp.Compare(a.Job, b.Job) })
	slices.SortFunc(m.pairs, func(a, b pair) int { return cmp.Compare(a.after.Job, b.after.Job) })
	return m
}

// comparisonKey is the same for points that differ only in what a comparison is meant to vary.
func comparisonKey(p job.Point) string {
	p.Image = ""
	p.Duration = 0
	p.Router = nil
	p.RunEval = false
	p.DRAMGB = 0
	if p.Backend != nil {
		p.Backend = &job.Component{Name: p.Backend.Name}
	}
	key, _ := json.Marshal(p) // plain data always marshals
	return string(key)
}

func (p pair) change() PointChange {
	from := p.before.Summary
	to := p.after.Summary
	marks := slices.Concat(p.before.Marks(), p.after.Marks())
	slices.Sort(marks)
	c := PointChange{
		Point:         p.after.Point,
		Before:        p.before.Job,
		After:         p.after.Job,
		Throughput:    percentChange(from.ThroughputPerGPU, to.ThroughputPerGPU),
		Interactivity: percentChange(from.Interactivity, to.Interactivity),
		TTFT:          percentChange(from.TTFT, to.TTFT),
		Marks:         slices.Compact(marks),
	}
	if from.Eval != nil && to.Eval != nil && from.Eval.Name == to.Eval.Name {
		c.Score = percentChange(from.Eval.Score, to.Eval.Score)
	}
	return c
}

func percentChange(from, to float64) *float64 {
	if from <= 0 {
		return nil
	}
	return new(100 * (to - from) / from)
}
