package control

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"gpusweep/internal/api"
	"gpusweep/internal/job"
	"gpusweep/internal/node"
	"gpusweep/internal/store"
)

// Diagnose queues a job on a suspect and a healthy node, each with and without a trait.
func (c *Controller) Diagnose(ctx context.Context, id job.ID, e api.Experiment) (*api.Diagnosis, error) {
	j, err := c.store.Job(ctx, id)
	if err != nil {
		return nil, err
	}
	fleet, err := c.store.Nodes(ctx)
	if err != nil {
		return nil, err
	}
	if err := completeExperiment(&e, j, fleet); err != nil {
		return nil, store.Conflict(err.Error())
	}
	req, err := c.store.Request(ctx, j.Sweep)
	if err != nil {
		return nil, err
	}
	prepared, err := req.Experiment(j, e.Trait, e.Suspect, e.Control)
	if err != nil {
		return nil, store.Conflict(err.Error())
	}
	sweep, err := c.store.CreateDiagnosis(ctx, api.Diagnosis{Job: id, Suspect: e.Suspect, Control: e.Control, Trait: e.Trait}, prepared)
	if err != nil {
		return nil, err
	}
	c.Kick()
	return c.store.Diagnosis(ctx, sweep)
}

// completeExperiment chooses whatever the request has left out.
func completeExperiment(e *api.Experiment, j *job.Job, fleet []node.Node) error {
	d := j.Demand()
	d.Placement = job.Placement{}
	if e.Suspect == "" && len(d.FailedOn) == 0 {
		return fmt.Errorf("%s has not failed on any node; name the suspect with --node", j.ID)
	} else if e.Suspect == "" {
		e.Suspect = d.FailedOn[len(d.FailedOn)-1]
	}
	usable := func(n node.Node) bool {
		there := n.Online || n.Away()
		n.Facts.Pilot = nil // the launcher asks Slurm for the host, and so for more time
		return there && n.Suits(d) && n.Bar(d.Traits, job.Diagnosis) == nil
	}
	i := slices.IndexFunc(fleet, func(n node.Node) bool { return n.Name == e.Suspect && usable(n) })
	if i < 0 {
		return fmt.Errorf("%s cannot run %s: it is unknown, offline, cordoned or of another pool", e.Suspect, j.ID)
	}
	if e.Trait != "" && !d.Traits.Has(e.Trait) {
		return fmt.Errorf("%s does not use %s", j.ID, e.Trait)
	}
	for _, trait := range slices.Concat(fleet[i].Scope, d.Traits) {
		if d.Traits.Has(trait) {
			e.Trait = cmp.Or(e.Trait, trait)
		}
	}

	controls := slices.DeleteFunc(slices.Clone(fleet), func(n node.Node) bool {
		return n.Name == e.Suspect || !usable(n) || e.Control != n.Name && (e.Control != "" || n.State != node.Healthy || n.Facts.Unready != "")
	})
	if len(controls) == 0 {
		return fmt.Errorf("the verdict is undetermined: there is no other healthy node that can run %s to compare with", j.ID)
	}
	// The best control has not failed this job, and can start now.
	cost := func(n node.Node) (c int) {
		if slices.Contains(d.FailedOn, n.Name) {
			c += 2
		}
		if !n.Idle() {
			c++
		}
		return c
	}
	e.Control = slices.MinFunc(controls, func(a, b node.Node) int { return cost(a) - cost(b) }).Name
	return nil
}
