package strategy_test

import (
	"testing"

	"gpusweep/internal/job"
	"gpusweep/internal/request"
	"gpusweep/internal/strategy"
	"gpusweep/internal/testrig"
)

// An outcome is what a job of a test comes to: a measurement, or else a failure.
type outcome struct {
	job.Measurement
	failure *job.Failure
}

// search runs a sweep from its first job to its end, and returns its jobs and its last step.
func search(t *testing.T, spec request.Spec, first job.Job, run func(*job.Job) outcome) ([]job.Job, strategy.Step) {
	t.Helper()
	var jobs []job.Job
	var results []job.Result
	keys := map[string]bool{}
	next := first
	for {
		next.ID = job.ID(len(jobs) + 1)
		next.State = job.Succeeded
		ran := run(&next)
		if ran.failure != nil {
			next.State = job.Failed
			next.Attempts = []job.Attempt{{Failure: ran.failure}}
		} else {
			results = append(results, job.Result{Job: next.ID, Measurement: ran.Measurement})
		}
		jobs = append(jobs, next)
		step := strategy.Next(spec, jobs, results)
		if step.Done {
			return jobs, step
		}
		if len(step.Add) != 1 || keys[step.Add[0].Key] || len(jobs) >= strategy.JobLimit(spec, 1) {
			t.Fatalf("after %d jobs, the step is %+v", len(jobs), step)
		}
		added := step.Add[0]
		keys[added.Key] = true
		next = job.Job{Point: first.Point, Variant: added.Variant}
		next.Point = next.Point.At(added.Level)
	}
}

func withTTFT(seconds float64) outcome {
	return outcome{Measurement: job.Measurement{Latency: job.Latency{TTFT: job.Statistics{P90: seconds}}}}
}

func sloOf(objective string) request.Spec {
	return request.Spec{SLO: &request.SLO{Objective: objective}}
}

func TestSLOSearchNarrowsToATenthInEightPoints(t *testing.T) {
	// Each shape meets the objective up to the limit, and no further.
	shapes := map[string]func(conc, limit int) outcome{
		"linear": func(conc, limit int) outcome { return withTTFT(2 * float64(conc) / (float64(limit) + 0.5)) },
		"cliff": func(conc, limit int) outcome {
			if conc > limit {
				return withTTFT(500)
			}
			return withTTFT(1.9)
		},
		"crash": func(conc, limit int) outcome {
			if conc > limit {
				return outcome{failure: &job.Failure{Stage: job.StageWorkload}}
			}
			return withTTFT(0.1)
		},
	}
	for name, shape := range shapes {
		for _, start := range []int{1, 16, 512} {
			for limit := 0; limit <= strategy.DefaultMaxConc; limit += 1 + limit/30 {
				first := job.Job{Point: job.Point{Conc: start}}
				jobs, step := search(t, sloOf("p90 TTFT < 2s"), first, func(j *job.Job) outcome {
					return shape(j.Point.Conc, limit)
				})
				answer := step.Answers[0]
				if answer.Conc > limit || 1.1*float64(answer.Conc) < float64(limit) || len(jobs) > 8 {
					t.Fatalf("%s up to %d, from %d: %d jobs gave %+v", name, limit, start, len(jobs), answer)
				}
				if limit == 0 {
					testrig.WantText(t, answer.Text, "no point meets the SLO")
				}
			}
		}
	}
}

func TestSLOSearchStopsAtAServerThatNeverStarts(t *testing.T) {
	jobs, step := search(t, sloOf("p90 ttft < 2s"), job.Job{Point: job.Point{Conc: 16}}, func(*job.Job) outcome {
		return outcome{failure: &job.Failure{Stage: job.StageServer}}
	})
	if len(jobs) != 1 {
		t.Errorf("%d jobs ran", len(jobs))
	}
	testrig.WantText(t, step.Answers[0].Text, "the search stopped")
}

func TestObjectives(t *testing.T) {
	for objective, problem := range map[string]string{
		"p90 TTFT < 2s":                              "",
		"median_itl<=40ms and p90 e2el < 30 s":       "",
		"mean interactivity > 50 tok/s, p50 tpot<1s": "",
		"ttft < 2s":       "expected a statistic",
		"p90 ttft < 2":    "in s or ms",
		"p90 ttft > 2s":   "needs a ceiling",
		"p90 intvty < 20": "needs a floor",
		"p90 speed < 2s":  "not one of",
		"p90 ttft < 0s":   "above 0",
		"p99 ttft < 2s":   "results have no p99 ttft",
	} {
		err := strategy.CheckStored(sloOf(objective).SLO, job.Agentic)
		if problem == "" {
			testrig.Check(t, err)
		} else {
			testrig.WantError(t, err, problem)
		}
	}
}
