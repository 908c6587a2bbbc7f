package control

import (
	"context"
	"time"
)

const retentionInterval = 10 * time.Minute

// prune deletes old logs and artifacts, a few at a time so that it holds nothing up.
func (c *Controller) prune(ctx context.Context) error {
	for c.LogRetention > 0 && ctx.Err() == nil {
		if n, err := c.store.PruneFiles(ctx, c.LogRetention); n == 0 {
			return err
		}
	}
	return nil
}
