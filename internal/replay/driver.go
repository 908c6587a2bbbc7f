package replay

import (
	"context"
	"fmt"
	"sync"
	"time"

	"gpusweep/internal/job"
	"gpusweep/internal/results"
)

const (
	// grace is how long after the end a response may finish and still count.
	grace = 30 * time.Second
	// maxWarmup bounds each of the two phases before the measurement.
	maxWarmup = 30 * time.Minute
)

// A driver runs a schedule against the clock.
type driver struct {
	*client
	*schedule
	tally
	epoch time.Time
}

type outcome struct {
	call   call
	record results.Record
}

func (d *driver) now() time.Duration { return time.Since(d.epoch) }

func (d *driver) run(ctx context.Context) ([]results.Series, error) {
	d.epoch = time.Now()
	if err := d.drive(ctx); err != nil {
		return nil, err
	}
	d.warm(d.now(), d.Warmup)
	if err := d.drive(ctx); err != nil {
		return nil, err
	}
	// The rest of the corpus is in before anything is measured, so reading it disturbs nothing.
	if _, err := d.Corpus.All(); err != nil {
		return nil, err
	}
	stopWatching := d.monitor.measure(ctx)
	d.measure(d.now(), d.Duration)
	err := d.drive(ctx)
	series := stopWatching()
	if err != nil {
		return series, err
	}
	return series, d.verdict()
}

// drive sends one phase's calls until it has drained.
func (d *driver) drive(ctx context.Context) error {
	var senders sync.WaitGroup
	defer senders.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	outcomes, timer := make(chan outcome), time.NewTimer(0)
	tick := time.Tick(min(time.Second, d.StallTimeout/4))
	w := watchdog{began: d.now(), lastSign: d.now()}
	for !d.drained() {
		timer.Reset(d.wake() - d.now())
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-timer.C:
			for _, c := range d.take(d.now()) {
				senders.Go(func() {
					select {
					case outcomes <- outcome{c, d.send(ctx, c)}:
					case <-ctx.Done():
					}
				})
			}
		case o := <-outcomes:
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			d.finish(o.call, o.record.End.Sub(d.epoch), isOverflow(o.record.Error))
			if err := d.add(o, d.epoch, d.stop); err != nil {
				return err
			}
		case <-tick:
			d.report()
			if over, err := w.check(d); over {
				return err
			}
		}
	}
	return nil
}

// A watchdog ends a phase that will not end by itself.
type watchdog struct {
	began, lastSign time.Duration
	signs           int64
}

func (w *watchdog) check(d *driver) (over bool, err error) {
	now := d.now()
	if signs := d.signs.Load(); signs != w.signs || d.inFlight == 0 {
		w.signs, w.lastSign = signs, now
	}
	switch {
	case now-w.lastSign > d.StallTimeout:
		return true, stalled(d.StallTimeout, d.inFlight)
	case d.phase != measuring && now-w.began > maxWarmup:
		return true, fmt.Errorf("the server did not finish the %s phase in %s", d.phase, maxWarmup)
	}
	// Stragglers are dropped only once the server has shown that it is alive.
	// Otherwise a hang near the end would pass for a complete run.
	return w.lastSign-grace > d.stop, nil
}

func stalled(limit time.Duration, inFlight int) error {
	return fmt.Errorf("the server stopped making progress: nothing arrived for %s with %d requests in flight", limit, inFlight)
}

func (d *driver) report() {
	left := d.Duration
	if d.phase == measuring {
		left = max(d.stop-d.now(), 0)
	}
	d.progress(job.Progress{Phase: string(d.phase), SecondsLeft: int(left.Seconds()), InFlight: d.inFlight, Completed: d.measured, Errors: d.failed})
}
