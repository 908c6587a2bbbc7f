package store

import (
	"context"
	"fmt"

	"gpusweep/internal/api"
	"gpusweep/internal/health"
	"gpusweep/internal/job"
)

func insertEvent(tx *txn, e health.Event) {
	attempts := append([]job.AttemptID{}, e.Attempts...) // a list even if empty
	tx.later(`INSERT INTO events (at, pool, kind, subject, state, evidence, attempts) VALUES ($1, $2, $3, $4, $5, $6, $7)`,
		e.At, e.Pool, e.Kind, e.Subject, e.State, Clean(e.Evidence), attempts)
}

// Events lists the events about a subject, or about all, the latest first.
// Page.After is the id to go below.
func (s *Store) Events(ctx context.Context, subject string, page Page) ([]api.Event, error) {
	fields := func(e *api.Event) []any {
		return []any{&e.ID, &e.At, &e.Pool, &e.Kind, &e.Subject, &e.State, &e.Evidence, &e.Attempts}
	}
	events, err := collect(ctx, s.db, fields, `
		SELECT id, at, pool, kind, subject, state, evidence, attempts FROM events
		WHERE ($1 = '' OR subject = $1) AND ($2 = 0 OR id < $2) ORDER BY id DESC LIMIT nullif($3, 0)`, Clean(subject), page.After, page.Limit)
	if err != nil {
		return nil, fmt.Errorf("reading events: %w", err)
	}
	return events, nil
}
