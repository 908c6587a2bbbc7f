package control

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"
)

const (
	// passTimeout ends a pass that the database has left hanging.
	passTimeout = 30 * time.Second
	// reminderInterval is how often a loop logs an error that does not change.
	reminderInterval = time.Minute
)

// A loop is one background duty. It runs a pass at an interval, and whenever it is woken.
type loop struct {
	name     string
	interval time.Duration
	wake     <-chan struct{}
	pass     func(context.Context) error
	failures atomic.Uint64
}

func (l *loop) run(ctx context.Context) {
	tick := time.Tick(l.interval)
	var streak failureStreak
	for {
		err := l.runPass(ctx)
		if ctx.Err() != nil {
			return
		}
		switch {
		case err != nil:
			l.failures.Add(1)
			if streak.add(err, time.Now()) {
				slog.Warn(l.name+" failed; retrying", "cause", err, "failures", streak.length)
			}
		case streak.length > 0:
			slog.Info(l.name+" works again", "failures", streak.length)
			streak = failureStreak{}
		}
		select {
		case <-ctx.Done():
			return
		case <-tick:
		case <-l.wake:
		}
	}
}

func (l *loop) runPass(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	return l.pass(ctx)
}

// A failureStreak is the passes that have failed in a row.
type failureStreak struct {
	length   int
	logged   string
	loggedAt time.Time
}

// add counts a failure, and reports whether to log it: its cause is new, or a reminder is due.
func (s *failureStreak) add(err error, now time.Time) bool {
	s.length++
	if err.Error() == s.logged && now.Sub(s.loggedAt) < reminderInterval {
		return false
	}
	s.logged = err.Error()
	s.loggedAt = now
	return true
}

// FailedPasses returns, by the name of each loop, how many of its passes have failed in this process.
func (c *Controller) FailedPasses() map[string]uint64 {
	counts := map[string]uint64{}
	for _, l := range c.loops {
		counts[l.name] = l.failures.Load()
	}
	return counts
}
