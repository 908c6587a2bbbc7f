package api

import (
	"context"
	"net/http"
	"net/url"

	"gpusweep/internal/health"
	"gpusweep/internal/job"
)

// A Pool is a set of like nodes, and the verdicts on its work.
type Pool struct {
	Name      string `json:"name" doc:"The runner label that its nodes share"`
	Reference job.ID `json:"reference,omitempty" doc:"The job that nodes' speeds are compared with"`
	health.Status
}

// A Reference names a pool's reference job.
type Reference struct {
	Job job.ID `json:"job,omitempty" doc:"Absent turns the speed check off"`
}

// Pools lists the pools with their holds and outages.
func (c *Client) Pools(ctx context.Context) ([]Pool, error) {
	return listAll[Pool](ctx, c, "/pools", nil)
}

// SetReference names a pool's reference job.
func (c *Client) SetReference(ctx context.Context, pool string, reference Reference) (*Pool, error) {
	return send[Pool](ctx, c, http.MethodPut, "/pools/"+url.PathEscape(pool)+"/reference", reference)
}

// Resume ends a pool's pause or incident.
func (c *Client) Resume(ctx context.Context, pool string, order health.Order) (*Pool, error) {
	return send[Pool](ctx, c, http.MethodPost, "/pools/"+url.PathEscape(pool)+"/resume", order)
}
