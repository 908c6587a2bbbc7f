package store

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"gpusweep/internal/health"
	"gpusweep/internal/job"
	"gpusweep/internal/node"
)

// evidence reads what the health code weighs.
func (s *Store) evidence(ctx context.Context, tx pgx.Tx, p *Pool) (*health.Pool, error) {
	v, err := s.view(ctx, tx, p.Name)
	if err != nil {
		return nil, err
	}
	pool, failedArms := &health.Pool{Name: p.Name, Status: p.Status, Nodes: v.nodes, History: v.history}, v.failedArms()
	if p.Reference != 0 {
		found, err := demands(ctx, tx, `WHERE j.id = $1`, p.Reference)
		if err != nil {
			return nil, err
		}
		pool.Reference = found[0] // a foreign key says that it exists
	}
	if failedArms == nil && p.Outage.State == "" && !slices.ContainsFunc(pool.Nodes, func(n node.Node) bool { return len(n.Cases) > 0 }) {
		return pool, nil
	}
	runners, err := runnersWith(ctx, tx, job.Succeeded, pool.Nodes)
	if err != nil {
		return nil, err
	}
	pool.Proven, err = demands(ctx, tx, `
		WHERE j.id IN (
			SELECT latest.id FROM unnest($1::text[]) r (runner), unnest($2::text[]) t (traits), LATERAL (
				SELECT id FROM jobs WHERE state = 'succeeded' AND runner = r.runner AND traits = t.traits AND purpose = 'work' AND NOT placement ? 'only'
				ORDER BY ended_at DESC LIMIT 3) latest)
		ORDER BY j.ended_at DESC`, runners, traitSets())
	if err != nil {
		return nil, err
	}
	pool.Unproven, err = unproven(ctx, tx, failedArms, runners)
	return pool, err
}

func unproven(ctx context.Context, tx pgx.Tx, arms, runners []string) (found []health.Arm, _ error) {
	type row struct {
		health.Arm
		point job.Point
	}
	rows, err := collect(ctx, tx, func(r *row) []any { return []any{&r.ID, &r.Name, &r.point, &r.Lowest, &r.LowestFailed, &r.ImagePassed} }, `
		SELECT j.arm, j.config, j.point, j.id, j.state = 'failed',
			EXISTS (SELECT FROM jobs WHERE state = 'succeeded' AND image = j.image AND runner = ANY($2))
		FROM unnest($1::text[]) a (arm), LATERAL (
			SELECT * FROM jobs WHERE arm = a.arm AND state <> 'cancelled' AND purpose = 'work' ORDER BY conc, id DESC LIMIT 1) j
		WHERE NOT EXISTS (SELECT FROM jobs WHERE arm = a.arm AND state = 'succeeded')`, arms, runners)
	for _, r := range rows {
		r.Name, r.Image = r.Name+" at "+r.point.Shape(), r.point.Image
		found = append(found, r.Arm)
	}
	return found, err
}

// runnersWith returns the runners that reach some nodes and have jobs in a
// state, queued or succeeded. It hops through an index, since most have none.
func runnersWith(ctx context.Context, tx pgx.Tx, state job.State, members []node.Node) ([]string, error) {
	next := `SELECT min(runner) FROM jobs WHERE state = '` + string(state) + `'`
	runners, err := collect(ctx, tx, column[string], `
		WITH RECURSIVE r (name) AS ((`+next+`) UNION ALL SELECT (`+next+` AND runner > name) FROM r WHERE name IS NOT NULL)
		SELECT name FROM r WHERE name IS NOT NULL`)
	return slices.DeleteFunc(runners, func(runner string) bool {
		return !slices.ContainsFunc(members, func(n node.Node) bool { return n.Serves(runner) })
	}), err
}

// traitSets returns every combination of traits, as they are stored.
func traitSets() (names []string) {
	sets := []job.Traits{nil}
	for _, trait := range job.AllTraits {
		for _, set := range sets {
			sets = append(sets, append(slices.Clone(set), trait))
		}
	}
	for _, set := range sets {
		names = append(names, set.String())
	}
	return names
}

func demands(ctx context.Context, q querier, rest string, args ...any) ([]*job.Demand, error) {
	found, err := jobs(ctx, q, rest, args...)
	list := make([]*job.Demand, len(found))
	for i := range found {
		list[i] = found[i].Demand()
	}
	return list, err
}
