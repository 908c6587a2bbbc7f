package submission

import (
	"gpusweep/internal/inferencex/script"
	"gpusweep/internal/job"
	"gpusweep/internal/recipes"
	"gpusweep/internal/strategy"
	"gpusweep/internal/tree"
)

// InferenceX's fast mode measures for 20 minutes, after one warm-up request per lane.
const (
	fastDuration = 1200 // seconds
	fastWarmup   = 1
)

// Options change how the selected points are run.
type Options struct {
	Recipe   string `json:"recipe,omitempty" doc:"Use this recipe whatever it matches"`
	Duration int    `json:"duration,omitempty" minimum:"1" maximum:"604800" doc:"Seconds to measure for, in place of 3600"`
	Image    string `json:"image,omitempty" doc:"Use this image in place of each config's"`
	recipes.Tweaks
	Priority             float64       `json:"priority,omitempty" doc:"Higher runs first"`
	Nodes                job.Placement `json:"nodes,omitzero" doc:"The nodes that the jobs may run on"`
	SkipUnsupported      bool          `json:"skip_unsupported,omitempty" doc:"Leave out points that cannot be run yet, instead of refusing the sweep"`
	Fast                 bool          `json:"fast,omitempty" doc:"Replay for 1200 seconds, after one warm-up request per lane"`
	Canary               bool          `json:"canary,omitempty" doc:"Run one quick job first, and the rest only if it succeeds"`
	FailFast             bool          `json:"fail_fast,omitempty" doc:"A failed job cancels the others of its scenario, lengths and kind"`
	Keep                 int           `json:"keep,omitempty" minimum:"1" maximum:"86400" doc:"Seconds to hold each sandbox, and so its node, after the job ends"`
	Reuse                bool          `json:"reuse,omitempty" doc:"Take earlier valid results of identical points"`
	AcceptChangedScripts bool          `json:"accept_changed_scripts,omitempty" doc:"Launch multi-node rows although the checkout has changed scripts that are imitated and not run; their results are marked"`
	ShareServer          bool          `json:"share_server,omitempty" doc:"Run the points whose servers are the same one after another, on one launch"`

	Vary   []Axis        `json:"vary,omitempty" maxItems:"16" doc:"Run each point with every combination of these values"`
	Repeat int           `json:"repeat,omitempty" minimum:"1" maximum:"100" doc:"Run each point this many times, on different nodes where there are enough"`
	Search strategy.Spec `json:"search,omitzero" doc:"A question that decides which points run"`
	// variant is what with has applied of the grid.
	variant job.Variant

	Tree    tree.Hash      `json:"tree,omitempty" pattern:"^[0-9a-f]{64}$" doc:"An uploaded InferenceX checkout, which supplies the scripts"`
	Edited  []string       `json:"edited,omitempty" maxItems:"1000" doc:"The launchers that the submitter's own change edits, by their paths in the checkout"`
	Scripts script.Scripts `json:"scripts,omitempty" readOnly:"true" doc:"What the orchestrator found in the tree, by path"`
}

// apply returns a config's point as the options change it.
func (o Options) apply(point job.Point) job.Point {
	if o.Image != "" {
		point.Image = o.Image
	}
	switch {
	case point.Scenario != job.Agentic: // only a replay has a duration
	case o.Duration != 0:
		point.Duration = o.Duration
	case o.replaysFast(point):
		point.Duration = fastDuration
	}
	return point
}

// tweaks returns what the options change in a point's recipe.
func (o Options) tweaks(point job.Point) recipes.Tweaks {
	tweaks := o.Tweaks
	if tweaks.Driver == job.DriverNative {
		tweaks.Driver = "" // naming the default driver must not change the arm
	}
	if tweaks.Warmup == nil && o.replaysFast(point) {
		tweaks.Warmup = new(fastWarmup)
	}
	return tweaks
}

func (o Options) replaysFast(point job.Point) bool {
	return o.Fast && point.Scenario == job.Agentic && !point.EvalOnly
}
