package httpapi

import (
	"context"

	"gpusweep/internal/access"
	"gpusweep/internal/api"
	"gpusweep/internal/fleet"
	"gpusweep/internal/job"
	"gpusweep/internal/store"
)

func (s *server) jobRoutes() {
	route(s, operation(access.Viewer, "GET /jobs", "list-jobs", "List jobs"), s.listJobs)
	route(s, operation(access.Viewer, "GET /jobs/{id}", "get-job", "Get a job"), s.getJob)
	route(s, operation(access.Submitter, "POST /jobs/{id}/cancel", "cancel-job", "Cancel a job"),
		s.onJob(s.control.Cancel))
	route(s, operation(access.Submitter, "POST /jobs/{id}/retry", "retry-job", "Queue a failed or cancelled job again"),
		s.onJob(s.control.Retry))
	route(s, operation(access.Operator, "POST /jobs/{id}/diagnose", "diagnose-job",
		"Start a controlled experiment on a job"), s.diagnose)
	route(s, operation(access.Viewer, "GET /diagnoses/{id}", "get-diagnosis", "Get a diagnosis by its sweep"),
		s.getDiagnosis)
}

// checkFilter tells an id that names nothing from one with nothing to list.
func (s *server) checkFilter(ctx context.Context, f store.JobFilter) error {
	if f.Sweep != 0 {
		if _, err := s.store.Sweep(ctx, f.Sweep); err != nil {
			return err
		}
	}
	if f.Job != 0 {
		if _, err := s.store.Job(ctx, f.Job); err != nil {
			return err
		}
	}
	return nil
}

type listJobsInput struct {
	Sweep sweepParam `query:"sweep" doc:"Keep only the jobs of this sweep"`
	State job.State  `query:"state" enum:"queued,running,succeeded,failed,cancelled,skipped" doc:"Keep only the jobs in this state"`
	Node  string     `query:"node" doc:"Keep only the jobs that have had an attempt on this node"`
	job.PointFilter
	Paging
}

func (s *server) listJobs(ctx context.Context, in *listJobsInput) (api.List[job.Job], error) {
	filter := store.JobFilter{Sweep: in.Sweep.SweepID, State: in.State}
	jobs, err := s.control.FindJobs(ctx,
		store.JobSearch{JobFilter: filter, Point: in.PointFilter, Node: in.Node}, in.page())
	if err == nil && len(jobs) == 0 {
		err = s.checkFilter(ctx, filter)
	}
	return paged(in.Paging, jobs, func(j *job.Job) int64 { return int64(j.ID) }), err
}

type jobPath struct {
	Job jobParam `path:"id" doc:"The id of the job, such as j345"`
}

func (s *server) getJob(ctx context.Context, in *jobPath) (*job.Job, error) {
	return s.control.Job(ctx, in.Job.ID)
}

// onJob returns the handler that applies an action to one job.
func (s *server) onJob(act jobAction) func(context.Context, *jobPath) (*job.Job, error) {
	return func(ctx context.Context, in *jobPath) (*job.Job, error) {
		j, err := s.store.Job(ctx, in.Job.ID)
		if err != nil {
			return nil, err
		}
		if err := s.checkOwner(ctx, j.Sweep); err != nil {
			return nil, err
		}
		if err := act(ctx, store.JobFilter{Job: j.ID}); err != nil {
			return nil, err
		}
		return s.getJob(ctx, in)
	}
}

type diagnoseInput struct {
	Job  jobParam `path:"id" doc:"The id of the job, such as j345"`
	Body *api.Experiment
}

func (s *server) diagnose(ctx context.Context, in *diagnoseInput) (*fleet.Diagnosis, error) {
	var experiment api.Experiment
	if in.Body != nil {
		experiment = *in.Body
	}
	return s.control.Diagnose(ctx, in.Job.ID, experiment)
}

func (s *server) getDiagnosis(ctx context.Context, in *sweepPath) (*fleet.Diagnosis, error) {
	return s.control.Diagnosis(ctx, in.Sweep.SweepID)
}
