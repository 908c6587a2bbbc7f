package store

import (
	"context"

	"gpusweep/internal/job"
)

// FindReusable sets Reuses on each job that an earlier result already answers.
//
// The arm covers the recipe's files, the load and every override, and the point
// the rest, so a shortened result can match only a request shortened alike. A
// script's arm covers the files that it reads only if it came from a tree, and
// not from an agent's own checkout.
func (s *Store) FindReusable(ctx context.Context, jobs []job.Job, from job.Placement) error {
	arms, points := make([]string, len(jobs)), make([]job.Point, len(jobs))
	for i, j := range jobs {
		arms[i], points[i] = j.Arm, j.Point
	}
	type match struct {
		index int
		job.Origin
	}
	matches, err := collect(ctx, s.db, func(m *match) []any { return []any{&m.index, &m.Result, &m.Job, &m.Sweep} }, `
		SELECT DISTINCT ON (n) n - 1, r.id, j.id, j.sweep_id
		FROM unnest($1::text[], $2::jsonb[]) WITH ORDINALITY wanted (arm, point, n)
		JOIN jobs j USING (arm, point) JOIN results r ON r.job_id = j.id JOIN attempts a ON a.id = r.attempt_id AND j.reuses IS NULL
		WHERE r.accepted AND NOT a.simulated AND r.warnings = '{}'
			AND (r.provenance ->> 'driver' <> $5 OR r.provenance ->> 'tree' <> '')
			AND (coalesce(cardinality($3::text[]), 0) = 0 OR a.node = ANY($3)) AND NOT coalesce(a.node = ANY($4), false)
		ORDER BY n, r.id DESC`, arms, points, from.Only, from.Except, job.DriverScript)
	for _, m := range matches {
		jobs[m.index].Reuses = &m.Origin
	}
	return err
}

// adoptReused gives a new sweep's jobs the results that they reuse. The copy
// keeps its attempt, so a flag on that attempt's node reaches it too.
func adoptReused(ctx context.Context, tx *txn, id job.SweepID) error {
	return exec(ctx, tx, `
		WITH done AS (`+moveJobs(job.Reuse, `sweep_id = $1 AND reuses IS NOT NULL`)+` RETURNING id, reuses)
		INSERT INTO results (attempt_id, job_id, accepted, provenance, point, sandbox, summary, warnings, metrics, environment, created_at)
		SELECT attempt_id, done.id, true, provenance, point, sandbox, summary, warnings, metrics, environment, created_at
		FROM done JOIN results r ON r.id = (reuses ->> 'result')::bigint ORDER BY done.id`, id)
}
