package store

import (
	"context"
	"fmt"

	"gpusweep/internal/job"
)

// ApplyHalts carries out the canary and fail-fast rules, and returns the
// attempts to stop. Each failure halts its sweep once, so a retry can run.
func (s *Store) ApplyHalts(ctx context.Context) ([]Notice, error) {
	type halt struct {
		job    job.ID
		sweep  job.SweepID
		state  job.State
		canary bool
		family string
	}
	const ended = `NOT halted AND (canary AND state IN ('succeeded', 'failed', 'cancelled') OR family <> '' AND state = 'failed')`
	halts, err := collect(ctx, s.db, func(h *halt) []any { return []any{&h.job, &h.sweep, &h.state, &h.canary, &h.family} },
		`SELECT id, sweep_id, state, canary, family FROM jobs WHERE `+ended+` ORDER BY id`)
	if err != nil {
		return nil, err
	}
	var all []Notice
	for _, h := range halts {
		notices, err := transact(ctx, s, func(tx *txn) ([]Notice, error) {
			if err := exec(ctx, tx, `SELECT FROM jobs WHERE sweep_id = $1 ORDER BY id FOR NO KEY UPDATE`, h.sweep); err != nil {
				return nil, err
			}
			tag, err := tx.Exec(ctx, `UPDATE jobs SET halted = true WHERE id = $1 AND state = $2 AND NOT halted`, h.job, h.state)
			if err != nil || tag.RowsAffected() == 0 {
				return nil, err // another orchestrator, or a retry, came first
			}
			reason := fmt.Sprintf("fail-fast: %s failed", h.job)
			if h.canary {
				reason = fmt.Sprintf("the canary, %s, did not succeed", h.job)
				if err := exec(ctx, tx, `UPDATE jobs SET waits = false WHERE sweep_id = $1 AND waits`, h.sweep); err != nil || h.state == job.Succeeded {
					return nil, err
				}
			}
			ids, err := collect(ctx, tx, column[int64],
				moveJobs(job.Cancel, `sweep_id = $1 AND ($3 OR family = $4)`, `reason = $2`)+` RETURNING id`, h.sweep, reason, h.canary, h.family)
			if err != nil {
				return nil, err
			}
			return stopAttempts(ctx, tx, ids)
		})
		if all = append(all, notices...); err != nil {
			return all, err
		}
	}
	return all, nil
}
