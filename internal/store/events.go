package store

import (
	"context"

	"gpusweep/internal/api"
	"gpusweep/internal/health"
	"gpusweep/internal/job"
)

func insertEvent(ctx context.Context, tx *txn, e health.Event) error {
	return exec(ctx, tx, `INSERT INTO events (at, pool, kind, subject, state, evidence, attempts) VALUES ($1, $2, $3, $4, $5, $6, $7)`,
		e.At, e.Pool, e.Kind, e.Subject, e.State, clean(e.Evidence), append([]job.AttemptID{}, e.Attempts...))
}

// Events lists the events about a subject, or about all, the latest first.
// Page.After is the id to go below.
func (s *Store) Events(ctx context.Context, subject string, page Page) ([]api.Event, error) {
	return collect(ctx, s.db, func(e *api.Event) []any {
		return []any{&e.ID, &e.At, &e.Pool, &e.Kind, &e.Subject, &e.State, &e.Evidence, &e.Attempts}
	}, `SELECT * FROM events WHERE ($1 = '' OR subject = $1) AND ($2 = 0 OR id < $2) ORDER BY id DESC LIMIT nullif($3, 0)`, clean(subject), page.After, page.Limit)
}
