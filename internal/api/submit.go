package api

import (
	"context"
	"net/http"

	"gpusweep/internal/job"
	"gpusweep/internal/submission"
)

// A Receipt answers a submission.
type Receipt struct {
	job.Sweep
	submission.Report
	Created bool `json:"created" doc:"False if the idempotency key named an earlier sweep"`
}

// A Preview is what a submission would do.
type Preview struct {
	submission.Report
	Points    []PlannedPoint `json:"points"`
	NodeHours float64        `json:"estimated_node_hours"`
}

// A PlannedPoint is a job that has not been queued.
type PlannedPoint struct {
	Config   string      `json:"config"`
	Recipe   string      `json:"recipe"`
	Point    job.Point   `json:"point"`
	Priority float64     `json:"priority"`
	Canary   bool        `json:"canary,omitempty"`
	Reuses   *job.Origin `json:"reuses,omitempty"`
}

// Submit queues a sweep.
func (c *Client) Submit(ctx context.Context, req *submission.Request) (*Receipt, error) {
	return send[Receipt](ctx, c, http.MethodPost, "/sweeps", req)
}

// Preview says what Submit would do, and queues nothing.
func (c *Client) Preview(ctx context.Context, req *submission.Request) (*Preview, error) {
	return send[Preview](ctx, c, http.MethodPost, "/sweeps/preview", req)
}
