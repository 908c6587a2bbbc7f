package store

import (
	"context"
	"fmt"

	"gpusweep/internal/fleet"

	"gpusweep/internal/health"
	"gpusweep/internal/job"
)

func insertEvent(tx *txn, e health.Event) {
	attempts := append([]job.AttemptID{}, e.Attempts...) // a list even if empty
	tx.later(`INSERT INTO events (at, pool, kind, subject, state, evidence, attempts) VALUES ($1, $2, $3, $4, $5, $6, $7)`,
		e.At, e.Pool, e.Kind, e.Subject, e.State, Clean(e.Evidence), attempts)
}

const eventColumns = `id, at, pool, kind, subject, state, evidence, attempts`

// Events lists the events about a subject, or about all, the latest first.
// Page.After is the id to go below.
func (s *Store) Events(ctx context.Context, subject string, page Page) ([]fleet.Event, error) {
	return s.FindEvents(ctx, fleet.EventFilter{Subject: subject}, page)
}

// FindEvents is Events with a filter.
func (s *Store) FindEvents(ctx context.Context, f fleet.EventFilter, page Page) ([]fleet.Event, error) {
	var c conditions
	c.match("subject", f.Subject)
	c.match("pool", f.Pool)
	c.match("kind", f.Kind)
	c.match("state", f.State)
	c.within("at", f.Since, f.Until)
	selection := c.latestFirst("id", page)
	events, err := queryRows[fleet.Event](ctx, s.db, `SELECT `+eventColumns+` FROM events WHERE `+selection, c.args...)
	if err != nil {
		return nil, fmt.Errorf("reading events: %w", err)
	}
	return events, nil
}
