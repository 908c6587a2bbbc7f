package submission

import (
	"gpusweep/internal/job"
	"gpusweep/internal/request"
)

// InferenceX's fast mode measures for 20 minutes, after one warm-up request per lane.
const (
	fastDuration = 1200 // seconds
	fastWarmup   = 1
)

// options are a request's, as they are in one cell of its grid.
type options struct {
	request.Options
	// variant is what with has applied of the grid.
	variant job.Variant
	// ownCommands says that the servers are a sweep file's, and so have no config.
	ownCommands bool
}

func optionsOf(req *request.Request) options {
	return options{Options: req.Options, ownCommands: req.SweepFile != nil}
}

func (req *Draft) options() options { return optionsOf(&req.Request) }

// apply returns a config's point as the options change it.
func (o options) apply(point job.Point) job.Point {
	if o.Image != "" && point.Endpoint == "" {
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
func (o options) tweaks(point job.Point) request.Tweaks {
	tweaks := o.Tweaks
	if tweaks.Driver == job.DriverNative {
		tweaks.Driver = "" // naming the default driver must not change the arm
	}
	if tweaks.Warmup == nil && o.replaysFast(point) {
		tweaks.Warmup = new(fastWarmup)
	}
	return tweaks
}

func (o options) replaysFast(point job.Point) bool {
	return o.Fast && point.Scenario == job.Agentic && !point.EvalOnly
}
