package store

import (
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
		Clean(g.Name), g.Role, Clean(g.Scope), access.Hash(secret), Clean(by))
	if err != nil {
		return nil, fmt.Errorf("storing the token: %w", err)
	}
	if len(made) == 0 {
		return nil, Conflict(fmt.Sprintf("a token is named %q already; revoke it first", g.Name))
	}
	return &access.Issued{Token: made[0], Secret: secret}, nil
}

// Authenticate returns the live token that has a secret.
func (s *Store) Authenticate(ctx context.Context, secret string) (*access.Token, error) {
	found, err := collect(ctx, s.db, tokenFields, `SELECT `+tokenColumns+` FROM tokens WHERE hash = $1 AND revoked_at IS NULL`, access.Hash(secret))
	if err != nil {
		return nil, fmt.Errorf("checking the token: %w", err)
	}
	if len(found) == 0 {
		return nil, NotFound("such token")
	}
	return &found[0], nil
}

// Tokens lists the live tokens.
func (s *Store) Tokens(ctx context.Context) ([]access.Token, error) {
	return collect(ctx, s.db, tokenFields, `SELECT `+tokenColumns+` FROM tokens WHERE revoked_at IS NULL ORDER BY id`)
}

// Revoke ends the live token of a name.
func (s *Store) Revoke(ctx context.Context, name string) (*access.Token, error) {
	found, err := collect(ctx, s.db, tokenFields, `UPDATE tokens SET revoked_at = now() WHERE name = $1 AND revoked_at IS NULL RETURNING `+tokenColumns, Clean(name))
	return onlyOne(found, err, "token", name)
}
