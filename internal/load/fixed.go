package load

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"gpusweep/internal/job"
	"gpusweep/internal/measure"
)

// RunFixed measures prompts of the point's lengths that share no prefix, and writes the run's files.
func RunFixed(ctx context.Context, cfg Config) (*measure.Fixed, error) {
	c, err := newClient(ctx, cfg, cfg.Chat)
	if err != nil {
		return nil, err
	}
	result, err := measureFixed(ctx, c)
	if err := errors.Join(err, c.close()); err != nil {
		return nil, err
	}
	if err := measure.Check(result); err != nil {
		return nil, err
	}
	return result, WriteResult(cfg.Dir, result)
}

func measureFixed(ctx context.Context, c *client) (*measure.Fixed, error) {
	lanes := c.Point.Conc
	warmup := &batch{client: c, phase: warming, count: measure.WarmupPerLane * lanes, rate: c.Fixed.WarmupRate}
	if c.Fixed.Warmup != nil {
		warmup.count = *c.Fixed.Warmup
	}
	if err := warmup.run(ctx); err != nil {
		return nil, err
	}

	measured := &batch{
		client:   c,
		phase:    measuring,
		first:    warmup.count,
		count:    cmp.Or(c.Fixed.Requests, measure.RequestsPerLane*lanes),
		rate:     c.Fixed.Rate,
		template: warmup.templateTokens(),
	}
	watch, err := startSelfWatch()
	if err != nil {
		return nil, err
	}
	c.monitor.beginMeasuring(ctx)
	err = measured.run(ctx)
	bottleneck := watch.stop()
	if err != nil {
		return nil, err
	}

	seen := measure.Observed{Records: measured.records, Server: c.monitor.endMeasuring(ctx)}
	result := measure.NewFixed(c.Point, seen, &measured.gaps, measured.elapsed.Seconds())
	c.describe(&result.Notes, seen.Server, bottleneck)
	result.Run.Duration = measure.Number(measured.elapsed.Seconds())
	result.Run.Warmup = warmup.count / lanes
	result.Run.RequestRate = measure.Number(measured.rate)
	return result, nil
}

// A batch is one phase of a fixed-length run. Each lane takes the next request
// as soon as its last has ended, and sends it when it is due.
type batch struct {
	*client
	phase phase
	// The requests are numbered from first.
	first, count int
	// rate is in requests a second. At 0, all are due at once.
	rate float64
	// template is how many tokens the server's chat template adds to a prompt.
	template int

	began time.Time
	abort context.CancelCauseFunc

	mu      sync.Mutex
	records []measure.Record
	gaps    measure.Gaps
	failed  int
	lastEnd time.Time

	// elapsed is the time to the last end, less any that was spent only on waiting for lost requests.
	elapsed time.Duration
}

func (b *batch) run(ctx context.Context) error {
	ctx, b.abort = context.WithCancelCause(ctx)
	defer b.abort(nil)
	b.records = make([]measure.Record, 0, b.count)
	due := arrivals(b.count, b.rate, b.Fixed.Seed)
	b.began = time.Now()

	var next atomic.Int64
	var lanes sync.WaitGroup
	for lane := range min(b.Point.Conc, b.count) {
		lanes.Go(func() { b.runLane(ctx, lane, &next, due) })
	}
	done := make(chan struct{})
	go func() {
		lanes.Wait()
		close(done)
	}()

	var wasted time.Duration
	for ticks := b.ticks(); ; {
		select {
		case <-done:
			b.elapsed = b.lastEnd.Sub(b.began) - wasted
			return context.Cause(ctx)
		case <-ticks:
		}
		b.report(b.progress())
		waited, err := b.checkSilence(ctx)
		if err != nil {
			b.abort(err)
		}
		wasted += waited
	}
}

