package store

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"gpusweep/internal/health"
	"gpusweep/internal/job"
)

// A JobFilter selects jobs. A zero field matches any.
type JobFilter struct {
	Sweep job.SweepID
	Job   job.ID
	State job.State
}

// where is the filter's condition on its three arguments, which come first.
// Leaving the unused ones out lets the planner choose an index.
func (f JobFilter) where() (string, []any) {
	where := `($1::bigint = 0 OR j.sweep_id = $1) AND ($2::bigint = 0 OR j.id = $2) AND ($3 = '' OR j.state = $3)`
	if f.Sweep != 0 {
		where += ` AND j.sweep_id = $1`
	}
	if f.Job != 0 {
		where += ` AND j.id = $2`
	}
	return where, []any{f.Sweep, f.Job, f.State}
}

// Jobs lists jobs with their attempts.
func (s *Store) Jobs(ctx context.Context, f JobFilter, page Page) ([]job.Job, error) {
	where, args := f.where()
	return s.snapshotJobs(ctx, `WHERE `+where+` AND j.id > $4 ORDER BY j.id LIMIT nullif($5, 0)`, append(args, page.After, page.Limit)...)
}

// Job returns one job with its attempts.
func (s *Store) Job(ctx context.Context, id job.ID) (*job.Job, error) {
	found, err := s.snapshotJobs(ctx, `WHERE j.id = $1`, id)
	return sole(found, err, "job", id)
}

// snapshotJobs reads jobs and attempts as of one moment, so that they agree.
func (s *Store) snapshotJobs(ctx context.Context, rest string, args ...any) (found []job.Job, err error) {
	err = pgx.BeginTxFunc(ctx, s.db, pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly}, func(tx pgx.Tx) error {
		found, err = jobs(ctx, tx, rest, args...)
		return err
	})
	return found, err
}

// bareJobs runs the rest of a query on jobs j.
func bareJobs(ctx context.Context, q querier, rest string, args ...any) ([]job.Job, error) {
	return collect(ctx, q, func(j *job.Job) []any {
		return []any{
			&j.ID, &j.Sweep, &j.Config, &j.Recipe, &j.Arm, &j.Purpose, &j.Point, &j.Needs, &j.Placement, &j.State, &j.Reason,
			&j.Priority, &j.Family, &j.Waits, &j.Reuses, &j.NotBefore,
		}
	}, `SELECT j.id, j.sweep_id, j.config, j.recipe, j.arm, j.purpose, j.point, j.needs, j.placement, j.state, j.reason,
		j.priority, j.family, j.waits, j.reuses, CASE WHEN j.not_before > now() THEN j.not_before END FROM jobs j `+rest, args...)
}

// jobs adds each job's own attempts.
func jobs(ctx context.Context, q querier, rest string, args ...any) ([]job.Job, error) {
	found, err := bareJobs(ctx, q, rest, args...)
	if err != nil || len(found) == 0 {
		return found, err
	}
	ids, byID := make([]int64, len(found)), map[job.ID]*job.Job{}
	for i := range found {
		ids[i], byID[found[i].ID], found[i].Attempts = int64(found[i].ID), &found[i], []job.Attempt{}
	}
	own, err := attempts(ctx, q, `WHERE job_id = ANY($1) AND purpose IN ('work', 'diagnosis') AND state <> 'withdrawn' ORDER BY seq`, ids)
	for _, a := range own {
		byID[a.Job].Attempts = append(byID[a.Job].Attempts, a)
	}
	return found, err
}

func lockJob(ctx context.Context, tx *txn, id job.ID) (*job.Job, error) {
	found, err := jobs(ctx, tx, `WHERE j.id = $1 FOR NO KEY UPDATE`, id)
	return sole(found, err, "job", id)
}

// settle works out again, from its attempts, the state of a job that has no result.
func settle(ctx context.Context, tx *txn, id job.ID) error {
	j, err := lockJob(ctx, tx, id)
	if err != nil || j.State == job.Succeeded || j.State == job.Cancelled {
		return err
	}
	state, next := job.Queued, job.NextTry(j.Attempts)
	if slices.ContainsFunc(j.Attempts, func(a job.Attempt) bool { return a.State == job.AttemptAssigned || a.State == job.AttemptRunning }) {
		state, next = job.Running, job.Retry{}
	} else if next.GiveUp != "" {
		state = job.Failed
	}
	return exec(ctx, tx, `
		UPDATE jobs SET state = $2, reason = $3, retry = $4, not_before = now() + $5::interval,
			queued_at = CASE WHEN state = 'queued' THEN queued_at ELSE now() END, ended_at = CASE WHEN $2 = 'failed' THEN now() END
		WHERE id = $1 AND NOT blocked`, id, state, clean(next.GiveUp), len(j.Attempts) > 0, next.Wait)
}

