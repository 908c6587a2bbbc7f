package store

import (
	"cmp"
	"context"
	"fmt"

	"gpusweep/internal/access"
)

const tokenColumns = `id, name, role, scope, created_by, created_at, revoked_at`

func tokenFields(t *access.Token) []any {
	return []any{&t.ID, &t.Name, &t.Role, &t.Scope, &t.CreatedBy, &t.CreatedAt, &t.RevokedAt}
}

// Issue makes a token.
func (s *Store) Issue(ctx context.Context, g access.Grant, by string) (*access.Issued, error) {
	secret := access.NewSecret()
	made, err := collect(ctx, s.db, tokenFields, `
		INSERT INTO tokens (name, role, scope, hash, created_by) VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING RETURNING `+tokenColumns,
		clean(g.Name), g.Role, clean(g.Scope), access.Hash(secret), clean(by))
	if len(made) == 0 {
		return nil, cmp.Or[error](err, Conflict(fmt.Sprintf("a token is named %q already; revoke it first", g.Name)))
	}
	return &access.Issued{Token: made[0], Secret: secret}, err
}

// Authenticate returns the live token that has a secret.
func (s *Store) Authenticate(ctx context.Context, secret string) (*access.Token, error) {
	found, err := collect(ctx, s.db, tokenFields, `SELECT `+tokenColumns+` FROM tokens WHERE hash = $1 AND revoked_at IS NULL`, access.Hash(secret))
	return sole(found, err, "such", "token")
}

// Tokens lists the live tokens.
func (s *Store) Tokens(ctx context.Context) ([]access.Token, error) {
	return collect(ctx, s.db, tokenFields, `SELECT `+tokenColumns+` FROM tokens WHERE revoked_at IS NULL ORDER BY id`)
}

// Revoke ends the live token of a name.
func (s *Store) Revoke(ctx context.Context, name string) (*access.Token, error) {
	found, err := collect(ctx, s.db, tokenFields, `UPDATE tokens SET revoked_at = now() WHERE name = $1 AND revoked_at IS NULL RETURNING `+tokenColumns, clean(name))
	return sole(found, err, "token", name)
}
