package control

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"
)

// kicked is which pools the next pass should look at.
type kicked struct {
	sync.Mutex
	pools []string
	// allBy is when it must look at every pool, for what other orchestrators and time have changed.
	allBy time.Time
}

// Kick asks for a dispatch pass now, after something that may have made one useful.
func (c *Controller) Kick() { c.kickPool("") }

// kickPool is Kick for one pool, or for all of them with "".
func (c *Controller) kickPool(pool string) {
	c.kicked.Lock()
	defer c.kicked.Unlock()
	if pool == "" {
		c.kicked.allBy = time.Time{}
	} else if !slices.Contains(c.kicked.pools, pool) {
		c.kicked.pools = append(c.kicked.pools, pool)
	}
	select {
	case c.kick <- struct{}{}:
	default:
	}
}

func (c *Controller) takeKicked(ctx context.Context) ([]string, error) {
	c.kicked.Lock()
	names, all := c.kicked.pools, time.Now().After(c.kicked.allBy)
	if c.kicked.pools = nil; all {
		c.kicked.allBy = time.Now().Add(c.heartbeatInterval() / 2)
	}
	c.kicked.Unlock()
	if !all {
		return names, nil
	}
	pools, err := c.store.Pools(ctx)
	names = make([]string, len(pools))
	for i, p := range pools {
		names[i] = p.Name
	}
	return names, err
}

// dispatch reviews pools and fills their idle nodes.
func (c *Controller) dispatch(ctx context.Context) error {
	pools, err := c.takeKicked(ctx)
	if err != nil {
		return err
	}
	// First, so that no job starts after the failure that should cancel it.
	stop, err := c.store.ApplyHalts(ctx)
	if c.notify(stop); err != nil {
		return err
	}
	for _, pool := range pools {
		done, poolErr := c.store.Dispatch(ctx, pool, c.Policy)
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
