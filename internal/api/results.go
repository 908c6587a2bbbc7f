package api

import (
	"context"
	"net/url"

	"gpusweep/internal/job"
)

// A ResultQuery selects results. A zero field matches any.
type ResultQuery struct {
	Sweep job.SweepID
	Job   job.ID
	// All adds the results that were not accepted.
	All bool
	// Published leaves out the results that have not been published.
	Published bool
}

// Results lists results, the oldest first.
func (c *Client) Results(ctx context.Context, q ResultQuery) ([]job.Result, error) {
	query := url.Values{}
	setUnlessZero(query, "sweep", q.Sweep)
	setUnlessZero(query, "job", q.Job)
	setUnlessZero(query, "all", q.All)
	setUnlessZero(query, "published", q.Published)
	return listAll[job.Result](ctx, c, "/results", query)
}
