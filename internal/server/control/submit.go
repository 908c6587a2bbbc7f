package control

import (
	"context"
	"fmt"
	"slices"

	"gpusweep/internal/api"
	"gpusweep/internal/job"
	"gpusweep/internal/node"
	"gpusweep/internal/scheduler"
	"gpusweep/internal/store"
	"gpusweep/internal/submission"
	"gpusweep/internal/yamlfile"
)

// Submit queues a request whole, or refuses it and queues nothing.
func (c *Controller) Submit(ctx context.Context, req submission.Request) (*api.Receipt, error) {
	prepared, err := c.prepare(ctx, req)
	if err != nil {
		return nil, err
	}
	if len(prepared.Jobs) == 0 {
		return nil, yamlfile.Pos{File: req.Changelog.Head.Name}.Errorf("no new entry selects a point to run")
	}
	id, created, err := c.store.CreateSweep(ctx, req, prepared)
	if err != nil {
		return nil, err
	}
	// A job is seldom impossible, and that is quicker to see here than in the database.
	if fleet, err := c.store.Nodes(ctx); err == nil && slices.ContainsFunc(prepared.Jobs, func(j job.Job) bool { return scheduler.Impossible(j.Demand(), fleet) != "" }) {
		_ = c.store.FailImpossible(ctx, store.JobFilter{Sweep: id}, fleet) // failing that, recheckQueue will
	}
	c.Kick()
	sweep, err := c.store.Sweep(ctx, id)
	if err != nil {
		return nil, err
	}
	return &api.Receipt{Sweep: *sweep, Report: prepared.Report, Created: created}, nil
}

// Preview checks a request as Submit does, and queues nothing.
func (c *Controller) Preview(ctx context.Context, req submission.Request) (*api.Preview, error) {
	p, err := c.prepare(ctx, req)
	if err != nil {
		return nil, err
	}
	preview := &api.Preview{Report: p.Report, Points: []api.PlannedPoint{}, NodeHours: p.NodeHours()}
	canary := p.CanaryJob()
	for i, j := range p.Jobs {
		preview.Points = append(preview.Points, api.PlannedPoint{
			Config: j.Config, Recipe: j.Recipe, Point: j.Point, Priority: j.Priority, Canary: i == canary, Reuses: j.Reuses,
		})
	}
	return preview, nil
}

func (c *Controller) prepare(ctx context.Context, req submission.Request) (*submission.Prepared, error) {
	library, err := c.Recipes()
	if err != nil {
		return nil, err
	}
	p, err := submission.Prepare(req, library)
	if err != nil {
		return nil, err
	}
	if err = c.checkPlacement(ctx, p); err == nil && req.Reuse {
		err = c.store.FindReusable(ctx, p.Jobs, p.Nodes)
		p.WarnOfReuse()
	}
	return p, err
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
		if invalid := node.CheckName(name); invalid != nil {
			return yamlfile.Pos{}.Errorf("%v", invalid)
		}
		if !slices.Contains(known, name) {
			p.Warnings = append(p.Warnings, yamlfile.Problem{Message: fmt.Sprintf("no node has registered as %q%s", name, yamlfile.Suggest(name, known))})
		}
	}
	return err
}
