package store

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"gpusweep/internal/health"
	"gpusweep/internal/job"
	"gpusweep/internal/node"
	"gpusweep/internal/scheduler"
)

// queueWindow is how many queued jobs of each runner and set of traits a pass
// looks at, besides one per idle node. Reading by traits means that a node
// excluded for one still finds the work it can do, however far back that is.
const queueWindow = 100

// due selects the jobs that wait only for a node.
const due = `state = 'queued' AND NOT waits AND (not_before IS NULL OR not_before <= now())`

// Dispatched is what a pass over a pool did.
type Dispatched struct {
	Assigned []Notice
	Events   []health.Event
}

// Dispatch reviews a pool's health and then fills its idle nodes, in one
// transaction, so that no job is placed on a stale verdict.
func (s *Store) Dispatch(ctx context.Context, name string, policy health.Policy) (Dispatched, error) {
	return transact(ctx, s, func(tx pgx.Tx) (done Dispatched, _ error) {
		p, err := lockedPool(ctx, tx, name)
		if err != nil {
			return done, err
		}
		pool, err := s.evidence(ctx, tx, p)
		if err != nil {
			return done, err
		}
		now, err := clock(ctx, tx)
		if err != nil {
			return done, err
		}
		verdict := policy.Review(pool, now)
		if err := enforce(ctx, tx, pool, &verdict); err != nil {
			return done, err
		}
		queue, err := readQueue(ctx, tx, &verdict)
		if err != nil {
			return done, err
		}
		done.Events = verdict.Events
		for _, a := range scheduler.Assign(&verdict, queue) {
			assigned, err := assign(ctx, tx, a, now)
			if err != nil {
				return done, err
			}
			done.Assigned = append(done.Assigned, assigned...)
		}
		return done, nil
	})
}

func readQueue(ctx context.Context, tx pgx.Tx, v *health.Verdict) ([]*job.Demand, error) {
	idle := slices.DeleteFunc(slices.Clone(v.Nodes), func(n node.Node) bool { return !n.Idle() })
	if len(idle) == 0 {
		return nil, nil
	}
	runners, err := runnersWith(ctx, tx, job.Queued, idle)
	if len(runners) == 0 {
		return nil, err
	}
	var names, heldArms, heldImages []string
	for _, n := range idle {
		names = append(names, n.Name)
	}
	for _, h := range v.Holds {
		if h.Kind == health.OfArm {
			heldArms = append(heldArms, h.Subject)
		} else {
			heldImages = append(heldImages, h.Subject)
		}
	}
	// Held work is read apart, by concurrency, so that it cannot fill the window.
	const held = `coalesce(arm = ANY($5) OR image = ANY($6), false) AND purpose = 'work'`
	return demands(ctx, tx, `
		WHERE j.id IN (
			SELECT next.id FROM unnest($1::text[]) r (runner), unnest($2::text[]) t (traits), LATERAL (
				SELECT id FROM jobs WHERE `+due+` AND runner = r.runner AND traits = t.traits AND NOT (`+held+`)
					AND coalesce(placement -> 'only' ?| $4, true) AND NOT coalesce(placement -> 'except' ?& $4, false)
				ORDER BY retry DESC, priority DESC, turn, id LIMIT $3) next
			UNION ALL (
				SELECT DISTINCT ON (arm) id FROM jobs WHERE ($5::text[] IS NOT NULL OR $6::text[] IS NOT NULL) AND `+due+` AND runner = ANY($1) AND `+held+`
				ORDER BY arm, conc, id DESC))
		ORDER BY j.retry DESC, j.priority DESC, j.turn, j.id`, runners, traitSets(), queueWindow+len(idle), names, heldArms, heldImages)
}

// assign opens an attempt, unless a cancel or another pool has got to the job first.
func assign(ctx context.Context, tx pgx.Tx, a scheduler.Assignment, now time.Time) ([]Notice, error) {
	if a.Purpose == a.Job.Purpose {
		tag, err := tx.Exec(ctx, `UPDATE jobs SET state = 'running', reason = '' WHERE id = $1 AND state = 'queued'`, a.Job.Job)
		if err != nil || tag.RowsAffected() == 0 {
			return nil, err
		}
	}
	return collect(ctx, tx, noticeFields, `INSERT INTO attempts (job_id, node, purpose, created_at) VALUES ($1, $2, $3, $4) RETURNING node, id`, a.Job.Job, a.Node, a.Purpose, now)
}
