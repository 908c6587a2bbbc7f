package control

import (
	"context"
	"errors"
	"log/slog"
)

// Kick asks for a dispatch pass now, after something that may have made one useful.
func (c *Controller) Kick() {
	select {
	case c.kick <- struct{}{}:
	default:
	}
}

// dispatch reviews every pool and fills its idle nodes.
func (c *Controller) dispatch(ctx context.Context) error {
	// First, so that no job starts after the failure that should cancel it.
	stop, err := c.store.ApplyHalts(ctx)
	if c.notify(stop); err != nil {
		return err
	}
	pools, err := c.store.Pools(ctx)
	for _, pool := range pools {
		done, poolErr := c.store.Dispatch(ctx, pool.Name, c.Policy)
		if poolErr != nil {
			err = errors.Join(err, poolErr)
			continue
		}
		c.notify(done.Assigned)
		for _, e := range done.Events {
			slog.Info(e.Evidence, "pool", e.Pool)
		}
	}
	return err
}
