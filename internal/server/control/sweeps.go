package control

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"gpusweep/internal/health"
	"gpusweep/internal/job"
	"gpusweep/internal/scheduler"
	"gpusweep/internal/store"
)

// Cancel ends the selected jobs and stops their attempts.
func (c *Controller) Cancel(ctx context.Context, f store.JobFilter) error {
	notices, err := c.store.Cancel(ctx, f)
	c.notify(notices)
	c.Kick()
	return err
}

// Retry queues again the selected jobs that ended without a result.
func (c *Controller) Retry(ctx context.Context, f store.JobFilter) error {
	n, err := c.store.Retry(ctx, f)
	if err == nil && n == 0 {
		return store.Conflict("there is no failed or cancelled job to retry")
	}
	if fleet, err := c.store.Nodes(ctx); err == nil {
		_ = c.store.FailImpossible(ctx, f, fleet) // failing that, recheckQueue will
	}
	c.Kick()
	return err
}

// Publish makes the results of an ended sweep official. Unless forced, the
// sweep must be whole, and its results without marks.
func (c *Controller) Publish(ctx context.Context, id job.SweepID, order job.Publication) (*job.Sweep, error) {
	sweep, err := c.store.Sweep(ctx, id)
	if err != nil {
		return nil, err
	}
	results, err := c.store.Results(ctx, store.ResultFilter{JobFilter: store.JobFilter{Sweep: id}}, store.Page{})
	switch {
	case err != nil:
		return nil, err
	case !sweep.State.Ended() || len(results) == 0:
		return nil, store.Conflict(fmt.Sprintf("%s is %s with %d results; only an ended sweep with results can be published", id, sweep.State, len(results)))
	case sweep.State != job.Succeeded && !order.Force:
		return nil, store.Conflict(fmt.Sprintf("%d of %s's jobs have no result; retry them, or pass --force", sweep.Jobs.Total-len(results), id))
	}
	var ids []int64
	for _, r := range results {
		if ids = append(ids, r.ID); r.Marks() != nil && !order.Force {
			return nil, store.Conflict(fmt.Sprintf("the result of %s is marked %s; pass --force to publish it with its marks", r.Job, strings.Join(r.Marks(), ", ")))
		}
	}
	if err := c.store.Publish(ctx, id, ids, order.By); err != nil {
		return nil, err
	}
	return c.store.Sweep(ctx, id)
}

// Jobs lists jobs, each queued one with what it is waiting for.
func (c *Controller) Jobs(ctx context.Context, f store.JobFilter, page store.Page) ([]job.Job, error) {
	jobs, err := c.store.Jobs(ctx, f, page)
	if err != nil || !slices.ContainsFunc(jobs, func(j job.Job) bool { return j.State == job.Queued }) {
		return jobs, err
	}
	return jobs, c.explain(ctx, jobs)
}

// Job is Jobs for one job.
func (c *Controller) Job(ctx context.Context, id job.ID) (*job.Job, error) {
	jobs, err := c.Jobs(ctx, store.JobFilter{Job: id}, store.Page{})
	if len(jobs) == 0 {
		return nil, cmp.Or[error](err, store.NotFound("job "+id.String()))
	}
	return &jobs[0], err
}

func (c *Controller) explain(ctx context.Context, jobs []job.Job) error {
	fleet, err := c.store.Nodes(ctx)
	if err != nil {
		return err
	}
	pools, err := c.store.Pools(ctx)
	statuses := map[string]health.Status{}
	for _, p := range pools {
		statuses[p.Name] = p.Status
	}
	for i := range jobs {
		switch j := &jobs[i]; {
		case j.State != job.Queued:
		case j.Waits:
			j.Reason = "waiting for the sweep's canary to succeed"
		case j.NotBefore != nil:
			j.Reason = "backing off until " + j.NotBefore.UTC().Format(time.TimeOnly+" MST") + ", after a failure of shared infrastructure"
		default:
			j.Reason = scheduler.WhyWaiting(j.Demand(), fleet, statuses)
		}
	}
	return err
}
