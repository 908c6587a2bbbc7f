package analysis

import (
	"cmp"
	"encoding/json"
	"slices"

	"gpusweep/internal/job"
)

// A Comparison is the change at each point that two sets of results share.
type Comparison struct {
	Points     []PointChange `json:"points" doc:"The change at each point that both sides have"`
	OnlyBefore int           `json:"only_before" doc:"How many of the earlier side's points have no partner"`
	OnlyAfter  int           `json:"only_after" doc:"How many of the later side's points have no partner"`
}

// A PointChange compares the medians of two points' runs. Each figure is a
// percentage, and is absent where the earlier point has none.
type PointChange struct {
	Point         job.Point `json:"point" doc:"The later side's point"`
	Before        job.ID    `json:"before" doc:"The job of the earlier result"`
	After         job.ID    `json:"after" doc:"The job of the later result"`
	Throughput    *float64  `json:"throughput_per_gpu,omitempty" doc:"The change in throughput, in percent"`
	Interactivity *float64  `json:"interactivity,omitempty" doc:"The change in interactivity, in percent"`
	TTFT          *float64  `json:"ttft,omitempty" doc:"The change in the time to the first token, in percent"`
	Score         *float64  `json:"eval_score,omitempty" doc:"The change in the eval's score, in percent"`
	Marks         []string  `json:"marks,omitempty" doc:"The marks of either result"`

	Variant    job.Variant `json:"variant,omitempty" doc:"The later point's values of what its sweep varies"`
	RunsBefore int         `json:"runs_before" doc:"How many runs the earlier median is of"`
	RunsAfter  int         `json:"runs_after" doc:"How many runs the later median is of"`
	Noise      *Noise      `json:"within_noise,omitempty" doc:"Which changes are no more than the runs vary by; absent with fewer than 4 runs in all"`
}

// Noise says of each figure whether its change is within what the runs vary by.
type Noise struct {
	Throughput    bool `json:"throughput_per_gpu" doc:"The change in throughput is within the noise"`
	Interactivity bool `json:"interactivity" doc:"The change in interactivity is within the noise"`
	TTFT          bool `json:"ttft" doc:"The change in the time to the first token is within the noise"`
	Score         bool `json:"eval_score" doc:"The change in the eval's score is within the noise"`
}

// WithinNoise says which changes are known to be noise. Without repeats, none is.
func (c PointChange) WithinNoise() Noise {
	if c.Noise == nil {
		return Noise{}
	}
	return *c.Noise
}

// Regressed reports whether throughput, interactivity or the eval's score fell
// by more than a percentage, and by more than the noise.
func (c PointChange) Regressed(threshold float64) bool {
	fell := func(change *float64) bool { return change != nil && *change < -threshold }
	noise := c.WithinNoise()
	return fell(c.Throughput) && !noise.Throughput || fell(c.Interactivity) && !noise.Interactivity || fell(c.Score) && !noise.Score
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

// A pair is one point as two sweeps measured it.
type pair struct{ before, after *MeasuredPoint }

// A matching sorts points into pairs, in the order of the later jobs, and those without a partner.
type matching struct {
	pairs                 []pair
	onlyBefore, onlyAfter []*MeasuredPoint
}

func match(before, after []job.Result) matching {
	earlierPoints := Points(before)
	candidates := map[string][]*MeasuredPoint{}
	for i := range earlierPoints {
		key := comparisonKey(earlierPoints[i].Point)
		candidates[key] = append(candidates[key], &earlierPoints[i])
	}
	var m matching
	paired := map[*MeasuredPoint]bool{}
	// pairUp gives each point the first partner that suits it, and returns those that found none.
	pairUp := func(points []*MeasuredPoint, suits func(earlier, later *MeasuredPoint) bool) (left []*MeasuredPoint) {
		for _, later := range points {
			partners := candidates[comparisonKey(later.Point)]
			i := slices.IndexFunc(partners, func(earlier *MeasuredPoint) bool { return suits(earlier, later) })
			if i < 0 {
				left = append(left, later)
				continue
			}
			m.pairs = append(m.pairs, pair{partners[i], later})
			paired[partners[i]] = true
		}
		return left
	}
	sameVariant := func(earlier, later *MeasuredPoint) bool {
		return !paired[earlier] && slices.Equal(sortedValues(earlier.Variant), sortedValues(later.Variant))
	}
	// A point that was run as its config has it is the baseline of every cell of a later grid.
	isBaseline := func(earlier, later *MeasuredPoint) bool { return len(earlier.Variant) == 0 && len(later.Variant) > 0 }
	laterPoints := Points(after)
	for i := range laterPoints {
		m.onlyAfter = append(m.onlyAfter, &laterPoints[i])
	}
	for _, suits := range []func(earlier, later *MeasuredPoint) bool{sameVariant, isBaseline} {
		// Two configs can share a point, so one of the same config is preferred.
		m.onlyAfter = pairUp(m.onlyAfter, func(earlier, later *MeasuredPoint) bool {
			return earlier.Config == later.Config && suits(earlier, later)
		})
		m.onlyAfter = pairUp(m.onlyAfter, suits)
	}

	for i := range earlierPoints {
		if !paired[&earlierPoints[i]] {
			m.onlyBefore = append(m.onlyBefore, &earlierPoints[i])
		}
	}
	slices.SortFunc(m.onlyBefore, func(a, b *MeasuredPoint) int { return cmp.Compare(a.Job, b.Job) })
	slices.SortFunc(m.pairs, func(a, b pair) int { return cmp.Compare(a.after.Job, b.after.Job) })
	return m
}

// sortedValues lets two grids match whatever the order of their axes.
func sortedValues(v job.Variant) []job.VariedValue {
	return slices.SortedFunc(slices.Values(v), func(a, b job.VariedValue) int { return cmp.Compare(a.Name, b.Name) })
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
		Variant:       p.after.Variant,
		RunsBefore:    len(p.before.Runs),
		RunsAfter:     len(p.after.Runs),
	}
	if c.RunsBefore+c.RunsAfter >= runsToTest {
		c.Noise = &Noise{
			Throughput:    isNoise(p.before, p.after, ThroughputFigure),
			Interactivity: isNoise(p.before, p.after, InteractivityFigure),
			TTFT:          isNoise(p.before, p.after, TTFTFigure),
			Score:         isNoise(p.before, p.after, scoreFigure),
		}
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
