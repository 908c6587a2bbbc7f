package api

import (
	"context"
	"net/http"
	"net/url"

	"gpusweep/internal/fleet"
	"gpusweep/internal/job"
)

// A Reference names a pool's reference job.
type Reference struct {
	Job job.ID `json:"job,omitempty" doc:"Absent turns the speed check off"`
}

// Pools lists the pools with their holds and outages.
func (c *Client) Pools(ctx context.Context) ([]fleet.Pool, error) {
	return listAll[fleet.Pool](ctx, c, "/pools", nil)
}

// SetReference names a pool's reference job.
func (c *Client) SetReference(ctx context.Context, pool string, reference Reference) (*fleet.Pool, error) {
	return send[fleet.Pool](ctx, c, http.MethodPut, "/pools/"+url.PathEscape(pool)+"/reference", reference)
}

// Resume ends a pool's pause or incident.
func (c *Client) Resume(ctx context.Context, pool string, order fleet.Order) (*fleet.Pool, error) {
	return send[fleet.Pool](ctx, c, http.MethodPost, "/pools/"+url.PathEscape(pool)+"/resume", order)
}
