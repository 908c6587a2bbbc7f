package store

import (
	"context"

	"gpusweep/internal/job"
)

// Results lists the accepted results of the selected jobs or, with all, every result.
func (s *Store) Results(ctx context.Context, f JobFilter, all bool, page Page) ([]job.Result, error) {
	where, args := f.where()
	return collect(ctx, s.db, func(r *job.Result) []any {
		return []any{
			&r.ID, &r.Job, &r.Sweep, &r.Attempt, &r.Node, &r.Config, &r.Arm, &r.Point, &r.Accepted, &r.Simulated, &r.Provenance,
			&r.CreatedAt, &r.Sandbox, &r.Summary, &r.Warnings, &r.Metrics,
		}
	}, `
		SELECT r.id, j.id, j.sweep_id, a.id, a.node, j.config, j.arm, r.point, r.accepted, a.simulated, r.provenance,
			r.created_at, r.sandbox, r.summary, r.warnings, r.metrics
		FROM results r JOIN jobs j ON j.id = r.job_id JOIN attempts a ON a.id = r.attempt_id
		WHERE `+where+` AND (r.accepted OR $4) AND r.id > $5 ORDER BY r.id LIMIT nullif($6, 0)`, append(args, all, page.After, page.Limit)...)
}
