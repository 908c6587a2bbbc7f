package control

import (
	"context"
	"time"

	"gpusweep/internal/job"
	"gpusweep/internal/store"
)

// estimate gives each job whose config has run before an estimate from those runs.
func (c *Controller) estimate(ctx context.Context, jobs []job.Job) error {
	past, err := c.store.PastRuns(ctx, jobs)
	if err != nil {
		return err
	}
	estimator := job.NewEstimator(past)
	for i := range jobs {
		jobs[i].Estimate = estimator.Estimate(&jobs[i])
	}
	return nil
}

// Timing says where a sweep's time and GPU-hours went, and how much time is left.
func (c *Controller) Timing(ctx context.Context, id job.SweepID) (*job.Timing, error) {
	if _, err := c.store.Sweep(ctx, id); err != nil {
		return nil, err
	}
	jobs, err := c.store.Jobs(ctx, store.JobFilter{Sweep: id}, store.Page{})
	if err != nil {
		return nil, err
	}
	between, err := c.store.GPUSecondsBetweenJobs(ctx, id)
	if err != nil {
		return nil, err
	}
	return new(job.SweepTiming(jobs, between, time.Now())), nil
}
