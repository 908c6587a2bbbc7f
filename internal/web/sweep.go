package web

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"gpusweep/internal/job"
	"gpusweep/internal/results"
	"gpusweep/internal/store"
)

// maxJobs is how many of a sweep's jobs and results a page reads.
const maxJobs = 1000

func (s *site) sweeps(ctx context.Context, r *http.Request) ([]job.Sweep, error) {
	var before job.SweepID
	_ = before.UnmarshalText([]byte(r.FormValue("before"))) // without one, the list starts at the latest
	return s.store.Sweeps(ctx, store.Page{After: int64(before), Limit: 50})
}

type sweepView struct {
	*job.Sweep
	Listed     []job.Job
	Results    []job.Result
	Simulated  bool
	Charts     []chart
	Stages     []stageTime
	TimeLeft   time.Duration
	Diagnosis  *store.Diagnosis
	Versus     string
	Comparison results.Comparison
}

func (s *site) sweep(ctx context.Context, r *http.Request) (_ *sweepView, err error) {
	v := &sweepView{Versus: r.FormValue("vs")}
	if v.Sweep, v.Results, err = s.sweepWithResults(ctx, r.PathValue("id")); err != nil {
		return nil, err
	}
	var earlier []job.Result
	if v.Versus != "" {
		if _, earlier, err = s.sweepWithResults(ctx, v.Versus); err != nil {
			return nil, err
		}
		v.Comparison = results.Compare(earlier, v.Results)
	}
	shown := slices.Concat(v.Results, earlier)
	v.Charts, v.Simulated = chartsOf(shown), slices.ContainsFunc(shown, func(r job.Result) bool { return r.Simulated })

	filter := store.JobFilter{Sweep: v.ID, State: job.State(r.FormValue("state"))}
	if !slices.Contains([]job.State{job.Queued, job.Running, job.Succeeded, job.Failed, job.Cancelled}, filter.State) {
		filter.State = ""
	}
	if v.Listed, err = s.control.Jobs(ctx, filter, store.Page{Limit: maxJobs}); err != nil {
		return nil, err
	}
	var attempts []job.Attempt
	for _, j := range v.Listed {
		attempts = append(attempts, j.Attempts...)
	}
	v.Stages, v.TimeLeft = stageTimes(attempts...), timeLeft(v.Jobs, attempts)

	v.Diagnosis, err = s.store.Diagnosis(ctx, v.ID)
	if _, ordinary := errors.AsType[store.NotFound](err); ordinary {
		err = nil
	}
	return v, err
}

func (s *site) sweepWithResults(ctx context.Context, name string) (*job.Sweep, []job.Result, error) {
	var id job.SweepID
	if id.UnmarshalText([]byte(name)) != nil {
		return nil, nil, store.NotFound("sweep " + name)
	}
	sweep, err := s.store.Sweep(ctx, id)
	if err != nil {
		return nil, nil, err
	}
	found, err := s.store.Results(ctx, store.ResultFilter{JobFilter: store.JobFilter{Sweep: id}}, store.Page{Limit: maxJobs})
	slices.SortFunc(found, func(a, b job.Result) int { return int(a.Job - b.Job) })
	return sweep, found, err
}

// timeLeft assumes that the rest go as those that have passed, on as many nodes as now. It is 0 if unknown.
func timeLeft(t job.Tally, attempts []job.Attempt) time.Duration {
	var total time.Duration
	passed := 0
	for _, a := range attempts {
		if a.State == job.Passed && a.EndedAt != nil {
			total, passed = total+a.EndedAt.Sub(a.CreatedAt), passed+1
		}
	}
	if passed == 0 || t.Running == 0 {
		return 0
	}
	return time.Duration(float64(total) / float64(passed) * (float64(t.Queued)/float64(t.Running) + 0.5))
}

type stageTime struct {
	Stage       job.Stage
	Time, Total time.Duration
}

// stageTimes sums the stages that have ended. Only a node's own clock is used.
func stageTimes(attempts ...job.Attempt) (stages []stageTime) {
	var total time.Duration
	for _, a := range attempts {
		for i := 1; i < len(a.Stages); i++ {
			start := a.Stages[i-1]
			k := slices.IndexFunc(stages, func(s stageTime) bool { return s.Stage == start.Stage })
			if k < 0 {
				k, stages = len(stages), append(stages, stageTime{Stage: start.Stage})
			}
			stages[k].Time += a.Stages[i].At.Sub(start.At)
			total += a.Stages[i].At.Sub(start.At)
		}
	}
	for i := range stages {
		stages[i].Total = total
	}
	return stages
}
