package store

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"gpusweep/internal/health"
	"gpusweep/internal/job"
	"gpusweep/internal/node"
)

// evidence reads what the health code weighs. The nodes are read first: one
// that shows as idle then has its last attempt in the history, and so cannot
// be given work before that is judged.
func evidence(ctx context.Context, tx pgx.Tx, p *Pool) (*health.Pool, error) {
	pool := &health.Pool{Name: p.Name, Status: p.Status, History: map[string][]health.Attempt{}}
	var err error
	if pool.Nodes, err = nodes(ctx, tx, `n.pool = $1`, p.Name); err != nil {
		return nil, err
	}
	failedArms, err := readHistory(ctx, tx, pool)
	if err != nil {
		return nil, err
	}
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
	runners := runnersOf(pool.Nodes)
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

// readHistory fills in the pool's history, and returns the arms that failed in it.
func readHistory(ctx context.Context, tx pgx.Tx, pool *health.Pool) (failedArms []string, _ error) {
	type row struct {
		health.Attempt
		traits string
	}
	// References are read apart, or a run of short jobs would push them out.
	rows, err := collect(ctx, tx, func(r *row) []any {
		return []any{&r.ID, &r.Job, &r.Node, &r.Arm, &r.Image, &r.traits, &r.Purpose, &r.Passed, &r.Class, &r.Action, &r.Throughput, &r.Refunded, &r.Void, &r.Started, &r.Ended}
	}, `
		SELECT a.id, a.job_id, a.node, j.arm, j.image, j.traits, a.purpose, a.state = 'succeeded', a.class, a.action, a.throughput, a.refunded, a.void, a.created_at, a.ended_at
		FROM nodes n, LATERAL (
			(SELECT seq FROM attempts WHERE node = n.name AND state IN ('succeeded', 'failed') AND action <> 'none' AND purpose <> 'diagnosis' ORDER BY seq DESC LIMIT $2)
			UNION (SELECT seq FROM attempts WHERE node = n.name AND state = 'succeeded' AND purpose = 'reference' ORDER BY seq DESC LIMIT 4)
		) latest JOIN attempts a USING (seq) JOIN jobs j ON j.id = a.job_id
		WHERE n.pool = $1 ORDER BY a.seq`, pool.Name, health.Window)
	for _, r := range rows {
		r.Traits = parseTraits(r.traits)
		pool.History[r.Node] = append(pool.History[r.Node], r.Attempt)
		if !r.Passed {
			failedArms = append(failedArms, r.Arm)
		}
	}
	slices.Sort(failedArms)
	return slices.Compact(failedArms), err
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

// runnersOf returns every label that a job could name to reach these nodes.
func runnersOf(members []node.Node) (runners []string) {
	for _, n := range members {
		runners = append(append(runners, n.Name), n.Labels...)
	}
	slices.Sort(runners)
	return slices.Compact(runners)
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
