package store

import (
	"context"
	"fmt"
	"slices"

	"gpusweep/internal/health"
	"gpusweep/internal/job"
)

// A Notice is an attempt that its node should be told about.
type Notice struct {
	Node    string
	Attempt job.AttemptID
	// Phase is set if the news is that the attempt's gang has entered it.
	Phase job.GangPhase
}

func noticeFields(n *Notice) []any { return []any{&n.Node, &n.Attempt} }

// Cancel ends the selected jobs that have not ended, and returns the attempts
// to stop, which include those whose sandboxes are being kept.
func (s *Store) Cancel(ctx context.Context, f JobFilter) ([]Notice, error) {
	where, args := f.where()
	lockedInOrder := `id IN (SELECT id FROM jobs j WHERE ` + where + ` AND ` + startsFrom(job.Cancel, "state") + ` ORDER BY id FOR NO KEY UPDATE)`
	return transact(ctx, s, func(tx *txn) ([]Notice, error) {
		if f.Job == 0 {
			tx.later(`UPDATE sweeps SET deciding = false, outcome = 'cancelled' WHERE id = $1 AND deciding`, f.Sweep)
		}
		// What is cancelled on request stays so, whatever becomes of the job that had cancelled it already.
		tx.later(`UPDATE jobs j SET halted_by = 0 WHERE `+where+` AND halted_by <> 0`, args...)
		ids, err := collect(ctx, tx, column[int64], moveJobs(job.Cancel, lockedInOrder, `reason = 'cancelled on request'`)+` RETURNING id`, args...)
		if err != nil {
			return nil, fmt.Errorf("cancelling jobs: %w", err)
		}
		stop, err := stopAttempts(ctx, tx, ids)
		if err != nil {
			return nil, err
		}
		kept, err := collect(ctx, tx, noticeFields, `
			UPDATE attempts a SET unwanted = true FROM jobs j
			WHERE j.id = a.job_id AND a.open AND a.ended_at IS NOT NULL AND `+where+` RETURNING a.node, a.id`, args...)
		if err != nil {
			return nil, fmt.Errorf("releasing kept sandboxes: %w", err)
		}
		return append(stop, kept...), nil
	})
}

// stopAttempts withdraws the unclaimed attempts of some locked jobs, and
// returns the claimed ones, which their nodes must stop.
func stopAttempts(ctx context.Context, tx *txn, jobs []int64) ([]Notice, error) {
	const isLive = `id = ANY(array(SELECT id FROM live))`
	notices, err := collect(ctx, tx, noticeFields, `
		WITH own AS MATERIALIZED (SELECT id, ended_at, purpose FROM attempts WHERE job_id = ANY($1)),
		live AS (SELECT id FROM own WHERE ended_at IS NULL AND purpose NOT IN ('probe', 'reference')),
		withdrawn AS (`+moveAttempts(job.WithdrawAttempt, isLive, `open = false`, `ended_at = now()`)+`)
		UPDATE attempts SET unwanted = true WHERE `+isLive+` AND state <> 'assigned' RETURNING node, id`, jobs)
	if err != nil {
		return nil, fmt.Errorf("stopping attempts: %w", err)
	}
	// A gang cannot go on without a member that was withdrawn.
	withGangs, err := collect(ctx, tx, column[job.ID], `
		SELECT a.job_id FROM attempts a JOIN gangs g ON g.id = a.gang
		WHERE a.job_id = ANY($1) AND a.state = 'withdrawn' AND g.phase <> 'ended'`, jobs)
	if err != nil {
		return nil, fmt.Errorf("looking for gangs to stop: %w", err)
	}
	return notices, settleAll(ctx, tx, withGangs)
}

// Retry queues the selected jobs that failed or were cancelled, with a full
// set of tries, and lifts any block on their arms. It also resumes their search.
// It returns how many jobs it queued, or 1 if it only resumed a search that was cancelled.
func (s *Store) Retry(ctx context.Context, f JobFilter) (int, error) {
	where, args := f.where()
	// A job waits only for a canary whose end is yet to be acted on, or that is retried with it.
	const waits = `waits = NOT canary AND EXISTS (
		SELECT FROM jobs c WHERE c.sweep_id = j.sweep_id AND c.canary AND (c.seen = '' OR $2 = 0 AND c.state IN ('failed', 'cancelled')))`
	retry := moveJobs(job.Retry, where, `reason = ''`, `blocked = false`, `seen = ''`, `halted_by = 0`,
		`retry = false`, `not_before = NULL`, waits)
	return transact(ctx, s, func(tx *txn) (int, error) {
		pools, err := lockAllPools(ctx, tx)
		if err != nil {
			return 0, err
		}
		const ofTheJobs = `id IN ($1, (SELECT sweep_id FROM jobs WHERE id = $2))`
		tx.later(`SELECT FROM sweeps WHERE `+ofTheJobs+` FOR NO KEY UPDATE`, f.Sweep, f.Job)
		// A job that is retried by name does not bring back those that it cancelled.
		tx.later(`
			UPDATE jobs SET halted_by = 0 WHERE halted_by = $1 AND $1 <> 0
				AND sweep_id = (SELECT sweep_id FROM jobs WHERE id = $1)`, f.Job)
		arms, err := collect(ctx, tx, column[string], retry+` RETURNING arm`, args...)
		if err != nil {
			return 0, fmt.Errorf("queueing jobs again: %w", err)
		}
		resumed, err := tx.Exec(ctx, `
			UPDATE sweeps SET deciding = true, due = true, outcome = ''
			WHERE `+ofTheJobs+` AND strategy IS NOT NULL AND ($3 OR outcome = 'cancelled' AND $2 = 0)`, f.Sweep, f.Job, len(arms) > 0)
		if err != nil {
			return 0, fmt.Errorf("resuming the search: %w", err)
		}
		for _, p := range pools {
			p.Holds = slices.DeleteFunc(p.Holds, func(h health.Hold) bool { return h.Kind == health.OfArm && slices.Contains(arms, h.Subject) })
			saveStatus(tx, p.Name, p.Status)
		}
		// The whole arm starts afresh, or its other jobs' failures would block it again at once.
		tx.later(`
			UPDATE attempts SET refunded = true
			WHERE state = 'failed' AND job_id IN (SELECT id FROM jobs WHERE arm = ANY($1) AND state IN ('queued', 'failed'))`, arms)
		return max(len(arms), int(resumed.RowsAffected())), nil
	})
}
