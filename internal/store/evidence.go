package store

import (
	"context"
	"fmt"
	"slices"

	"gpusweep/internal/health"
	"gpusweep/internal/job"
	"gpusweep/internal/node"
)

// Evidence returns all that the health code weighs.
func (p *Pass) Evidence(ctx context.Context) (*health.Pool, error) {
	pool, err := p.Nodes(ctx)
	if err != nil {
		return nil, err
	}
	if p.Pool.Reference != 0 {
		found, err := demands(ctx, p.tx, `WHERE j.id = $1`, p.Pool.Reference)
		if err != nil {
			return nil, fmt.Errorf("reading the reference job: %w", err)
		}
		pool.Reference = found[0] // a foreign key says that it exists
	}
	anyCase := slices.ContainsFunc(pool.Nodes, func(n node.Node) bool { return len(n.Cases) > 0 })
	if p.view.failedArms == nil && p.Pool.Outage.State == "" && !anyCase {
		return pool, nil // nothing calls for a probe or a hold
	}
	runners, err := p.runnersWith(ctx, job.Succeeded, pool.Nodes)
	if err != nil {
		return nil, err
	}
	pool.Proven, err = p.provenJobs(ctx, runners)
	if err != nil {
		return nil, fmt.Errorf("reading jobs to probe with: %w", err)
	}
	pool.Unproven, err = p.unprovenArms(ctx, runners)
	if err != nil {
		return nil, fmt.Errorf("reading the arms that have never passed: %w", err)
	}
	return pool, nil
}

// provenJobs returns the last few jobs that passed, for each runner and each set of traits.
func (p *Pass) provenJobs(ctx context.Context, runners []string) ([]*job.Demand, error) {
	return demands(ctx, p.tx, `WHERE `+oneOf("j.id", `
		SELECT latest.id FROM unnest($1::text[]) r (runner), unnest($2::text[]) t (traits), LATERAL (
			SELECT id FROM jobs
			WHERE state = 'succeeded' AND runner = r.runner AND traits = t.traits AND purpose = 'work'
				AND NOT placement ? 'only'
			ORDER BY ended_at DESC LIMIT 3) latest`)+`
		ORDER BY j.ended_at DESC`, runners, traitNames(job.TraitSets()))
}

// unprovenArms returns the arms that have failed in the pool, and passed nowhere.
func (p *Pass) unprovenArms(ctx context.Context, runners []string) ([]health.Arm, error) {
	hasPassed := func(arm string) bool { return p.view.passedArms[arm] }
	arms := slices.DeleteFunc(slices.Clone(p.view.failedArms), hasPassed)
	if len(arms) == 0 {
		return nil, nil
	}
	passed, err := queryColumn[string](ctx, p.tx, `
		SELECT arm FROM unnest($1::text[]) a (arm) WHERE EXISTS (SELECT FROM jobs WHERE arm = a.arm AND state = 'succeeded')`, arms)
	if err != nil {
		return nil, err
	}
	for _, arm := range passed {
		p.view.passedArms[arm] = true
	}

	type row struct {
		health.Arm
		Config string
		Point  job.Point
	}
	rows, err := queryRows[row](ctx, p.tx, `
		SELECT j.arm AS id, j.config, j.point, j.id AS lowest, j.state = 'failed' AS lowest_failed,
			EXISTS (SELECT FROM jobs WHERE state = 'succeeded' AND image = j.image AND runner = ANY($2)) AS image_passed
		FROM unnest($1::text[]) a (arm), LATERAL (
			SELECT * FROM jobs WHERE arm = a.arm AND state <> 'cancelled' AND purpose = 'work' ORDER BY conc, id DESC LIMIT 1) j`,
		slices.DeleteFunc(arms, hasPassed), runners)
	if err != nil {
		return nil, err
	}
	var unproven []health.Arm
	for _, r := range rows {
		r.Name = r.Config + " at " + r.Point.Shape()
		r.Image = r.Point.Image
		unproven = append(unproven, r.Arm)
	}
	return unproven, nil
}
