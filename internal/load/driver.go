package load

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/google/uuid"

	"gpusweep/internal/job"
	"gpusweep/internal/measure"
)

const (
	// defaultGrace is how long after the end a response may finish and still count.
	defaultGrace = 30 * time.Second
	// maxWarmup bounds each of the two phases before the measurement.
	maxWarmup = 30 * time.Minute
)

// errCutOff ends a request that was still being served when the grace ran out.
var errCutOff = &measure.RequestError{Type: "CutOff", Message: "the run's time was up"}

// A driver runs a schedule against the clock.
type driver struct {
	*client
	schedule *schedule
	tally    tally
	epoch    time.Time

	server     measure.Readings
	bottleneck string
}

// An outcome is a call that has ended.
type outcome struct {
	call   call
	record measure.Record
}

func (d *driver) now() time.Duration { return time.Since(d.epoch) }

func (d *driver) run(ctx context.Context) error {
	d.epoch = time.Now()
	if err := d.drive(ctx); err != nil {
		return err
	}
	d.schedule.warm(d.now(), d.Warmup)
	if err := d.drive(ctx); err != nil {
		return err
	}
	// The rest of the corpus is in before anything is measured, so reading it disturbs nothing.
	if _, err := d.Corpus.All(); err != nil {
		return err
	}

	watch, err := startSelfWatch()
	if err != nil {
		return err
	}
	d.monitor.beginMeasuring(ctx)
	d.flights.takeLongestWait() // those of the warm-up do not count
	d.schedule.measure(d.now(), d.Duration)
	err = d.drive(ctx)
	d.bottleneck = watch.stop()
	d.server = d.monitor.endMeasuring(ctx)
	if err != nil {
		return err
	}
	return d.tally.checkOverflows()
}

// drive sends one phase's calls until it has drained.
func (d *driver) drive(ctx context.Context) error {
	var senders sync.WaitGroup
	defer senders.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	began := d.now()
	outcomes := make(chan outcome)
	timer := time.NewTimer(0)
	ticks := d.ticks()
	for !d.schedule.drained() {
		timer.Reset(d.schedule.wake() - d.now())
		var err error
		select {
		case <-ctx.Done():
		case <-timer.C:
			for _, c := range d.schedule.take(d.now()) {
				senders.Go(func() { d.sendCall(ctx, c, outcomes) })
			}
		case o := <-outcomes:
			if ctx.Err() == nil { // otherwise the request failed only because the run was stopped
				err = d.finish(o)
			}
		case <-ticks:
			d.report(d.progress())
			err = d.watch(ctx, began)
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (d *driver) sendCall(ctx context.Context, c call, outcomes chan<- outcome) {
	s := c.stream
	turn := &s.Turns[c.turn]
	r := measure.Record{
		Stream:          s.Name,
		Turn:            c.turn,
		Lane:            s.play.lane,
		Warmup:          c.phase != measuring,
		RecordedInput:   turn.In,
		RequestedOutput: c.maxTokens(),
		HitBlocks:       turn.HitBlocks,
		Blocks:          turn.Blocks,
	}
	session := uuid.NewSHA1(uuid.Nil, []byte(s.play.marker+s.Name)).String()
	req := d.callRequest(c)
	req.header = http.Header{"X-Request-Id": {uuid.NewString()}, "X-Correlation-Id": {session}}
	if d.SessionHeader != "" {
		req.header.Set(d.SessionHeader, session)
	}
	d.send(ctx, req, &r, func(float64) {})
	select {
	case outcomes <- outcome{c, r}:
	case <-ctx.Done():
	}
}

// finish takes in an outcome, and returns an error if the run cannot go on.
func (d *driver) finish(o outcome) error {
	r := &o.record
	ended := r.End.Sub(d.epoch)
	d.schedule.finish(o.call, ended, isOverflow(r.Error))
	if r.Error == errCutOff || (r.Error == nil && d.pastGrace(ended) > 0) {
		d.tally.cutOff++
		return nil
	}
	if isOverflow(r.Error) {
		return d.tally.addOverflow(r)
	}
	if err := d.log.add(r); err != nil {
		return err
	}
	if r.Warmup && r.Error != nil && !r.IsUnanswered() && o.call.stream.isRoot() {
		return fmt.Errorf("a warm-up request failed: %w", r.Error)
	}
	return d.tally.add(r, r.Start.Sub(d.epoch)-o.call.due)
}

// pastGrace is how long after the end of the grace a moment is. It is not positive before that.
func (d *driver) pastGrace(moment time.Duration) time.Duration {
	if d.schedule.phase != measuring {
		return 0
	}
	return moment - d.schedule.stop - d.Grace
}

// watch ends a phase that will not end by itself.
func (d *driver) watch(ctx context.Context, began time.Duration) error {
	if phase := d.schedule.phase; phase != measuring && d.now()-began > maxWarmup {
		return fmt.Errorf("the server did not finish the %s phase in %s", phase, maxWarmup)
	}
	// Stragglers are dropped only once the server has shown that it is alive.
	// Otherwise a hang near the end would pass for a complete run.
	if overtime := d.pastGrace(d.now()); overtime > 0 {
		if d.flights.silence() < overtime || d.answersProbe(ctx) {
			d.dropStragglers()
			return nil
		}
	}
	_, err := d.checkSilence(ctx)
	return err
}

// dropStragglers ends the requests that have outlasted the grace. One that has
// been silent for far longer than any other had to wait was never going to be answered.
func (d *driver) dropStragglers() {
	d.giveUpOn(max(d.Grace, 2*d.flights.takeLongestWait()))
	d.flights.cancelSilent(0, errCutOff)
}

func (d *driver) progress() job.Progress {
	left := d.Duration
	if d.schedule.phase == measuring {
		left = max(d.schedule.stop-d.now(), 0)
	}
	return job.Progress{
		Phase:       string(d.schedule.phase),
		SecondsLeft: int(left.Seconds()),
		InFlight:    d.schedule.inFlight,
		Completed:   d.tally.measured,
		Errors:      d.tally.failed,
	}
}
