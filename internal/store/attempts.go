package store

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"gpusweep/internal/job"
	"gpusweep/internal/node"
	"gpusweep/internal/plan"
)

func attempts(ctx context.Context, q querier, rest string, args ...any) ([]job.Attempt, error) {
	found, err := collect(ctx, q, func(a *job.Attempt) []any {
		return []any{&a.ID, &a.Job, &a.Node, &a.Purpose, &a.State, &a.Open, &a.Stages, &a.Progress, &a.Failure, &a.Refunded, &a.Void, &a.CreatedAt, &a.EndedAt}
	}, `SELECT id, job_id, node, purpose, state, open, stages, progress, failure, refunded, void, created_at, ended_at FROM attempts `+rest, args...)
	for _, a := range found { // the two journals arrive in either order
		slices.SortStableFunc(a.Stages, func(a, b job.StageStart) int { return a.At.Compare(b.At) })
	}
	return found, err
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
func (s *Store) Plan(ctx context.Context, id job.AttemptID) (p *plan.Plan, err error) {
	err = s.db.QueryRow(ctx, `SELECT plan FROM attempts WHERE id = $1`, id).Scan(&p)
	return p, err
}

// A held attempt is locked, along with its job.
type held struct {
	*job.Attempt
	job      *job.Job
	token    string
	plan     *plan.Plan
	unwanted bool
}

// hold locks an attempt, provided that it is the node's own.
func hold(ctx context.Context, tx pgx.Tx, name string, id job.AttemptID) (*held, error) {
	a, err := attempt(ctx, tx, id)
	if err != nil {
		return nil, err
	}
	if a.Node != name {
		return nil, NotFound(fmt.Sprintf("attempt %s on %s", id, name))
	}
	h := new(held)
	if h.job, err = lockJob(ctx, tx, a.Job); err != nil {
		return nil, err
	}
	err = tx.QueryRow(ctx, `SELECT coalesce(token, ''), plan, unwanted FROM attempts WHERE id = $1 FOR NO KEY UPDATE`, id).Scan(&h.token, &h.plan, &h.unwanted)
	if err == nil {
		h.Attempt, err = attempt(ctx, tx, id)
	}
	return h, err
}

// close frees the node of an attempt that nothing more will be heard of.
func (h *held) close(ctx context.Context, tx pgx.Tx, state job.AttemptState) error {
	err := exec(ctx, tx, `
		UPDATE attempts SET open = false, state = CASE WHEN ended_at IS NULL THEN $2 ELSE state END, ended_at = coalesce(ended_at, now())
		WHERE id = $1`, h.ID, state)
	if err != nil {
		return err
	}
	return settle(ctx, tx, h.Job)
}

// Claim hands a node the plan of its attempt, or says why not. It checks once
// more that the job is wanted and that the node may run it, so no assignment
// outlives a cancel or an exclusion. The same token gets the same answer.
func (s *Store) Claim(ctx context.Context, name string, id job.AttemptID, token, unready string) (granted *plan.Plan, refusal string, _ error) {
	granted, err := transact(ctx, s, func(tx pgx.Tx) (*plan.Plan, error) {
		h, err := hold(ctx, tx, name, id)
		if err != nil {
			return nil, err
		}
		n, err := nodeNamed(ctx, tx, name)
		if err != nil {
			return nil, err
		}
		bar := n.Bar(h.job.Point.Traits(), h.Purpose)
		switch refusal = ""; {
		case !h.Open:
			refusal = "the attempt is over"
			return nil, nil
		case h.token != "" && h.token != token:
			refusal = "the attempt was started in a directory that is gone"
			return nil, h.close(ctx, tx, job.Lost)
		case unready != "":
			refusal, n.Facts.Unready = unready, unready
			if err := exec(ctx, tx, `UPDATE nodes SET facts = $2 WHERE name = $1`, name, n.Facts); err != nil {
				return nil, err
			}
		case h.unwanted:
			refusal = "the job is " + string(h.job.State)
		case bar != nil:
			refusal = bar.Evidence
		case !n.Suits(h.job.Demand()):
			refusal = "the node no longer suits the job"
		case h.plan != nil:
			return h.plan, nil
		default:
			return h.grant(ctx, tx, n, token, &refusal)
		}
		return nil, h.close(ctx, tx, job.Withdrawn)
	})
	if missing, ok := errors.AsType[NotFound](err); ok {
		return nil, missing.Error(), nil
	}
	return granted, refusal, err
}

func (h *held) grant(ctx context.Context, tx pgx.Tx, n *node.Node, token string, refusal *string) (*plan.Plan, error) {
	req, err := request(ctx, tx, h.job.Sweep)
	if err != nil {
		return nil, err
	}
	p, err := req.Plan(h.job, n.Facts)
	if err != nil { // the recipe rejects this host's facts
		*refusal = err.Error()
		finding := job.Finding{Class: "invalid-config", Blame: job.BlameConfig, Action: job.Confirm, Evidence: *refusal}
		if err := h.end(ctx, tx, job.Crashed, &job.Failure{Stage: job.StageSandbox, Message: *refusal, Finding: finding}, 0); err != nil {
			return nil, err
		}
		return nil, h.close(ctx, tx, job.Crashed)
	}
	return p, exec(ctx, tx, `UPDATE attempts SET state = 'running', token = $2, plan = $3, simulated = $4 WHERE id = $1`, h.ID, clean(token), p, n.Simulated())
}

// end records how the attempt turned out, and counts it.
func (h *held) end(ctx context.Context, tx pgx.Tx, state job.AttemptState, f *job.Failure, throughput float64) error {
	var found job.Finding
	if state == job.Crashed {
		found = f.Finding
	} else {
		f = nil
	}
	return exec(ctx, tx, `
		WITH ended AS (
			UPDATE attempts SET state = $2, failure = $3, class = $4, action = $5, throughput = $6, progress = NULL, ended_at = clock_timestamp()
			WHERE id = $1 RETURNING *)
		INSERT INTO tallies
		SELECT node, $7, class, 1, extract(epoch FROM ended_at - created_at) FROM ended WHERE state <> 'cancelled' AND action <> 'none'
		ON CONFLICT (node, traits, class) DO UPDATE SET attempts = tallies.attempts + 1, seconds = tallies.seconds + excluded.seconds`,
		h.ID, state, f, clean(found.Class), clean(string(found.Action)), throughput, h.job.Point.Traits().String())
}
