package store

import (
	"context"
	"time"

	"gpusweep/internal/job"
	"gpusweep/internal/node"
	"gpusweep/internal/scheduler"
)

// Hear notes that this orchestrator can hear heartbeats now. After a gap in
// which none could, silence is counted afresh.
func (s *Store) Hear(ctx context.Context, gap time.Duration) error {
	return exec(ctx, s.db, `UPDATE hearing SET since = CASE WHEN now() - until > $1::interval THEN now() ELSE since END, until = now()`, gap)
}

// Expire takes the pool's silent nodes offline, requeues their jobs and
// returns their names. A lost attempt stays open, as it may still be running.
func (s *Store) Expire(ctx context.Context, pool string, lease time.Duration) ([]string, error) {
	return transact(ctx, s, func(tx *txn) ([]string, error) {
		lockPool(tx, pool)
		silent, err := collect(ctx, tx, column[string], `
			UPDATE nodes SET online = false FROM hearing
			WHERE pool = $1 AND online AND until - greatest(last_heartbeat, since) > $2::interval RETURNING name`, pool, lease)
		if err != nil || len(silent) == 0 {
			return nil, err
		}
		return silent, requeueFrom(ctx, tx, silent)
	})
}

// leave takes a pilot's node offline without waiting for its lease.
func (s *Store) leave(ctx context.Context, name, pool string) error {
	_, err := transact(ctx, s, func(tx *txn) (struct{}, error) {
		lockPool(tx, pool)
		tx.later(`UPDATE nodes SET online = false WHERE name = $1`, name)
		return struct{}{}, requeueFrom(ctx, tx, []string{name})
	})
	return err
}

func requeueFrom(ctx context.Context, tx *txn, names []string) error {
	const theirs = `node = ANY($1) AND open AND state IN ('assigned', 'running')`
	ids, err := collect(ctx, tx, column[job.ID], `SELECT id FROM jobs WHERE id IN (SELECT job_id FROM attempts WHERE `+theirs+`) ORDER BY id FOR NO KEY UPDATE`, names)
	if err != nil {
		return err
	}
	if err := exec(ctx, tx, `
		UPDATE attempts SET open = state = 'running', state = CASE state WHEN 'running' THEN 'lost' ELSE 'withdrawn' END,
			ended_at = CASE state WHEN 'assigned' THEN now() END
		WHERE `+theirs, names); err != nil {
		return err
	}
	return settleAll(ctx, tx, ids)
}

// FailImpossible fails the selected jobs that are queued, and that no node of their pool could ever hold.
func (s *Store) FailImpossible(ctx context.Context, f JobFilter, fleet []node.Node) error {
	f.State = job.Queued
	where, args := f.where()
	where += ` AND j.state = 'queued'`
	kinds, err := collect(ctx, s.db, func(d *job.Demand) []any { return []any{&d.Runner, &d.Needs, &d.Placement} },
		`SELECT runner, needs - 'inputs', placement FROM (SELECT DISTINCT runner, needs, placement FROM jobs j WHERE `+where+`) _ GROUP BY 1, 2, 3`, args...)
	for i := 0; i < len(kinds) && err == nil; i++ {
		d := &kinds[i]
		if why := scheduler.Impossible(d, fleet); why != "" {
			err = exec(ctx, s.db, `
				UPDATE jobs SET state = 'failed', reason = $4, ended_at = now()
				WHERE id IN (SELECT id FROM jobs WHERE state = 'queued' AND runner = $1 AND needs - 'inputs' = $2 AND placement = $3 FOR NO KEY UPDATE SKIP LOCKED)`,
				d.Runner, d.Needs, d.Placement, why)
		}
	}
	return err
}
