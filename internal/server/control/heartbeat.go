package control

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"gpusweep/internal/bus"
	"gpusweep/internal/job"
	"gpusweep/internal/node"
	"gpusweep/internal/store"
)

// isFinal reports whether repeating a request cannot mend its error, so the agent should be refused.
func isFinal(err error) bool { return store.IsConflict(err) || store.IsNotFound(err) }

// heartbeat renews a node's lease, and tells it what to run or stop.
func (c *Controller) heartbeat(ctx context.Context, name string, h bus.Heartbeat) (bus.Orders, error) {
	orders := bus.Orders{Interval: c.heartbeatInterval()}
	if err := node.CheckIdentity(name, h.Labels); err != nil {
		orders.Refusal = err.Error()
		return orders, nil
	}
	lease, err := c.renew(ctx, name, h)
	if errors.Is(err, errWait) {
		orders.Wait = err.Error()
		return orders, nil
	}
	if isFinal(err) {
		return bus.Orders{Refusal: err.Error()}, nil
	}
	if err != nil {
		return orders, err
	}

	pool := node.PoolOf(h.Labels)
	switch {
	case h.Leaving:
		err = c.store.Leave(ctx, name, pool)
		lease = store.Lease{Changed: true}
	case lease.State == job.AttemptLost && h.Holding == lease.Open:
		err = c.store.ResumeAttempt(ctx, name, lease.Open)
	}
	if err != nil {
		return orders, err
	}
	if h.QueueMissing {
		select {
		case c.queueless <- name:
		default: // its next heartbeat says the same
		}
	}
	if lease.Changed {
		c.pending.add(pool)
	}
	orders.Run, orders.Stop = reconcile(lease, h.Holding)
	if lease.Phase != "" {
		orders.Gang = &bus.GangOrders{Attempt: lease.Open, Phase: lease.Phase}
	}
	err = c.stopOrSkip(ctx, lease, &orders)
	return orders, err
}

// reconcile compares the attempt that a node should hold with the one that it does.
func reconcile(lease store.Lease, holding job.AttemptID) (run, stop job.AttemptID) {
	switch {
	case lease.Open != holding:
		return lease.Open, holding
	case lease.Unwanted, lease.GangIsOver():
		return "", holding
	}
	return "", ""
}

// makeQueues gives nodes their work queues. It is apart from the heartbeats,
// which JetStream must not be able to hold up.
func (c *Controller) makeQueues(ctx context.Context) {
	var streak failureStreak
	for {
		select {
		case <-ctx.Done():
			return
		case name := <-c.queueless:
			err := c.bus.EnsureQueue(ctx, name)
			if err == nil {
				streak = failureStreak{}
			} else if ctx.Err() == nil && streak.add(err, time.Now()) {
				slog.Warn("cannot create a node's work queue, so its jobs start only at heartbeats; "+
					"is JetStream enabled?", "node", name, "cause", err)
			}
		}
	}
}
