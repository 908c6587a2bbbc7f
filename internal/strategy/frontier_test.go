package strategy_test

import (
	"slices"
	"testing"

	"gpusweep/internal/job"
	"gpusweep/internal/request"
	"gpusweep/internal/strategy"
)

// dominatedArm has measured its ends, at 1 and 4. The fourth job, of another arm, is far better than its middle.
func dominatedArm() ([]job.Job, []job.Result) {
	jobs := []job.Job{
		{ID: 1, Point: job.Point{Conc: 1}, State: job.Succeeded},
		{ID: 2, Point: job.Point{Conc: 2}, State: job.Queued, Deferred: true},
		{ID: 3, Point: job.Point{Conc: 4}, State: job.Succeeded},
		{ID: 4, Point: job.Point{Conc: 2, TP: 2}, State: job.Succeeded},
	}
	results := []job.Result{{Job: 1}, {Job: 3}, {Job: 4}}
	results[0].Summary = job.Summary{Interactivity: 100, ThroughputPerGPU: 50}
	results[1].Summary = job.Summary{Interactivity: 70, ThroughputPerGPU: 140}
	results[2].Summary = job.Summary{Interactivity: 120, ThroughputPerGPU: 120}
	return jobs, results
}

var frontier = request.Spec{Frontier: true}

func TestAFrontierSearchEndsWithItsLastSkip(t *testing.T) {
	jobs, results := dominatedArm()
	if step := strategy.Next(frontier, jobs, results); len(step.Skip) != 1 || !step.Done {
		t.Errorf("the step is %+v", step)
	}
}

func TestAFrontierSearchRunsWhatItCannotPredict(t *testing.T) {
	for name, change := range map[string]func([]job.Job, []job.Result) []job.Result{
		"an end failed": func(jobs []job.Job, results []job.Result) []job.Result {
			jobs[2].State = job.Failed
			return slices.Delete(results, 1, 2)
		},
		"an end did other work than was asked": func(_ []job.Job, results []job.Result) []job.Result {
			results[0].Summary.Work = &job.WorkDone{Differs: true}
			return results
		},
		"the rival is flagged": func(_ []job.Job, results []job.Result) []job.Result {
			results[2].Warnings = []string{"the replies came in batches"}
			return results
		},
		"the rival is simulated": func(_ []job.Job, results []job.Result) []job.Result {
			results[2].Simulated, results[2].Node = true, "stand-in"
			return results
		},
		"the top has collapsed": func(_ []job.Job, results []job.Result) []job.Result {
			results[1].Summary = job.Summary{Interactivity: 5, ThroughputPerGPU: 10}
			return results
		},
		"the point has an eval": func(jobs []job.Job, results []job.Result) []job.Result {
			jobs[1].Point.RunEval = true
			return results
		},
	} {
		jobs, results := dominatedArm()
		step := strategy.Next(frontier, jobs, change(jobs, results))
		if len(step.Release)+len(step.Add) != 1 || len(step.Skip) != 0 || step.Done {
			t.Errorf("%s: the step is %+v", name, step)
		}
	}
}

func TestAFrontierSearchRunsAFlaggedPointOnceMore(t *testing.T) {
	jobs, results := dominatedArm()
	jobs[1].State, jobs[1].Deferred = job.Succeeded, false
	flagged := job.Measurement{Summary: results[0].Summary, Warnings: []string{"the replies came in batches"}}
	results = append(results, job.Result{Job: 2, Measurement: flagged})
	step := strategy.Next(frontier, jobs, results)
	if len(step.Add) != 1 || step.Add[0].Level != 2 || step.Done {
		t.Fatalf("the step is %+v", step)
	}
	jobs = append(jobs, job.Job{ID: 5, Point: jobs[1].Point, State: job.Succeeded, Why: step.Add[0].Why})
	results = append(results, job.Result{Job: 5, Measurement: flagged})
	wantAnswer(t, strategy.Next(frontier, jobs, results), job.CannotTell, "may lack the points of j5")
}

func TestAFrontierSearchTakesRepeatsAndRates(t *testing.T) {
	jobs, results := dominatedArm()
	jobs = append(jobs, jobs[1])
	jobs[4].ID = 5
	for i := range jobs {
		jobs[i].Point.Rate, jobs[i].Point.Conc = float64(jobs[i].Point.Conc), 0
	}
	if step := strategy.Next(frontier, jobs, results); len(step.Skip) != 2 || !step.Done {
		t.Errorf("the step is %+v", step)
	}
	// An open loop may keep its speed up to the point, so to beat the mean of the ends is not enough.
	results[2].Summary.Interactivity = 90
	if step := strategy.Next(frontier, jobs, results); len(step.Release) != 2 || step.Done {
		t.Errorf("the step is %+v", step)
	}
}
