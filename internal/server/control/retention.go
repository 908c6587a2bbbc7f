package control

import (
	"context"
	"time"
)

const retentionInterval = 10 * time.Minute

// prune is one pass of the retention loop. It deletes unused trees and old deliveries,
// and then old logs and artifacts, a few at a time so that it holds nothing up.
func (c *Controller) prune(ctx context.Context) error {
	if err := c.store.PruneObjects(ctx, unusedTreeRetention); err != nil {
		return err
	}
	if err := c.store.PruneDeliveries(ctx, deliveryRetention); err != nil {
		return err
	}
	for c.LogRetention > 0 && ctx.Err() == nil {
		deleted, err := c.store.PruneFiles(ctx, c.LogRetention)
		if err != nil || deleted == 0 {
			return err
		}
	}
	return nil
}
