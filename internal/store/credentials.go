package store

import (
	"context"
	"fmt"

	"gpusweep/internal/credential"
)

// readSecrets returns what masks the credentials in stored sweeps and schedules.
// A submission that has one is refused, so the list never grows.
func readSecrets(ctx context.Context, q querier) (credential.Secrets, error) {
	found, err := queryRows[credential.Credential](ctx, q, `SELECT name, value FROM submitted_credentials`)
	if err != nil {
		return credential.Secrets{}, fmt.Errorf("reading the credentials to mask: %w", err)
	}
	return credential.Masking(found), nil
}
