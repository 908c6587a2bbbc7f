package store

import (
	"context"

	"gpusweep/internal/job"
)

// A ResultFilter selects the accepted results of some jobs.
type ResultFilter struct {
	JobFilter
	// All adds those that were not accepted, and Published leaves out those that are not.
	All, Published bool
}

// Results lists results, the oldest first.
func (s *Store) Results(ctx context.Context, f ResultFilter, page Page) ([]job.Result, error) {
	where, args := f.where()
	return collect(ctx, s.db, func(r *job.Result) []any {
		return []any{
			&r.ID, &r.Job, &r.Sweep, &r.Attempt, &r.Node, &r.Config, &r.Arm, &r.Point, &r.Accepted, &r.Simulated, &r.Provenance,
			&r.Published, &r.ReusedFrom, &r.CreatedAt, &r.Sandbox, &r.Summary, &r.Warnings, &r.Metrics, &r.Environment,
		}
	}, `
		SELECT r.id, j.id, j.sweep_id, a.id, a.node, j.config, j.arm, r.point, r.accepted, a.simulated, r.provenance,
			r.published, j.reuses, r.created_at, r.sandbox, r.summary, r.warnings, r.metrics, r.environment
		FROM results r JOIN jobs j ON j.id = r.job_id JOIN attempts a ON a.id = r.attempt_id
		WHERE `+where+` AND (r.accepted OR $4) AND (r.published OR NOT $5) AND r.id > $6
		ORDER BY r.id LIMIT nullif($7, 0)`, append(args, f.All, f.Published, page.After, page.Limit)...)
}

// Publish makes some results of a sweep official.
func (s *Store) Publish(ctx context.Context, id job.SweepID, results []int64, by string) error {
	_, err := s.db.Exec(ctx, `
		WITH published AS (UPDATE results SET published = true WHERE id = ANY($2) AND NOT published RETURNING id)
		UPDATE sweeps SET published_by = $3, published_at = now() WHERE id = $1 AND EXISTS (SELECT FROM published)`, id, results, clean(by))
	return err
}
