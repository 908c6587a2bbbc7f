package web

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"gpusweep/internal/api"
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
	Charts     []chartGroup
	Timing     job.Timing
	Diagnosis  *api.Diagnosis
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
	v.Timing = job.TimingOf(v.Jobs, job.AttemptsOf(v.Listed)...)
	v.Diagnosis, err = s.control.Diagnosis(ctx, v.ID)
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
