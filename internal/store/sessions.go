package store

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"gpusweep/internal/access"
)

// OpenSession returns the secret of a new session, which stands for a token for some time. It deletes expired sessions.
func (s *Store) OpenSession(ctx context.Context, token *access.Token, lifetime time.Duration) (string, error) {
	secret := rand.Text()
	err := exec(ctx, s.db, `
		WITH expired AS (DELETE FROM sessions WHERE expires_at < now())
		INSERT INTO sessions (hash, token_id, expires_at) VALUES ($1, $2, now() + $3::interval)`,
		access.Hash(secret), token.ID, lifetime)
	if err != nil {
		return "", fmt.Errorf("opening a session: %w", err)
	}
	return secret, nil
}

// SessionToken returns the token that a session stands for, if both are live.
func (s *Store) SessionToken(ctx context.Context, secret string) (*access.Token, error) {
	found, err := liveTokens(ctx, s.db,
		`id = (SELECT token_id FROM sessions WHERE hash = $1 AND expires_at > now())`, access.Hash(secret))
	return onlyOne(found, err, "such", "session")
}

// CloseSession ends a session, if there is one with this secret.
func (s *Store) CloseSession(ctx context.Context, secret string) error {
	if err := exec(ctx, s.db, `DELETE FROM sessions WHERE hash = $1`, access.Hash(secret)); err != nil {
		return fmt.Errorf("ending the session: %w", err)
	}
	return nil
}
