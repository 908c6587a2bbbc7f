package store

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"gpusweep/internal/health"
	"gpusweep/internal/job"
)

// Enforce stores a verdict and carries out what follows from it.
func (p *Pass) Enforce(ctx context.Context, v *health.Verdict) error {
	for i := range v.Nodes {
		if n := &v.Nodes[i]; slices.Contains(v.Changed, n.Name) {
			saveStanding(p.tx, n)
		}
	}
	for _, e := range v.Events {
		insertEvent(p.tx, e)
	}
	for _, t := range v.Taints {
		p.tx.later(`
			UPDATE results r SET warnings = warnings || $3::text FROM loads l
			WHERE l.attempt_id = r.attempt_id AND l.latest AND l.node = $1 AND l.ended_at > $2
				AND NOT $3 = ANY(warnings)`, t.Node, t.Since, t.Reason)
	}
	if err := refundAttempts(ctx, p.tx, v); err != nil {
		return fmt.Errorf("giving tries back: %w", err)
	}
	if !reflect.DeepEqual(p.Pool.Status, v.Status) {
		saveStatus(p.tx, p.Pool.Name, v.Status)
	}
	if err := enforceBlocks(ctx, p.tx, p.Pool.Holds, v.Holds); err != nil {
		return fmt.Errorf("blocking and clearing arms: %w", err)
	}
	return nil
}

// refundAttempts gives back the tries that a node or an outage cost, which revives any job that had run out.
func refundAttempts(ctx context.Context, tx *txn, v *health.Verdict) error {
	all := slices.Concat(v.Blame, v.Void)
	if len(all) == 0 {
		return nil
	}
	const named = `ANY($1::text[]::uuid[])`
	ids, err := lockJobsOf(ctx, tx, `a.id = `+named, all)
	if err != nil {
		return err
	}
	peers := oneOf("attempt_id",
		`SELECT id FROM attempts WHERE `+oneOf("gang", `SELECT gang FROM attempts WHERE id = `+named))
	tx.later(`UPDATE loads SET blamed = true, refund = 'verdict' WHERE latest AND attempt_id = `+named, v.Blame)
	tx.later(`UPDATE loads SET refund = 'verdict' WHERE `+peers+` AND `+unindexed("state")+` = 'failed'`, v.Blame)
	tx.later(`UPDATE loads SET void = true WHERE latest AND attempt_id = `+named, v.Void)
	return settleAll(ctx, tx, ids)
}

// enforceBlocks fails the jobs of blocked arms, and revives those of arms that no longer are.
func enforceBlocks(ctx context.Context, tx *txn, before, after []health.Hold) error {
	blocked := map[string]bool{}
	for _, h := range after {
		if h.Blocked {
			blocked[h.Subject] = true
			tx.later(moveJobs(job.Block, `arm = $1 AND NOT blocked AND purpose = 'work'`, `blocked = true`, `reason = $2`), h.Subject, h.Evidence)
		}
	}
	for _, h := range before {
		if !h.Blocked || blocked[h.Subject] {
			continue
		}
		ids, err := queryColumn[job.ID](ctx, tx, `UPDATE jobs SET blocked = false WHERE arm = $1 AND blocked RETURNING id`, h.Subject)
		if err != nil {
			return err
		}
		if err := settleAll(ctx, tx, ids); err != nil {
			return err
		}
	}
	return nil
}
