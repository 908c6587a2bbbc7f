package agent

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"gpusweep/internal/agent/rundir"
	"gpusweep/internal/bus"
	"gpusweep/internal/job"
)

// heartbeat reports to the orchestrator and follows its orders. It ends early
// only if the orchestrator refuses this agent.
func (a *agent) heartbeat(ctx context.Context) error {
	for first := true; ; first = false {
		var orders bus.Orders
		if !persist(ctx, "heartbeat", func() (err error) {
			orders, err = bus.Heartbeats.Call(ctx, a.conn, a.report())
			return err
		}) {
			return nil
		}
		if orders.Refusal != "" {
			return errors.New(orders.Refusal)
		}
		if first {
			slog.Info("registered", "node", a.Name, "labels", a.Labels)
		}
		if orders.Stop != "" && orders.Stop == a.held() {
			// If this fails, the next heartbeat brings the order again.
			_, _ = attemptDir(a.WorkDir, orders.Stop).Mark(rundir.CancelFile)
		}
		if orders.Run != "" {
			a.offer(orders.Run)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-a.beatNow:
		case <-time.After(max(orders.Interval, 10*time.Millisecond)):
		}
	}
}

func (a *agent) report() bus.Heartbeat {
	facts := *a.facts.Load()
	if facts.Pilot = a.Pilot.facts(); draining(a.WorkDir) {
		facts.Unready = drainingNote
	}
	return bus.Heartbeat{Instance: a.instance, Labels: a.Labels, Facts: facts, Holding: a.held(), Deaf: a.deaf.Load(), Unshipped: a.metrics.unshipped.Load()}
}

// listen follows the node's work queue, which is quicker than the heartbeat.
func (a *agent) listen(ctx context.Context) {
	for {
		err := a.conn.Consume(ctx, func() { a.deaf.Store(false) }, func(id job.AttemptID) {
			if id == a.held() {
				a.beatSoon()
			} else {
				a.offer(id)
			}
		})
		slog.Debug("waiting for the work queue", "cause", err)
		if a.deaf.Store(true); !pause(ctx, retryInterval) {
			return
		}
	}
}

// offer replaces any earlier offer, since a node has one open attempt at most.
func (a *agent) offer(id job.AttemptID) {
	for {
		select {
		case a.offers <- id:
			return
		case <-a.offers:
		}
	}
}

func (a *agent) beatSoon() {
	select {
	case a.beatNow <- struct{}{}:
	default:
	}
}
