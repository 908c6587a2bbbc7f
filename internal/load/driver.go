package load

import (
	"context"
	"sync"
	"time"

	"gpusweep/internal/job"
)

// A pacer decides what one phase of a run sends, and when. Only the driver's goroutine calls it.
type pacer interface {
	// take returns the requests that are due, which are then in flight.
	take() ([]errand, error)
	// wait is how long it is until another is due, unless one ends first.
	wait() time.Duration
	drained() bool
	// watch is called about once a second, and ends a phase that will not end by itself.
	watch(ctx context.Context) error
	progress() job.Progress
}

// An errand sends one request, on a goroutine of its own. The driver then calls
// finish, which tells the pacer of the outcome and returns an error if the run cannot go on.
type errand func(ctx context.Context) (finish func() error)

// drive runs a phase against the clock until it has drained.
func (c *client) drive(ctx context.Context, p pacer) error {
	var senders sync.WaitGroup
	defer senders.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	outcomes := make(chan func() error)
	timer := time.NewTimer(0)
	ticks := time.Tick(min(time.Second, c.StallTimeout/4))
	for {
		errands, err := p.take()
		if err != nil || p.drained() {
			return err
		}
		for _, send := range errands {
			senders.Go(func() {
				select {
				case outcomes <- send(ctx):
				case <-ctx.Done():
				}
			})
		}

		timer.Reset(p.wait())
		select {
		case <-ctx.Done():
		case <-timer.C:
		case finish := <-outcomes:
			if ctx.Err() == nil { // otherwise the request failed only because the run was stopped
				err = finish()
			}
		case <-ticks:
			c.report(p.progress())
			err = p.watch(ctx)
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err != nil {
			return err
		}
	}
}
