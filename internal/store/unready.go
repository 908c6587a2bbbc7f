package store

import (
	"context"
	"fmt"
)

// MarkUnready gives a node a reason for taking no jobs, until its next accepted heartbeat. It does
// nothing unless the instance is that of the node's own agent.
func (s *Store) MarkUnready(ctx context.Context, name, instance, reason string) error {
	_, err := s.db.Exec(ctx, `
		UPDATE nodes SET facts = jsonb_set(facts::jsonb, '{unready}', to_jsonb($3::text))::json
		WHERE name = $1 AND instance = $2 AND facts->>'unready' IS DISTINCT FROM $3`,
		name, Clean(instance), Clean(reason))
	if err != nil {
		return fmt.Errorf("marking %s as not ready: %w", name, err)
	}
	return nil
}
