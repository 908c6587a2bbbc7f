package api

import (
	"context"
	"net/url"

	"gpusweep/internal/job"
)

// Gangs lists the latest gangs, the latest first. Job 0 means those of any job.
func (c *Client) Gangs(ctx context.Context, of job.ID) ([]job.Gang, error) {
	query := url.Values{}
	setUnlessZero(query, "job", of)
	return listAll[job.Gang](ctx, c, "/gangs", query)
}

// Gang returns a gang with its members.
func (c *Client) Gang(ctx context.Context, id job.GangID) (*job.Gang, error) {
	return get[job.Gang](ctx, c, "/gangs/"+id.String())
}
