package control

import (
	"context"
	"errors"
	"log/slog"
)

// expire deals with nodes that have fallen silent and jobs that can never run.
func (c *Controller) expire(ctx context.Context) error {
	// Silence is judged only while we can hear.
	if err := c.bus.Ping(ctx); err != nil {
		return err
	}
	if err := c.store.Hear(ctx, 3*c.heartbeatInterval()); err != nil {
		return err
	}
	pools, err := c.store.Pools(ctx)
	for _, pool := range pools {
		silent, poolErr := c.store.Expire(ctx, pool.Name, c.Lease)
		if err = errors.Join(err, poolErr); len(silent) > 0 {
			slog.Warn("nodes fell silent; their jobs are requeued", "nodes", silent)
			c.Kick()
		}
	}
	return errors.Join(err, c.store.FailImpossible(ctx))
}
