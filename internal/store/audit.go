package store

import (
	"context"

	"gpusweep/internal/access"
)

// OpenAudit records a request before it is carried out, and sets the entry's ID.
func (s *Store) OpenAudit(ctx context.Context, e *access.AuditEntry) error {
	return s.db.QueryRow(ctx,
		`INSERT INTO audit (actor, source, action, path) VALUES ($1, $2, $3, left($4, 500)) RETURNING id`,
		e.Actor, e.Source, e.Action, Clean(e.Path)).Scan(&e.ID)
}

// CloseAudit adds its outcome.
func (s *Store) CloseAudit(ctx context.Context, e *access.AuditEntry) error {
	return exec(ctx, s.db,
		`UPDATE audit SET status = $2, detail = left($3, 1000) WHERE id = $1`, e.ID, e.Status, Clean(e.Detail))
}

// Audit lists entries, the latest first. Page.After is the id to go below.
func (s *Store) Audit(ctx context.Context, page Page) ([]access.AuditEntry, error) {
	var c conditions
	selection := c.latestFirst("id", page)
	return queryRows[access.AuditEntry](ctx, s.db,
		`SELECT id, at, actor, source, action, path, status, detail FROM audit WHERE `+selection, c.args...)
}