func settleAll(ctx context.Context, tx *txn, ids []job.ID) error {
	slices.Sort(ids)
	for _, id := range slices.Compact(ids) {
		if err := settle(ctx, tx, id); err != nil {
			return err
		}
	}
	return nil
}

// A Notice is an attempt that its node should be told about.
type Notice struct {
	Node    string
	Attempt job.AttemptID
}

func noticeFields(n *Notice) []any { return []any{&n.Node, &n.Attempt} }

// Cancel ends the selected jobs that have not ended, and returns the attempts
// to stop, which include those whose sandboxes are being kept.
func (s *Store) Cancel(ctx context.Context, f JobFilter) ([]Notice, error) {
	where, args := f.where()
	return transact(ctx, s, func(tx *txn) ([]Notice, error) {
		ids, err := collect(ctx, tx, column[int64], `
			UPDATE jobs SET state = 'cancelled', reason = 'cancelled on request', ended_at = now()
			WHERE id IN (SELECT id FROM jobs j WHERE `+where+` AND state IN ('queued', 'running') ORDER BY id FOR NO KEY UPDATE)
			RETURNING id`, args...)
		if err != nil {
			return nil, err
		}
		stop, err := stopAttempts(ctx, tx, ids)
		if err != nil {
			return nil, err
		}
		kept, err := collect(ctx, tx, noticeFields, `
			UPDATE attempts a SET unwanted = true FROM jobs j WHERE j.id = a.job_id AND a.open AND a.ended_at IS NOT NULL AND `+where+` RETURNING a.node, a.id`, args...)
		return append(stop, kept...), err
	})
}

// stopAttempts withdraws the jobs' unclaimed attempts, and returns those that
// their nodes must stop.
func stopAttempts(ctx context.Context, tx *txn, jobs []int64) ([]Notice, error) {
	return collect(ctx, tx, noticeFields, `
		WITH own AS MATERIALIZED (SELECT id, ended_at, purpose FROM attempts WHERE job_id = ANY($1)),
		live AS (SELECT id FROM own WHERE ended_at IS NULL AND purpose IN ('work', 'diagnosis')),
		withdrawn AS (UPDATE attempts SET state = 'withdrawn', open = false, ended_at = now() WHERE id = ANY(array(SELECT id FROM live)) AND state = 'assigned')
		UPDATE attempts SET unwanted = true WHERE id = ANY(array(SELECT id FROM live)) AND state <> 'assigned' RETURNING node, id`, jobs)
}

// Retry queues the selected jobs that failed or were cancelled, with a full
// set of tries, and lifts any block on their arms. It returns how many.
func (s *Store) Retry(ctx context.Context, f JobFilter) (int, error) {
	where, args := f.where()
	return transact(ctx, s, func(tx *txn) (int, error) {
		pools, err := lockAllPools(ctx, tx)
		if err != nil {
			return 0, err
		}
		arms, err := collect(ctx, tx, column[string], `
			UPDATE jobs j SET state = 'queued', reason = '', blocked = false, halted = false, retry = false, not_before = NULL, queued_at = now(), ended_at = NULL,
				-- It waits only for a canary whose end is yet to be acted on, or that is retried with it.
				waits = NOT canary AND EXISTS (
					SELECT FROM jobs c WHERE c.sweep_id = j.sweep_id AND c.canary AND (NOT c.halted OR $2 = 0 AND c.state IN ('failed', 'cancelled')))
			WHERE `+where+` AND state IN ('failed', 'cancelled') RETURNING arm`, args...)
		if err != nil {
			return 0, err
		}
		for _, p := range pools {
			p.Holds = slices.DeleteFunc(p.Holds, func(h health.Hold) bool { return h.Kind == health.OfArm && slices.Contains(arms, h.Subject) })
			saveStatus(tx, p.Name, p.Status)
		}
		return len(arms), exec(ctx, tx, `
			UPDATE attempts SET refunded = true
			WHERE state = 'failed' AND action <> 'quarantine' AND job_id IN (SELECT id FROM jobs WHERE arm = ANY($1) AND state IN ('queued', 'failed'))`, arms)
	})
}
