package store

import (
	"context"
	"errors"
	"log/slog"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"

	"gpusweep/internal/fleet"
)

// Only the latest messages are kept, and the start of each.
const maxSetAside, maxSetAsideBytes = 1000, 64 << 10

// unstorable reports whether the database refuses the data itself, so that sending it again cannot help.
func unstorable(err error) bool {
	e, ok := errors.AsType[*pgconn.PgError](err)
	return ok && slices.Contains([]string{"22", "23", "54"}, e.Code[:2]) // bad data, a broken constraint, a limit
}

// PutAside keeps a message. Senders repeat themselves, so a like one within the hour is dropped.
func (s *Store) PutAside(ctx context.Context, m fleet.SetAside) error { return putAside(ctx, s.db, m) }

func putAside(ctx context.Context, q querier, m fleet.SetAside) error {
	tag, err := q.Exec(ctx, `
		WITH old AS (DELETE FROM set_aside WHERE id <= (SELECT max(id) FROM set_aside) - $5)
		INSERT INTO set_aside (node, source, reason, data) SELECT $1, $2, $3, $4
		WHERE NOT EXISTS (
			SELECT FROM set_aside WHERE (node, source, reason) = ($1, $2, $3) AND at > now() - interval '1 hour')`,
		Clean(m.Node), Clean(m.Source), Clean(m.Reason), []byte(m.Data[:min(len(m.Data), maxSetAsideBytes)]), maxSetAside)
	if tag.RowsAffected() > 0 {
		slog.Warn("a message is set aside", "node", m.Node, "source", m.Source, "reason", m.Reason)
	}
	return err
}

// SetAside lists those messages, the latest first. Page.After is the id to go below.
func (s *Store) SetAside(ctx context.Context, page Page) ([]fleet.SetAside, error) {
	var c conditions
	selection := c.latestFirst("id", page)
	return queryRows[fleet.SetAside](ctx, s.db, `
		SELECT id, at, node, source, reason, encode(data, 'escape') AS data FROM set_aside WHERE `+selection, c.args...)
}
