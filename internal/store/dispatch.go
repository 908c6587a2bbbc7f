package store

import (
	"context"
	"time"

	"gpusweep/internal/api"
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
	return withView(ctx, s, "dispatch "+name, func(tx *txn, v *view) (done Dispatched, _ error) {
		p, err := lockedPool(ctx, tx, name)
		if err != nil {
			return done, err
		}
		pool, verdict, err := s.review(ctx, tx, v, p, policy)
		if err != nil {
			return done, err
		}
		if err := enforce(ctx, tx, pool, &verdict); err != nil {
			return done, err
		}
		assignments, err := place(ctx, tx, &verdict)
		if err != nil {
			return done, err
		}
		done.Events = verdict.Events
		done.Assigned, err = assign(ctx, tx, assignments, verdict.At)
		return done, err
	})
}

// In a large pool, jobs end faster than all the nodes can be judged, so that is done only so often.
const largePool, reviewInterval = 100, 2 * time.Second

func (s *Store) review(ctx context.Context, tx *txn, v *view, p *api.Pool, policy health.Policy) (pool *health.Pool, verdict health.Verdict, err error) {
	glance := len(v.nodes) > largePool && time.Since(v.reviewedAt) < reviewInterval
	if glance {
		pool, err = v.refresh(ctx, tx, p)
	} else {
		pool, err = s.evidence(ctx, tx, v, p)
	}
	if err != nil {
		return nil, verdict, err
	}
	var now time.Time
	// Whatever relies on this pass, such as a claim, puts it on the disk with its own commit.
	if err := tx.QueryRow(ctx, `SELECT clock_timestamp() FROM `+unhurried).Scan(&now); err != nil {
		return nil, verdict, err
	}
	if glance {
		pool.Reference, pool.Proven, pool.Unproven = v.reviewed.Reference, v.reviewed.Proven, v.reviewed.Unproven
		return pool, policy.Glance(pool, now), nil
	}
	v.reviewed, v.reviewedAt = pool, time.Now()
	return pool, policy.Review(pool, now), nil
}

// place reads as much of the queue as it takes to fill the idle nodes.
func place(ctx context.Context, tx *txn, v *health.Verdict) ([]scheduler.Assignment, error) {
	var idle []node.Node
	free := 0
	for i := range v.Nodes {
		if n := &v.Nodes[i]; n.Idle() {
			if idle = append(idle, *n); n.Bar(nil, job.Work) == nil {
				free++
			}
		}
	}
	if len(idle) == 0 || v.Partial && free == 0 {
		return scheduler.Assign(v, nil), nil
	}
	runners, err := runnersWith(ctx, tx, job.Queued, idle)
	if len(runners) == 0 {
		return scheduler.Assign(v, nil), err
	}
	if v.Partial {
		// Usually the head of the queue fits, and then looking further would change nothing.
		queue, err := readQueue(ctx, tx, v, idle, runners, free)
		assignments := scheduler.Assign(v, queue[:min(len(queue), free)])
		if err != nil || len(assignments) == free+len(v.Probes) {
			return assignments, err
		}
	}
	queue, err := readQueue(ctx, tx, v, idle, runners, queueWindow+len(idle))
	return scheduler.Assign(v, queue), err
}

func readQueue(ctx context.Context, tx *txn, v *health.Verdict, idle []node.Node, runners []string, window int) ([]*job.Demand, error) {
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
		ORDER BY j.retry DESC, j.priority DESC, j.turn, j.id`, runners, traitSets(), window, names, heldArms, heldImages)
}

// assign opens attempts, except where a cancel or another pool has got to the job first.
func assign(ctx context.Context, tx *txn, assignments []scheduler.Assignment, now time.Time) ([]Notice, error) {
	if len(assignments) == 0 {
		return nil, nil
	}
	var ids, taking []int64
	var names []string
	var purposes []job.Purpose
	for _, a := range assignments {
		ids, names, purposes = append(ids, int64(a.Job.Job)), append(names, a.Node), append(purposes, a.Purpose)
		if a.Purpose == a.Job.Purpose { // a probe only borrows its job
			taking = append(taking, int64(a.Job.Job))
		}
	}
	// With plain equality, stale statistics can have the planner scan the whole queue's index.
	return collect(ctx, tx, noticeFields, `
		WITH taken AS (UPDATE jobs SET state = 'running', reason = '' WHERE id = ANY($5) AND state IS NOT DISTINCT FROM 'queued' RETURNING id)
		INSERT INTO attempts (job_id, node, purpose, created_at)
		SELECT id, name, purpose, $4 FROM unnest($1::bigint[], $2::text[], $3::text[]) a (id, name, purpose)
		WHERE id IN (SELECT id FROM taken) OR purpose IN ('probe', 'reference')
		RETURNING node, id`, ids, names, purposes, now, taking)
}
