package conclusion

import "gpusweep/internal/job"

// A Contest says what arms are ranked by.
type Contest struct {
	By            string  `query:"by" default:"throughput" enum:"throughput,output,goodput,rate,in-flight" doc:"The figure to rank by, which is taken for each GPU"`
	Interactivity float64 `query:"interactivity" minimum:"0" doc:"The output tokens per second that each user must get; required unless ranking by goodput"`
}

// An ArmRanking orders the arms that serve one workload on one pool by a figure, at some interactivity.
type ArmRanking struct {
	Workload  string      `json:"workload" doc:"The model, the runner label and the scenario or lengths"`
	Heading   string      `json:"heading" doc:"What the arms' values are, as a table heads them"`
	Arms      []RankedArm `json:"arms" doc:"The arms that reach the interactivity, the best first"`
	TooSlow   []string    `json:"too_slow,omitempty" doc:"The arms of which no point reaches it with some of the figure"`
	OtherWork []string    `json:"other_work,omitempty" doc:"The arms of which every result did other work than was asked for"`
	Flagged   []string    `json:"flagged,omitempty" doc:"The other arms, and the points of ranked arms, that are left out because their results are flagged"`

	Leads        job.Outcome `json:"leads,omitempty" enum:"yes,cannot-tell" doc:"Whether the runs show the first arm to be better than every other; absent without another"`
	Rivals       []string    `json:"rivals,omitempty" doc:"The arms over which its lead is within the noise"`
	RunsToSettle int         `json:"runs_to_settle,omitempty" doc:"How many runs of each of those arms' points should settle it"`
}

// A RankedArm is what one arm delivers at some interactivity.
type RankedArm struct {
	Config           string      `json:"config" doc:"The config's key"`
	Arm              string      `json:"arm" doc:"The arm's shape and varied values, with what else sets it apart"`
	Variant          job.Variant `json:"variant,omitempty" doc:"The varied values"`
	Value            float64     `json:"value" doc:"The figure that it is ranked by"`
	ThroughputPerGPU float64     `json:"throughput_per_gpu" doc:"Tokens per second, at that interactivity or a higher one"`
	Concs            []int       `json:"concs" doc:"The concurrency that measured it, or the two that it is interpolated between; empty in an open loop"`
	Levels           []string    `json:"levels" doc:"The same for any kind of load, such as conc 8 or rate 2.5"`
	Marks            job.Marks   `json:"marks,omitempty" doc:"The marks of those results"`
}
