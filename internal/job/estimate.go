package job

import (
	"math"
	"slices"
	"time"
)

// An Estimate is how long a job is expected to take.
type Estimate struct {
	StartSeconds float64 `json:"start_seconds" doc:"From getting its nodes until its server is ready"`
	RunSeconds   float64 `json:"run_seconds" doc:"Its load and its eval"`
	PastRuns     int     `json:"past_runs" doc:"How many past attempts of its config this is from; with 0 it is a rule of thumb"`
}

// Expected returns the job's estimate, or a rule of thumb if its config had never run.
func (j *Job) Expected() Estimate {
	if j.Estimate != nil {
		return *j.Estimate
	}
	return Estimate{StartSeconds: TypicalStart.Seconds(), RunSeconds: j.Point.RunTime().Seconds()}
}

// runMargin is added to a median of past runs when a job must fit into the time that Slurm has lent.
const runMargin = 1.1

// runLimit is how much time a job should be allowed once its server is ready.
func (e Estimate) runLimit() time.Duration {
	if e.PastRuns == 0 {
		return secondsOf(e.RunSeconds)
	}
	return secondsOf(runMargin * e.RunSeconds)
}

func secondsOf(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }

// Spent is an attempt's seconds in each kind of stage.
type Spent struct {
	// Start has all the stages before the load. It is 0 if the server was already there.
	Start, Load, Eval float64
}

// Spent sums the stages that have ended.
func (a Attempt) Spent() Spent {
	var spent Spent
	for i, s := range a.Stages {
		seconds := s.Seconds
		if seconds == 0 && i == len(a.Stages)-1 && a.EndedAt != nil { // no stage follows a load on a shared server
			seconds = max(a.EndedAt.Sub(s.At).Seconds(), 0)
		}
		switch s.Stage {
		case StageWorkload:
			spent.Load += seconds
		case StageEval:
			spent.Eval += seconds
		case StageKeep, StageCleanup:
		default:
			spent.Start += seconds
		}
	}
	return spent
}

// A PastRun is an attempt that succeeded.
type PastRun struct {
	Config string
	Point  Point
	Spent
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

// Estimate takes medians of the runs that are most like a job. It returns nil if the job's config has none.
func (e Estimator) Estimate(j *Job) *Estimate {
	runs := e.runs[configOnRunner{j.Config, j.Point.Runner}]
	if len(runs) == 0 {
		return nil
	}
	point := j.Point
	shape := point.Shape()
	sameShape := func(r shapedRun) bool { return r.shape == shape }
	estimate := &Estimate{PastRuns: len(runs)}

	starts := prefer(keep(runs, func(r shapedRun) bool { return r.Start > 0 }), sameShape)
	estimate.StartSeconds = medianOf(starts, TypicalStart.Seconds(), func(r shapedRun) float64 { return r.Start })
	if point.RunEval || point.EvalOnly {
		evals := prefer(keep(runs, func(r shapedRun) bool { return r.Eval > 0 && !r.Shortened }), sameShape)
		estimate.RunSeconds += medianOf(evals, typicalRun.Seconds(), func(r shapedRun) float64 { return r.Eval })
	}
	if point.EvalOnly {
		return estimate
	}

	loads := keep(runs, func(r shapedRun) bool {
		return r.Load > 0 && r.Point.Scenario == point.Scenario && r.Point.ISL == point.ISL && r.Point.OSL == point.OSL
	})
	loads = nearestConc(prefer(loads, sameShape), point.Conc)
	// A replay takes its set duration, and a warm-up that only the past can tell. A fixed-length load has no duration.
	beyondDuration := func(r shapedRun) float64 { return max(r.Load-float64(r.Point.Duration), 0) }
	unknown := 0.0
	if point.Duration == 0 {
		unknown = typicalRun.Seconds()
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

// nearestConc keeps the runs whose concurrency is nearest to one, by ratio.
func nearestConc(runs []shapedRun, conc int) []shapedRun {
	distance := func(r shapedRun) float64 { return math.Abs(math.Log(float64(r.Point.Conc) / float64(conc))) }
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

// A Cost is what some jobs are expected to take, if none fails.
type Cost struct {
	NodeHours, GPUHours float64
}

// CostOf sums the estimates of the jobs that take no earlier result. Jobs that share a server start it once.
func CostOf(jobs []Job) Cost {
	var cost Cost
	started := map[string]bool{}
	for i := range jobs {
		j := &jobs[i]
		if j.Reuses != nil {
			continue
		}
		expected := j.Expected()
		seconds := expected.RunSeconds
		if j.Server == "" || !started[j.Server] {
			seconds += expected.StartSeconds
		}
		started[j.Server] = true
		cost.NodeHours += seconds / 3600 * float64(j.Needs.Hosts())
		cost.GPUHours += seconds / 3600 * float64(j.Point.GPUs())
	}
	return cost
}
