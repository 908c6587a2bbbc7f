package store

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"gpusweep/internal/job"
	"gpusweep/internal/plan"
)

// FindReusable sets Reuses on each job that an earlier result already answers. It is given each job's launch hash.
//
// The arm covers the recipe's files, the load and every override, and the point
// the rest, so a shortened result can match only a request shortened alike. A
// script's arm covers the files that it reads only if it came from a tree, and
// not from an agent's own checkout. The launch hash covers what the release adds.
// The first release recorded none, so its results are judged by their attempts' plans.
func (s *Store) FindReusable(ctx context.Context, jobs []job.Job, launches []string, from job.Placement) error {
	arms := make([]string, len(jobs))
	points := make([]job.Point, len(jobs))
	for i, j := range jobs {
		arms[i] = j.Arm
		points[i] = j.Point
	}
	rows, err := s.db.Query(ctx, `
		SELECT DISTINCT ON (n) n - 1, r.id, j.id, j.sweep_id, CASE WHEN recorded IS NULL THEN l.plan END
		FROM unnest($1::text[], $2::jsonb[], $6::text[]) WITH ORDINALITY wanted (arm, point, launch, n)
		JOIN jobs j USING (arm, point)
		JOIN results r ON r.job_id = j.id
		JOIN attempts a ON a.id = r.attempt_id AND j.reuses IS NULL
		JOIN loads l ON l.attempt_id = a.id AND l.job_id = j.id,
		LATERAL (SELECT r.provenance ->> 'launch') _ (recorded)
		WHERE r.accepted AND NOT a.simulated AND r.warnings = '{}'
			AND (recorded = wanted.launch OR recorded IS NULL AND l.plan IS NOT NULL)
			AND (r.provenance ->> 'driver' <> $5 OR r.provenance ->> 'tree' <> '')
			AND (coalesce(cardinality($3::text[]), 0) = 0 OR a.node = ANY($3)) AND NOT coalesce(a.node = ANY($4), false)
		ORDER BY n, recorded IS NULL, r.id DESC`,
		arms, points, from.Only, from.Except, job.DriverScript, launches)
	if err != nil {
		return fmt.Errorf("finding results to reuse: %w", err)
	}
	var index int
	var origin job.Origin
	var unhashed *plan.Plan
	_, err = pgx.ForEachRow(rows, []any{&index, &origin.Result, &origin.Job, &origin.Sweep, &unhashed}, func() error {
		if unhashed == nil || unhashed.LaunchHash() == launches[index] {
			jobs[index].Reuses = new(origin)
		}
		unhashed = nil // or the next plan would be decoded on top of this one
		return nil
	})
	if err != nil {
		return fmt.Errorf("finding results to reuse: %w", err)
	}
	return nil
}

// adoptReused gives a new sweep's jobs the results that they reuse. The copy
// keeps its attempt, so a flag on that attempt's node reaches it too.
func adoptReused(ctx context.Context, tx *txn, id job.SweepID) error {
	return exec(ctx, tx, `
		WITH done AS (`+moveJobs(job.Reuse, `sweep_id = $1 AND reuses IS NOT NULL`)+` RETURNING id, reuses)
		INSERT INTO results (attempt_id, job_id, accepted, provenance, point, sandbox, summary, latency, warnings, metrics, environment, created_at)
		SELECT attempt_id, done.id, true, provenance, point, sandbox, summary, latency, warnings, metrics, environment, created_at
		FROM done JOIN results r ON r.id = (reuses ->> 'result')::bigint ORDER BY done.id`, id)
}
