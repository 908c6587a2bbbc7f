package strategy_test

import (
	"testing"

	"gpusweep/internal/job"
	"gpusweep/internal/request"
	"gpusweep/internal/strategy"
)

// saturatedArm has measured its ends, at 1 and 4, and gained nothing between them.
func saturatedArm() ([]job.Job, []job.Result) {
	jobs := []job.Job{
		{ID: 1, Point: job.Point{Conc: 1}, State: job.Succeeded},
		{ID: 2, Point: job.Point{Conc: 2}, State: job.Queued, Deferred: true},
		{ID: 3, Point: job.Point{Conc: 4}, State: job.Succeeded},
	}
	results := []job.Result{{Job: 1}, {Job: 3}}
	results[0].Summary = job.Summary{Interactivity: 100, ThroughputPerGPU: 50}
	results[1].Summary = job.Summary{Interactivity: 25, ThroughputPerGPU: 50}
	return jobs, results
}

var frontier = request.Spec{Frontier: true}

func TestAFrontierSearchEndsWithItsLastSkip(t *testing.T) {
	jobs, results := saturatedArm()
	if step := strategy.Next(frontier, jobs, results); len(step.Skip) != 1 || !step.Done {
		t.Errorf("the step is %+v", step)
	}
}

func TestAFrontierSearchRunsWhatItCannotPredict(t *testing.T) {
	for name, change := range map[string]func([]job.Job, []job.Result) []job.Result{
		"an end failed": func(jobs []job.Job, results []job.Result) []job.Result {
			jobs[2].State = job.Failed
			return results[:1]
		},
		"an end did other work than was asked": func(_ []job.Job, results []job.Result) []job.Result {
			results[0].Summary.Work = &job.WorkDone{Differs: true}
			return results
		},
		"the point has an eval": func(jobs []job.Job, results []job.Result) []job.Result {
			jobs[1].Point.RunEval = true
			return results
		},
	} {
		jobs, results := saturatedArm()
		step := strategy.Next(frontier, jobs, change(jobs, results))
		if len(step.Release) != 1 || len(step.Skip) != 0 || step.Done {
			t.Errorf("%s: the step is %+v", name, step)
		}
	}
}
