package control

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"gpusweep/internal/store"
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
	return errors.Join(err, c.recheckQueue(ctx))
}

// recheckInterval covers a job that came back to the queue after the fleet had changed.
const recheckInterval = 10 * time.Minute

// checked is the fleet that the queue was last checked against.
type checked struct {
	sizes string
	at    time.Time
}

// recheckQueue reads the whole queue, so it waits for the fleet to change.
func (c *Controller) recheckQueue(ctx context.Context) error {
	fleet, err := c.store.Nodes(ctx)
	var sizes strings.Builder
	for _, n := range fleet {
		fmt.Fprintln(&sizes, n.Name, n.Labels, n.Facts.GPUs, n.Facts.GPUError == "", n.Facts.DRAM, n.Facts.Shm)
	}
	if err != nil || sizes.String() == c.checked.sizes && time.Since(c.checked.at) < recheckInterval {
		return err
	}
	if err = c.store.FailImpossible(ctx, store.JobFilter{}, fleet); err == nil {
		c.checked = checked{sizes.String(), time.Now()}
	}
	return err
}