// arrivals returns when each request of a Poisson process is due.
func arrivals(count int, perSecond float64, seed uint64) []time.Duration {
	due := make([]time.Duration, count)
	if perSecond <= 0 {
		return due
	}
	rng := rand.New(rand.NewPCG(seed, 1))
	for i := 1; i < count; i++ {
		due[i] = due[i-1] + seconds(rng.ExpFloat64()/perSecond)
	}
	return due
}

func (b *batch) runLane(ctx context.Context, lane int, next *atomic.Int64, due []time.Duration) {
	var chunkTimes []float64
	for ctx.Err() == nil {
		i := int(next.Add(1)) - 1
		if i >= b.count {
			return
		}
		if wait := time.Until(b.began.Add(due[i])); wait > 0 {
			select {
			case <-time.After(wait):
			case <-ctx.Done():
				return
			}
		}
		r := measure.Record{Turn: b.first + i + 1, Lane: lane, Warmup: b.phase == warming}
		chunkTimes = chunkTimes[:0]
		b.send(ctx, b.request(&r), &r, func(at float64) { chunkTimes = append(chunkTimes, at) })
		if err := b.add(&r, chunkTimes); err != nil {
			b.abort(err)
		}
	}
}

// request draws the lengths of a request from its number, notes them in its record, and makes it.
func (b *batch) request(r *measure.Record) request {
	// A prompt starts with this many words that depend on the run, so that no two share a block of the cache.
	const saltWords = 4
	ratio := measure.RangeRatio
	if b.Fixed.RangeRatio != nil {
		ratio = *b.Fixed.RangeRatio
	}
	rng := rand.New(rand.NewPCG(uint64(r.Turn), b.Fixed.Seed))
	draw := func(stated int) int {
		shortest := min(max(int(ratio*float64(stated)), 1), stated)
		return shortest + rng.IntN(stated-shortest+1)
	}
	r.RecordedInput = draw(b.Point.ISL)
	r.RequestedOutput = draw(b.Point.OSL)

	key := rng.Uint64()
	tokens := max(r.RecordedInput-b.template, 1)
	salted := min(tokens, saltWords)
	return b.textRequest(r.RequestedOutput, func(body []byte) []byte {
		const usualBytesPerToken = 5
		body = slices.Grow(body, usualBytesPerToken*tokens)
		body = b.vocabulary.appendWords(body, key^b.salt, salted)
		return b.vocabulary.appendText(body, key, tokens-salted)
	})
}

// add records an outcome, and returns an error if the run cannot pass any more.
func (b *batch) add(r *measure.Record, chunkTimes []float64) error {
	if err := b.log.add(r); err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.records = append(b.records, *r)
	b.lastEnd = time.Now()
	if r.Error == nil {
		for i := 1; i < len(chunkTimes); i++ {
			b.gaps.Add(chunkTimes[i] - chunkTimes[i-1])
		}
		return r.CheckCounts()
	}
	b.failed++
	if r.Warmup {
		return nil
	}
	return measure.CheckFailures(b.failed, b.count, measure.MaxFailedFixed, r.Error)
}

func (b *batch) progress() job.Progress {
	b.mu.Lock()
	defer b.mu.Unlock()
	p := job.Progress{Phase: string(b.phase), InFlight: b.flights.count(), Completed: len(b.records), Errors: b.failed}
	if p.Completed > 0 {
		p.SecondsLeft = int(time.Since(b.began).Seconds()) * (b.count - p.Completed) / p.Completed
	}
	return p
}

// templateTokens is how many tokens the chat template added to this batch's
// prompts. InferenceX's client counts those as part of a prompt's length.
func (b *batch) templateTokens() int {
	// More than this is no template's doing, and is left for the result's check to report.
	const longestTemplate = 512
	if !b.chat || b.uncalibrated != nil {
		return 0
	}
	for _, r := range b.records {
		if r.Error != nil {
			continue
		}
		if added := r.InputTokens - r.RecordedInput; added > 0 && added <= min(longestTemplate, b.Point.ISL/2) {
			return added
		}
		break
	}
	return 0
}
