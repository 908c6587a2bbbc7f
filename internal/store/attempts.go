package store

import (
	"context"
	"fmt"
	"time"

	"github.com/google/uuid"

	"gpusweep/internal/job"
	"gpusweep/internal/plan"
)

// An earlier load of a shared server goes by the id of the attempt that it is part of.
const attemptColumns = `coalesce(a.part_of, a.id), a.job_id, a.node, a.purpose, a.state, a.open, a.stages, a.progress, a.failure, a.reason,
	a.refunded, a.blamed, a.void, a.simulated, a.load, a.member, a.created_at, a.ended_at`

func attemptFields(a *job.Attempt) []any {
	return []any{
		&a.ID, &a.Job, &a.Node, &a.Purpose, &a.State, &a.Open, &a.Stages, &a.Progress, &a.Failure, &a.Reason,
		&a.Refunded, &a.Blamed, &a.Void, &a.Simulated, &a.Load, &a.Member, &a.CreatedAt, &a.EndedAt,
	}
}

// attempts runs the rest of a query on attempts a.
func attempts(ctx context.Context, q querier, rest string, args ...any) ([]job.Attempt, error) {
	found, err := collect(ctx, q, attemptFields, `SELECT `+attemptColumns+` FROM attempts a `+rest, args...)
	if err != nil {
		return nil, fmt.Errorf("reading attempts: %w", err)
	}
	for _, a := range found {
		job.TimeStages(a.Stages, time.Time{}) // earlier releases stored them as they arrived
	}
	return found, nil
}

// isAttemptID reports whether Postgres would accept the text as an id at all.
func isAttemptID(id job.AttemptID) bool { return uuid.Validate(string(id)) == nil }

// Attempt returns one attempt.
func (s *Store) Attempt(ctx context.Context, id job.AttemptID) (*job.Attempt, error) {
	if !isAttemptID(id) {
		return nil, NotFound("attempt " + id)
	}
	found, err := attempts(ctx, s.db, `WHERE id = $1`, id)
	return onlyOne(found, err, "attempt", id)
}

// NodeAttempts returns a node's latest attempts, probes included, the latest first.
func (s *Store) NodeAttempts(ctx context.Context, name string, limit int) ([]job.Attempt, error) {
	return attempts(ctx, s.db, `WHERE node = $1 AND state <> 'withdrawn' ORDER BY seq DESC LIMIT $2`, name, limit)
}

// Plan returns what an attempt was told to run, or nil if it was never claimed.
func (s *Store) Plan(ctx context.Context, id job.AttemptID) (*plan.Plan, error) {
	var p *plan.Plan
	if err := s.db.QueryRow(ctx, `SELECT plan FROM attempts WHERE id = $1`, id).Scan(&p); err != nil {
		return nil, fmt.Errorf("reading the plan of attempt %s: %w", id, err)
	}
	return p, nil
}
