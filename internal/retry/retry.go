// Package retry spaces out repeated work. Its delays are jittered, so that a
// fleet that lost its orchestrator at one moment does not come back at one moment.
package retry

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"time"
)

// A Backoff gives delays that double from First up to Max, each jittered.
type Backoff struct {
	First, Max time.Duration

	last time.Duration
}

// Next returns how long to wait after one more failure.
func (b *Backoff) Next() time.Duration {
	b.last = min(max(2*b.last, b.First), b.Max)
	return Jitter(b.last)
}

// Reset starts again from First, as after a success.
func (b *Backoff) Reset() { b.last = 0 }

// Jitter returns a random duration within a quarter of d, either way.
func Jitter(d time.Duration) time.Duration {
	return time.Duration(float64(d) * (0.75 + rand.Float64()/2))
}

// Sleep waits for d, and reports false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// Until repeats an action until it succeeds, and reports false if ctx ended first.
// It logs each error that differs from the one before, as "<what> failed; retrying".
func Until(ctx context.Context, backoff Backoff, what string, action func() error) bool {
	logged := ""
	for {
		err := action()
		if err == nil {
			return true
		}
		if ctx.Err() != nil {
			return false
		}
		if err.Error() != logged {
			logged = err.Error()
			slog.Warn(what+" failed; retrying", "cause", err)
		}
		if !Sleep(ctx, backoff.Next()) {
			return false
		}
	}
}
