package control

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"gpusweep/internal/health"
	"gpusweep/internal/job"
	"gpusweep/internal/node"
	"gpusweep/internal/scheduler"
	"gpusweep/internal/store"
	"gpusweep/internal/submission"
	"gpusweep/internal/yamlfile"
)

// A Receipt answers a submission.
type Receipt struct {
	job.Sweep
	submission.Report
	Created bool `json:"created" doc:"False if the idempotency key named an earlier sweep"`
}

// Submit queues a request whole, or refuses it and queues nothing.
func (c *Controller) Submit(ctx context.Context, req submission.Request) (*Receipt, error) {
	library, err := c.Recipes()
	if err != nil {
		return nil, err
	}
	prepared, err := submission.Prepare(req, library)
	if err != nil {
		return nil, err
	}
	if err := c.checkPlacement(ctx, prepared); err != nil {
		return nil, err
	}
	id, created, err := c.store.CreateSweep(ctx, req, prepared)
	if err != nil {
		return nil, err
	}
	_ = c.store.FailImpossible(ctx) // the expiry loop does it again
	c.Kick()
	sweep, err := c.store.Sweep(ctx, id)
	if err != nil {
		return nil, err
	}
	return &Receipt{*sweep, prepared.Report, created}, nil
}

// checkPlacement warns of unknown nodes: a misspelt exclusion excludes nothing.
func (c *Controller) checkPlacement(ctx context.Context, p *submission.Prepared) error {
	named := slices.Concat(p.Nodes.Only, p.Nodes.Except)
	if len(named) == 0 {
		return nil
	}
	fleet, err := c.store.Nodes(ctx)
	var known []string
	for _, n := range fleet {
		known = append(known, n.Name)
	}
	for _, name := range named {
		if invalid := node.CheckIdentity(name, []string{"any"}); invalid != nil {
			return yamlfile.Pos{}.Errorf("%v", invalid)
		}
		if !slices.Contains(known, name) {
			p.Warnings = append(p.Warnings, yamlfile.Problem{Message: fmt.Sprintf("no node has registered as %q%s", name, yamlfile.Suggest(name, known))})
		}
	}
	return err
}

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
	c.Kick()
	return err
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
		case j.NotBefore != nil:
			j.Reason = "backing off until " + j.NotBefore.UTC().Format(time.TimeOnly+" MST") + ", after a failure of shared infrastructure"
		default:
			j.Reason = scheduler.WhyWaiting(j.Demand(), fleet, statuses)
		}
	}
	return err
}
