package api

import (
	"context"
	"net/http"
	"net/url"

	"gpusweep/internal/job"
)

// A JobQuery selects jobs. A zero field matches any.
type JobQuery struct {
	Sweep job.SweepID
	State job.State
}

// Jobs lists jobs with their attempts.
func (c *Client) Jobs(ctx context.Context, q JobQuery) ([]job.Job, error) {
	query := url.Values{}
	setUnlessZero(query, "sweep", q.Sweep)
	setUnlessZero(query, "state", q.State)
	return listAll[job.Job](ctx, c, "/jobs", query)
}

// Job returns one job with its attempts.
func (c *Client) Job(ctx context.Context, id job.ID) (*job.Job, error) {
	return get[job.Job](ctx, c, "/jobs/"+id.String())
}

// CancelJob cancels a job.
func (c *Client) CancelJob(ctx context.Context, id job.ID) (*job.Job, error) {
	return send[job.Job](ctx, c, http.MethodPost, "/jobs/"+id.String()+"/cancel", noBody)
}

// RetryJob queues a failed or cancelled job again.
func (c *Client) RetryJob(ctx context.Context, id job.ID) (*job.Job, error) {
	return send[job.Job](ctx, c, http.MethodPost, "/jobs/"+id.String()+"/retry", noBody)
}
