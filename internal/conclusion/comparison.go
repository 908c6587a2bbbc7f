// Package conclusion holds what analysis concludes from results, in the form that the API and notifications carry.
package conclusion

import "gpusweep/internal/job"

// DefaultThreshold is the change, in percent, that matters unless someone says otherwise.
const DefaultThreshold = 5

// A Comparison is the change at each point that two sets of results share.
type Comparison struct {
	Points     []PointChange `json:"points" doc:"The change at each point that both sides have"`
	OnlyBefore int           `json:"only_before" doc:"How many of the earlier side's points have no partner"`
	OnlyAfter  int           `json:"only_after" doc:"How many of the later side's points have no partner"`
	Threshold  float64       `json:"threshold" doc:"The change, in percent, that the points were judged by"`
	SideBySide []PointChange `json:"side_by_side,omitempty" doc:"If the sides share no point: each later point beside the earlier one that is most like it under the same load"`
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
	ArmBefore  string      `json:"arm_before,omitempty" doc:"The earlier point's arm, where two different points are side by side"`
	Variant    job.Variant `json:"variant,omitempty" doc:"The later point's values of what its sweep varies"`
	RunsBefore int         `json:"runs_before" doc:"How many runs the earlier median is of"`
	RunsAfter  int         `json:"runs_after" doc:"How many runs the later median is of"`
	Noise      *Noise      `json:"within_noise,omitempty" doc:"Which changes are shown to be noise; absent with fewer than 4 runs in all"`

	Figures map[string]FigureChange `json:"figures,omitempty" doc:"The change in every figure that both points have, by its name in CSV"`

	Regressed    job.Outcome `json:"regressed,omitempty" enum:"yes,no,cannot-tell" doc:"Whether the point got worse by more than the threshold; absent for different points side by side"`
	Reason       string      `json:"reason,omitempty" doc:"What got worse, or why the runs cannot tell and what would settle it"`
	RunsToSettle int         `json:"runs_to_settle,omitempty" doc:"How many runs of each side should settle it, where more runs can"`
}

// Noise says of each figure whether the runs show its change to be smaller than the threshold, and not real.
type Noise struct {
	Throughput    bool `json:"throughput_per_gpu" doc:"The change in throughput is within the noise"`
	Interactivity bool `json:"interactivity" doc:"The change in interactivity is within the noise"`
	TTFT          bool `json:"ttft" doc:"The change in the time to the first token is within the noise"`
	Score         bool `json:"eval_score" doc:"The change in the eval's score is within the noise"`
}

// A FigureChange is how the median of one figure changed.
type FigureChange struct {
	Percent float64     `json:"percent" doc:"The change, in percent"`
	Real    job.Outcome `json:"real,omitempty" enum:"yes,no,cannot-tell" doc:"Yes if the runs show a change, and no if they show that any is smaller than the threshold; absent with fewer than 4 runs in all"`
}
