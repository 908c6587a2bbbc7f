package results

import (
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
	return slices.ContainsFunc([]*float64{c.Throughput, c.Interactivity, c.Score}, func(p *float64) bool { return p != nil && *p < -threshold })
}

// Compare pairs results of the same point. Versions may differ, since they are
// what is usually being compared.
func Compare(before, after []job.Result) Comparison {
	unpaired := map[string][]*job.Result{}
	for i := range before {
		key := comparisonKey(before[i].Point)
		unpaired[key] = append(unpaired[key], &before[i])
	}
	partners := make([]*job.Result, len(after))
	for _, sameConfig := range []bool{true, false} { // two configs can share a point
		for i, b := range after {
			key := comparisonKey(b.Point)
			if k := slices.IndexFunc(unpaired[key], func(a *job.Result) bool { return !sameConfig || a.Config == b.Config }); k >= 0 && partners[i] == nil {
				partners[i] = unpaired[key][k]
				unpaired[key] = slices.Delete(unpaired[key], k, k+1)
			}
		}
	}
	c := Comparison{Points: []PointChange{}}
	for i, a := range partners {
		if a != nil {
			c.Points = append(c.Points, change(a, &after[i]))
		}
	}
	slices.SortFunc(c.Points, func(a, b PointChange) int { return int(a.After - b.After) })
	c.OnlyBefore, c.OnlyAfter = len(before)-len(c.Points), len(after)-len(c.Points)
	return c
}

func comparisonKey(p job.Point) string {
	p.Image, p.Duration, p.Router, p.RunEval, p.DRAMGB = "", 0, nil, false, 0
	if p.Backend != nil {
		p.Backend = &job.Component{Name: p.Backend.Name}
	}
	key, _ := json.Marshal(p) // plain data
	return string(key)
}

func change(a, b *job.Result) PointChange {
	percent := func(from, to float64) *float64 {
		if from == 0 {
			return nil
		}
		return new(100 * (to - from) / from)
	}
	from, to, marks := a.Summary, b.Summary, append(a.Marks(), b.Marks()...)
	slices.Sort(marks)
	c := PointChange{
		Point: b.Point, Before: a.Job, After: b.Job, Marks: slices.Compact(marks), TTFT: percent(from.TTFT, to.TTFT),
		Throughput: percent(from.ThroughputPerGPU, to.ThroughputPerGPU), Interactivity: percent(from.Interactivity, to.Interactivity),
	}
	if from.Eval != nil && to.Eval != nil && from.Eval.Name == to.Eval.Name {
		c.Score = percent(from.Eval.Score, to.Eval.Score)
	}
	return c
}
