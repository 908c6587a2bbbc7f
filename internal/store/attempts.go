package store

import (
	"context"
	"fmt"
	"time"

	"github.com/google/uuid"

	"gpusweep/internal/job"
	"gpusweep/internal/journal"
	"gpusweep/internal/plan"
)

func attempts(ctx context.Context, q querier, rest string, args ...any) ([]job.Attempt, error) {
	found, err := collect(ctx, q, attemptFields, `SELECT `+attemptColumns+` FROM attempts `+rest, args...)
	for _, a := range found {
		job.TimeStages(a.Stages, time.Time{}) // earlier releases stored them as they arrived
	}
	return found, err
}

const attemptColumns = `id, job_id, node, purpose, state, open, stages, progress, failure, reason, refunded, void, simulated, created_at, ended_at`

func attemptFields(a *job.Attempt) []any {
	return []any{&a.ID, &a.Job, &a.Node, &a.Purpose, &a.State, &a.Open, &a.Stages, &a.Progress, &a.Failure, &a.Reason, &a.Refunded, &a.Void, &a.Simulated, &a.CreatedAt, &a.EndedAt}
}

// Attempt returns one attempt.
func (s *Store) Attempt(ctx context.Context, id job.AttemptID) (*job.Attempt, error) {
	return attempt(ctx, s.db, id)
}

func attempt(ctx context.Context, q querier, id job.AttemptID) (*job.Attempt, error) {
	if uuid.Validate(string(id)) != nil {
		return nil, NotFound("attempt " + id)
	}
	found, err := attempts(ctx, q, `WHERE id = $1`, id)
	return sole(found, err, "attempt", id)
}

// NodeAttempts returns a node's latest attempts, probes included, the latest first.
func (s *Store) NodeAttempts(ctx context.Context, name string, limit int) ([]job.Attempt, error) {
	return attempts(ctx, s.db, `WHERE node = $1 AND state <> 'withdrawn' ORDER BY seq DESC LIMIT $2`, name, limit)
}

// Plan returns what an attempt was told to run, or nil if it was never claimed.
func (s *Store) Plan(ctx context.Context, id job.AttemptID) (*plan.Plan, error) {
	return storedPlan(ctx, s.db, id)
}

func storedPlan(ctx context.Context, q querier, id job.AttemptID) (p *plan.Plan, err error) {
	err = q.QueryRow(ctx, `SELECT plan FROM attempts WHERE id = $1`, id).Scan(&p)
	return p, err
}

// A held attempt is locked, along with its job.
type held struct {
	*job.Attempt
	job               *job.Job
	token, pool       string
	claimed, unwanted bool
}

// hold locks an attempt and its job, provided that the attempt is the node's own.
func hold(ctx context.Context, tx *txn, name string, id job.AttemptID) (*held, error) {
	var found []job.Job
	var err error
	if uuid.Validate(string(id)) == nil {
		found, err = bareJobs(ctx, tx, `WHERE j.id = (SELECT job_id FROM attempts WHERE id = $1 AND node = $2) FOR NO KEY UPDATE`, id, name)
	}
	j, err := sole(found, err, "attempt", fmt.Sprint(id, " on ", name))
	if err != nil {
		return nil, err
	}
	h, err := lockAttempt(ctx, tx, name, id)
	if err == nil {
		h.job = j
	}
	return h, err
}

// lockAttempt is hold without the job.
func lockAttempt(ctx context.Context, tx *txn, name string, id job.AttemptID) (*held, error) {
	var found []held
	var err error
	if uuid.Validate(string(id)) == nil {
		found, err = collect(ctx, tx, func(h *held) []any {
			h.Attempt = new(job.Attempt)
			return append(attemptFields(h.Attempt), &h.token, &h.pool, &h.claimed, &h.unwanted)
		}, `SELECT `+attemptColumns+`, coalesce(token, ''), (SELECT pool FROM nodes WHERE name = node), plan IS NOT NULL, unwanted FROM attempts WHERE id = $1 AND node = $2 FOR NO KEY UPDATE`, id, name)
	}
	return sole(found, err, "attempt", fmt.Sprint(id, " on ", name))
}

// close frees the node of an attempt that nothing more will be heard of, and adds its stages to the node's totals.
func (h *held) close(ctx context.Context, tx *txn, state job.AttemptState) error {
	tx.later(`
		WITH closed AS (
			UPDATE attempts SET open = false, state = CASE WHEN ended_at IS NULL THEN $2 ELSE state END, ended_at = coalesce(ended_at, now()), stages = $3
			WHERE id = $1)
		INSERT INTO stage_tallies
		SELECT $4, stage, count(*), coalesce(sum(seconds), 0) FROM jsonb_to_recordset($3) s (stage text, seconds float8) WHERE stage = ANY($5) GROUP BY stage
		ON CONFLICT (node, stage) DO UPDATE SET count = stage_tallies.count + excluded.count, seconds = stage_tallies.seconds + excluded.seconds`,
		h.ID, state, h.Stages, h.Node, job.Stages)
	if h.job.State == job.Succeeded {
		return nil
	}
	return settle(ctx, tx, h.Job)
}

// end records how the attempt turned out, and counts it.
func (h *held) end(tx *txn, end *journal.End) {
	var f *job.Failure
	var found job.Finding
	var throughput float64
	switch end.State {
	case job.AttemptFailed:
		f, found = end.Failure, end.Failure.Finding
	case job.AttemptSucceeded:
		throughput = end.Measurement.Summary.ThroughputPerGPU
	}
	tx.later(`
		WITH ended AS (
			UPDATE attempts SET state = $2, failure = $3, class = $4, action = $5, throughput = $6, reason = $8, progress = NULL, ended_at = clock_timestamp()
			WHERE id = $1 RETURNING *)
		INSERT INTO tallies
		SELECT node, $7, class, 1, extract(epoch FROM ended_at - created_at) FROM ended WHERE state <> 'cancelled' AND action <> 'none'
		ON CONFLICT (node, traits, class) DO UPDATE SET attempts = tallies.attempts + 1, seconds = tallies.seconds + excluded.seconds`,
		h.ID, end.State, f, clean(found.Class), clean(string(found.Action)), throughput, h.job.Point.Traits().String(), clean(end.Reason))
}
