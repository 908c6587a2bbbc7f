package runner

import (
	"context"
	"fmt"
	"time"
)

const pollInterval = 100 * time.Millisecond

// poll waits for a condition, or returns why ctx ended.
func poll(ctx context.Context, condition func() bool) error {
	tick := time.Tick(pollInterval)
	for !condition() {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-tick:
		}
	}
	return nil
}

// within returns a context that ends after limit, with a cause such as "gave up after 5m0s".
func within(ctx context.Context, limit time.Duration, what string) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, limit, fmt.Errorf("%s after %s", what, limit))
}

// awaitClosed waits until a channel is closed, or returns why ctx ended.
func awaitClosed(ctx context.Context, c <-chan struct{}) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-c:
		return nil
	}
}
