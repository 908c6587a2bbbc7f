package store

import (
	"context"
	"slices"

	"gpusweep/internal/health"
	"gpusweep/internal/job"
)

// enforce stores a verdict and carries out what follows from it.
func enforce(ctx context.Context, tx *txn, before *health.Pool, v *health.Verdict) error {
	for i := range v.Nodes {
		if n := &v.Nodes[i]; slices.Contains(v.Changed, n.Name) {
			if err := saveStanding(ctx, tx, n); err != nil {
				return err
			}
		}
	}
	for _, e := range v.Events {
		if err := insertEvent(ctx, tx, e); err != nil {
			return err
		}
	}
	for _, t := range v.Taints {
		if err := exec(ctx, tx, `
			UPDATE results r SET warnings = warnings || $3::text FROM attempts a
			WHERE a.id = r.attempt_id AND a.node = $1 AND a.ended_at > $2 AND NOT $3 = ANY(warnings)`, t.Node, t.Since, t.Reason); err != nil {
			return err
		}
	}
	if err := forgive(ctx, tx, v); err != nil {
		return err
	}
	saveStatus(tx, before.Name, v.Status)
	return enforceBlocks(ctx, tx, before.Holds, v.Holds)
}

// forgive gives attempts back to their jobs, which revives any that had run out.
func forgive(ctx context.Context, tx *txn, v *health.Verdict) error {
	all := slices.Concat(v.Refund, v.Void)
	if len(all) == 0 {
		return nil
	}
	ids, err := collect(ctx, tx, column[job.ID], `SELECT id FROM jobs WHERE id IN (SELECT job_id FROM attempts WHERE id = ANY($1::text[]::uuid[])) ORDER BY id FOR NO KEY UPDATE`, all)
	if err != nil {
		return err
	}
	if err := exec(ctx, tx, `
		UPDATE attempts SET refunded = refunded OR id::text = ANY($2), void = void OR id::text = ANY($3) WHERE id = ANY($1::text[]::uuid[])`,
		all, append([]job.AttemptID{}, v.Refund...), append([]job.AttemptID{}, v.Void...)); err != nil {
		return err
	}
	return settleAll(ctx, tx, ids)
}

// enforceBlocks fails the jobs of blocked arms, and revives those of arms that no longer are.
func enforceBlocks(ctx context.Context, tx *txn, before, after []health.Hold) error {
	blocked := map[string]bool{}
	for _, h := range after {
		if blocked[h.Subject] = h.Blocked; h.Blocked {
			if err := exec(ctx, tx, `
				UPDATE jobs SET state = 'failed', blocked = true, reason = $2, ended_at = coalesce(ended_at, now())
				WHERE arm = $1 AND state IN ('queued', 'failed') AND NOT blocked AND purpose = 'work'`, h.Subject, h.Evidence); err != nil {
				return err
			}
		}
	}
	for _, h := range before {
		if h.Blocked && !blocked[h.Subject] {
			ids, err := collect(ctx, tx, column[job.ID], `UPDATE jobs SET blocked = false WHERE arm = $1 AND blocked RETURNING id`, h.Subject)
			if err == nil {
				err = settleAll(ctx, tx, ids)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}
