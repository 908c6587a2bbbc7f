package store

import (
	"cmp"
	"context"
	"slices"
	"time"

	"gpusweep/internal/api"
	"gpusweep/internal/health"
	"gpusweep/internal/job"
	"gpusweep/internal/node"
)

// evidence reads all that the health code weighs.
func (s *Store) evidence(ctx context.Context, tx *txn, v *view, p *api.Pool) (*health.Pool, error) {
	pool, err := v.refresh(ctx, tx, p)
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
	if v.failedArms == nil && p.Outage.State == "" && !slices.ContainsFunc(pool.Nodes, func(n node.Node) bool { return len(n.Cases) > 0 }) {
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
	pool.Unproven, err = s.unproven(ctx, tx, v.failedArms, runners)
	return pool, err
}

func (s *Store) unproven(ctx context.Context, tx *txn, arms, runners []string) (found []health.Arm, _ error) {
	if arms = slices.DeleteFunc(slices.Clone(arms), s.provenArms.Contains); len(arms) == 0 {
		return nil, nil
	}
	proven, err := collect(ctx, tx, column[string], `SELECT arm FROM unnest($1::text[]) a (arm) WHERE EXISTS (SELECT FROM jobs WHERE arm = a.arm AND state = 'succeeded')`, arms)
	if err != nil {
		return nil, err
	}
	for _, arm := range proven {
		s.provenArms.Add(arm, struct{}{})
	}
	type row struct {
		health.Arm
		point job.Point
	}
	rows, err := collect(ctx, tx, func(r *row) []any { return []any{&r.ID, &r.Name, &r.point, &r.Lowest, &r.LowestFailed, &r.ImagePassed} }, `
		SELECT j.arm, j.config, j.point, j.id, j.state = 'failed',
			EXISTS (SELECT FROM jobs WHERE state = 'succeeded' AND image = j.image AND runner = ANY($2))
		FROM unnest($1::text[]) a (arm), LATERAL (
			SELECT * FROM jobs WHERE arm = a.arm AND state <> 'cancelled' AND purpose = 'work' ORDER BY conc, id DESC LIMIT 1) j`,
		slices.DeleteFunc(arms, func(arm string) bool { return slices.Contains(proven, arm) }), runners)
	for _, r := range rows {
		r.Name, r.Image = r.Name+" at "+r.point.Shape(), r.point.Image
		found = append(found, r.Arm)
	}
	return found, err
}

// runnersWith returns the runners that reach some nodes and have jobs in a
// state, queued or succeeded. It hops through an index, since most have none.
func runnersWith(ctx context.Context, tx *txn, state job.State, members []node.Node) ([]string, error) {
	from, first := `SELECT runner FROM jobs WHERE state = '`+string(state)+`'`, ` ORDER BY runner, traits LIMIT 1`
	runners, err := collect(ctx, tx, column[string], `
		WITH RECURSIVE r (name) AS ((`+from+first+`) UNION ALL SELECT (`+from+` AND runner > name`+first+`) FROM r WHERE name IS NOT NULL)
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

// demands runs the rest of a query on jobs j. It reads far less than jobs does, since every pass reads a hundred.
func demands(ctx context.Context, q querier, rest string, args ...any) ([]*job.Demand, error) {
	type row struct {
		job.Demand
		point    job.Point
		traits   string
		failedAt *time.Time
	}
	rows, err := collect(ctx, q, func(r *row) []any {
		p := &r.point
		return []any{
			&r.Job, &r.Purpose, &r.Runner, &r.Arm, &r.Image, &r.Conc, &r.traits, &r.Needs, &r.Placement,
			&r.Model, &p.Duration, &p.RunEval, &p.EvalOnly, &r.FailedOn, &r.failedAt,
		}
	}, `
		SELECT j.id, j.purpose, j.runner, j.arm, j.image, j.conc, j.traits, j.needs, j.placement,
			j.point ->> 'model', coalesce((j.point -> 'duration')::int, 0), j.point ? 'run-eval', j.point ? 'eval-only', failed_on, failed_at
		FROM jobs j LEFT JOIN LATERAL (
			SELECT array_agg(a.node ORDER BY a.seq), max(a.ended_at) FROM attempts a
			WHERE a.job_id = j.id AND a.state IS NOT DISTINCT FROM 'failed' AND NOT a.void AND a.purpose = j.purpose) _ (failed_on, failed_at) ON true `+rest, args...)
	list := make([]*job.Demand, len(rows))
	for i := range rows {
		r := &rows[i]
		r.Traits, r.RunTime, r.FailedAt = parseTraits(r.traits), r.point.RunTime(), *cmp.Or(r.failedAt, new(time.Time))
		list[i] = &r.Demand
	}
	return list, err
}
