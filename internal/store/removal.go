package store

import (
	"context"
	"fmt"
	"time"

	"gpusweep/internal/health"
	"gpusweep/internal/job"
	"gpusweep/internal/node"
)

// RemoveNode takes a node out of the fleet if a function allows it, and stores the event that the function returns.
// It closes the node's open attempt, since nothing more will be heard of it.
func (s *Store) RemoveNode(ctx context.Context, name string, allow func(*node.Node, time.Time) (health.Event, error)) error {
	return s.inTransaction(ctx, func(tx *txn) error {
		n, now, err := lockNode(ctx, tx, name)
		if err != nil {
			return err
		}
		event, err := allow(n, now)
		if err != nil {
			return err
		}
		// Heartbeats do not take the pool's lock, so one may have arrived since the node was read.
		removed, err := queryColumn[string](ctx, tx,
			`UPDATE nodes SET removed = true WHERE name = $1 AND NOT online RETURNING name`, n.Name)
		if err != nil {
			return fmt.Errorf("removing %s: %w", n.Name, err)
		}
		if len(removed) == 0 {
			return Conflict(n.Name + " has just come back online")
		}
		insertEvent(tx, event)
		if n.Running == nil {
			return nil
		}
		a, err := lockAttempt(ctx, tx, n.Name, n.Running.Attempt)
		if err != nil || !a.Open {
			return err
		}
		a.move(tx, job.LoseAttempt)
		a.close(tx)
		return a.settle(ctx, tx)
	})
}
