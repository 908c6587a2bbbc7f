// Package cost works out how long jobs will take, and what has become of the GPU-hours that they have used.
package cost

import (
	"math"
	"slices"

	"gpusweep/internal/job"
)

// A PastRun is an attempt that succeeded.
type PastRun struct {
	Config string
	Point  job.Point
	job.Spent
	Simulated bool
	// Shortened says that its eval may not have been the full one.
	Shortened bool
}

// An Estimator predicts how long jobs take from the past runs of their configs.
type Estimator struct {
	runs map[configOnRunner][]shapedRun
}

type configOnRunner struct{ config, runner string }

type shapedRun struct {
	PastRun
	shape string
}

// NewEstimator uses a config's simulated runs only if it has no real ones.
func NewEstimator(past []PastRun) Estimator {
	e := Estimator{runs: map[configOnRunner][]shapedRun{}}
	for _, run := range past {
		key := configOnRunner{run.Config, run.Point.Runner}
		e.runs[key] = append(e.runs[key], shapedRun{run, run.Point.Shape()})
	}
	for key, runs := range e.runs {
		e.runs[key] = prefer(runs, func(r shapedRun) bool { return !r.Simulated })
	}
	return e
}

// typicalRun is the rule of thumb, in seconds, for an eval or for a load that has no set duration.
var typicalRun = job.Point{}.RunTime().Seconds()

// Estimate takes medians of the runs that are most like a job. It returns nil if the job's config has none.
func (e Estimator) Estimate(j *job.Job) *job.Estimate {
	runs := e.runs[configOnRunner{j.Config, j.Point.Runner}]
	if len(runs) == 0 {
		return nil
	}
	point := j.Point
	shape := point.Shape()
	sameShape := func(r shapedRun) bool { return r.shape == shape }
	estimate := &job.Estimate{PastRuns: len(runs)}

	starts := prefer(keep(runs, func(r shapedRun) bool { return r.Start > 0 }), sameShape)
	estimate.StartSeconds = medianOf(starts, job.TypicalStart.Seconds(), func(r shapedRun) float64 { return r.Start })
	if point.RunEval || point.EvalOnly {
		evals := prefer(keep(runs, func(r shapedRun) bool { return r.Eval > 0 && !r.Shortened }), sameShape)
		estimate.RunSeconds += medianOf(evals, typicalRun, func(r shapedRun) float64 { return r.Eval })
	}
	if point.EvalOnly {
		return estimate
	}

	loads := keep(runs, func(r shapedRun) bool {
		return r.Load > 0 && sameRequests(r.Point, point) && r.Point.Level().Kind == point.Level().Kind
	})
	loads = nearestLevel(prefer(loads, sameShape), point.Level().Value)
	// A replay takes its set duration, and a warm-up that only the past can tell. A fixed-length load has no duration.
	beyondDuration := func(r shapedRun) float64 { return max(r.Load-float64(r.Point.Duration), 0) }
	unknown := 0.0
	if point.Duration == 0 {
		unknown = typicalRun
	}
	estimate.RunSeconds += float64(point.Duration) + medianOf(loads, unknown, beyondDuration)
	return estimate
}

func keep(runs []shapedRun, wanted func(shapedRun) bool) []shapedRun {
	var kept []shapedRun
	for _, run := range runs {
		if wanted(run) {
			kept = append(kept, run)
		}
	}
	return kept
}

// prefer keeps the wanted runs, unless there are none.
func prefer(runs []shapedRun, wanted func(shapedRun) bool) []shapedRun {
	if kept := keep(runs, wanted); kept != nil {
		return kept
	}
	return runs
}

// sameRequests reports whether two points send the same requests, however fast.
func sameRequests(a, b job.Point) bool {
	return a.Scenario == b.Scenario && a.Workload == b.Workload && a.Requests == b.Requests &&
		a.ISL == b.ISL && a.OSL == b.OSL
}

// nearestLevel keeps the runs whose concurrency, rate or speed is nearest to one, by ratio.
func nearestLevel(runs []shapedRun, level float64) []shapedRun {
	distance := func(r shapedRun) float64 { return math.Abs(math.Log(r.Point.Level().Value / level)) }
	least := math.Inf(1)
	for _, run := range runs {
		least = min(least, distance(run))
	}
	return keep(runs, func(r shapedRun) bool { return distance(r) == least })
}

func medianOf(runs []shapedRun, otherwise float64, seconds func(shapedRun) float64) float64 {
	if len(runs) == 0 {
		return otherwise
	}
	values := make([]float64, len(runs))
	for i, run := range runs {
		values[i] = seconds(run)
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}
