package api

import (
	"context"
	"net/http"

	"gpusweep/internal/fleet"
	"gpusweep/internal/job"
)

// An Experiment says what to diagnose a job with. What is left out is chosen.
type Experiment struct {
	Suspect string    `json:"suspect,omitempty" doc:"By default, where the job last failed"`
	Control string    `json:"control,omitempty" doc:"By default, a healthy node that can run the job"`
	Trait   job.Trait `json:"trait,omitempty" enum:"kv-offload,spec-decoding" doc:"By default, the one that the suspect is out for, or else the job's first"`
}

// Diagnose starts a controlled experiment on a job.
func (c *Client) Diagnose(ctx context.Context, id job.ID, e Experiment) (*fleet.Diagnosis, error) {
	return send[fleet.Diagnosis](ctx, c, http.MethodPost, "/jobs/"+id.String()+"/diagnose", e)
}

// Diagnosis returns an experiment, by its sweep, as it now stands.
func (c *Client) Diagnosis(ctx context.Context, id job.SweepID) (*fleet.Diagnosis, error) {
	return get[fleet.Diagnosis](ctx, c, "/diagnoses/"+id.String())
}
