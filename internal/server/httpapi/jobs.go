package httpapi

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"slices"

	"github.com/danielgtaylor/huma/v2"

	"gpusweep/internal/api"
	"gpusweep/internal/job"
	"gpusweep/internal/store"
)

type jobPath struct {
	Job jobParam `path:"id"`
}

func (s *server) jobRoutes(router huma.API) {
	route(router, http.MethodGet, "/jobs", "list-jobs", "List jobs", s.listJobs)
	route(router, http.MethodGet, "/jobs/{id}", "get-job", "Get a job", s.getJob)
	route(router, http.MethodPost, "/jobs/{id}/cancel", "cancel-job", "Cancel a job", s.onJob(s.control.Cancel))
	route(router, http.MethodPost, "/jobs/{id}/retry", "retry-job", "Queue a failed or cancelled job again", s.onJob(s.control.Retry))
	route(router, http.MethodPost, "/jobs/{id}/diagnose", "diagnose-job", "Start a controlled experiment on a job", func(ctx context.Context, in *struct {
		Job  jobParam `path:"id"`
		Body *api.Experiment
	},
	) (*api.Diagnosis, error) {
		return s.control.Diagnose(ctx, in.Job.ID, *cmp.Or(in.Body, new(api.Experiment)))
	})
	route(router, http.MethodGet, "/results", "list-results", "List results", s.listResults)
	route(router, http.MethodGet, "/attempts", "list-attempts", "List the latest attempts that passed or failed", func(ctx context.Context, in *struct {
		Limit int `query:"limit" default:"200" minimum:"1" maximum:"5000"`
		api.CrashFilter
	},
	) (api.List[job.Attempt], error) {
		attempts, err := s.store.EndedAttempts(ctx, in.CrashFilter, in.Limit)
		return whole(attempts), err
	})
	route(router, http.MethodGet, "/attempts/{id}", "get-attempt", "Get an attempt with its plan and files", s.getAttempt)
	huma.Get(router, "/attempts/{id}/files/{name}", s.getFile, func(o *huma.Operation) { o.OperationID, o.Summary = "get-file", "Read a log or artifact" })
}

// checkFilter tells an id that names nothing from one with nothing to list.
func (s *server) checkFilter(ctx context.Context, f store.JobFilter) (err error) {
	if f.Sweep != 0 {
		_, err = s.store.Sweep(ctx, f.Sweep)
	}
	if f.Job != 0 && err == nil {
		_, err = s.store.Job(ctx, f.Job)
	}
	return err
}

func (s *server) listJobs(ctx context.Context, in *struct {
	Sweep sweepParam `query:"sweep"`
	State job.State  `query:"state" enum:"queued,running,succeeded,failed,cancelled"`
	Paging
},
) (api.List[job.Job], error) {
	filter := store.JobFilter{Sweep: in.Sweep.SweepID, State: in.State}
	jobs, err := s.control.Jobs(ctx, filter, in.page())
	if err == nil && len(jobs) == 0 {
		err = s.checkFilter(ctx, filter)
	}
	return paged(in.Paging, jobs, func(j *job.Job) int64 { return int64(j.ID) }), err
}

func (s *server) getJob(ctx context.Context, in *jobPath) (*job.Job, error) {
	return s.control.Job(ctx, in.Job.ID)
}

func (s *server) onJob(act func(context.Context, store.JobFilter) error) func(context.Context, *jobPath) (*job.Job, error) {
	return func(ctx context.Context, in *jobPath) (*job.Job, error) {
		j, err := s.store.Job(ctx, in.Job.ID)
		if err == nil {
			err = s.checkOwner(ctx, j.Sweep)
		}
		if err == nil {
			err = act(ctx, store.JobFilter{Job: j.ID})
		}
		if err != nil {
			return nil, err
		}
		return s.getJob(ctx, in)
	}
}

func (s *server) listResults(ctx context.Context, in *struct {
	Sweep     sweepParam `query:"sweep"`
	Job       jobParam   `query:"job"`
	All       bool       `query:"all" doc:"Include results that were not accepted"`
	Published bool       `query:"published" doc:"Leave out results that have not been published"`
	Paging
},
) (api.List[job.Result], error) {
	filter := store.JobFilter{Sweep: in.Sweep.SweepID, Job: in.Job.ID}
	results, err := s.store.Results(ctx, store.ResultFilter{JobFilter: filter, All: in.All, Published: in.Published}, in.page())
	if err == nil && len(results) == 0 {
		err = s.checkFilter(ctx, filter)
	}
	return paged(in.Paging, results, func(r *job.Result) int64 { return r.ID }), err
}

func (s *server) getAttempt(ctx context.Context, in *struct {
	ID job.AttemptID `path:"id"`
},
) (*api.AttemptDetail, error) {
	a, err := s.store.Attempt(ctx, in.ID)
	if err != nil {
		return nil, err
	}
	detail := &api.AttemptDetail{Attempt: *a}
	if detail.Plan, err = s.store.Plan(ctx, in.ID); err == nil {
		detail.Files, err = s.store.Files(ctx, in.ID)
	}
	return detail, err
}

func (s *server) getFile(ctx context.Context, in *struct {
	ID     job.AttemptID `path:"id"`
	Name   string        `path:"name"`
	Offset int64         `query:"offset" minimum:"0" doc:"The Next-Offset header of an earlier response"`
},
) (*huma.StreamResponse, error) {
	if _, err := s.store.Attempt(ctx, in.ID); err != nil {
		return nil, problem(err)
	}
	files, err := s.store.Files(ctx, in.ID)
	i := slices.IndexFunc(files, func(f api.StoredFile) bool { return f.Name == in.Name })
	if i < 0 {
		return nil, problem(cmp.Or[error](err, store.NotFound("file "+in.Name)))
	}
	return &huma.StreamResponse{Body: func(response huma.Context) {
		response.SetHeader("Content-Type", "text/plain; charset=utf-8")
		response.SetHeader(api.NextOffsetHeader, fmt.Sprint(files[i].Size))
		if err := s.store.CopyFile(ctx, response.BodyWriter(), in.ID, files[i], in.Offset); err != nil {
			slog.Debug("a download broke off", "cause", err)
			panic(http.ErrAbortHandler) // so that a part cannot pass for the whole
		}
	}}, nil
}
