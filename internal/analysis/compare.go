package analysis

import (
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
	Marks         job.Marks `json:"marks,omitempty" doc:"The marks of either result"`

	Arm        string      `json:"arm,omitempty" doc:"The later point's arm, with what sets it apart from the others of its model"`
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
	return fell(c.Throughput) && !noise.Throughput ||
		fell(c.Interactivity) && !noise.Interactivity ||
		fell(c.Score) && !noise.Score
}

// Compare pairs results of the same point. Setups may differ, since they are what is usually being compared.
func Compare(before, after []job.Result) Comparison {
	matched := match(Points(before), Points(after))
	labels := NewLabels(after, nil, Shown{Sweep: true, Model: true})
	c := Comparison{Points: []PointChange{}, OnlyBefore: len(matched.onlyBefore), OnlyAfter: len(matched.onlyAfter)}
	for _, p := range matched.pairs {
		change := p.change()
		change.Arm = labels.OfResult(p.after.Result)
		c.Points = append(c.Points, change)
	}
	return c
}

func (p pair) change() PointChange {
	c := PointChange{
		Point:         p.after.Point,
		Before:        p.before.Job,
		After:         p.after.Job,
		Throughput:    p.percent(Throughput),
		Interactivity: p.percent(Interactivity),
		TTFT:          p.percent(TTFT),
		Marks:         marksOf(p.before, p.after),
		Variant:       p.after.Variant,
		RunsBefore:    len(p.before.Runs),
		RunsAfter:     len(p.after.Runs),
	}
	if c.RunsBefore+c.RunsAfter >= runsToTest {
		c.Noise = &Noise{
			Throughput:    isNoise(p.before, p.after, Throughput),
			Interactivity: isNoise(p.before, p.after, Interactivity),
			TTFT:          isNoise(p.before, p.after, TTFT),
			Score:         isNoise(p.before, p.after, EvalScore),
		}
	}
	if from, to := p.before.Summary.Eval, p.after.Summary.Eval; from != nil && to != nil && from.Name == to.Name {
		c.Score = p.percent(EvalScore)
	}
	return c
}

// percent returns the change in a figure, or nil if the earlier point has none.
func (p pair) percent(figure Figure) *float64 {
	from := figure.Of(&p.before.Summary)
	if from <= 0 {
		return nil
	}
	return new(100 * (figure.Of(&p.after.Summary) - from) / from)
}
