package replay

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"gpusweep/internal/job"
	"gpusweep/internal/results"
)

const (
	// Each lane of a fixed-length run sends this many requests, on average.
	fixedWarmup, fixedMeasured = 2, 10
	// Lengths are uniform between this share of the stated one and all of it.
	shortestShare       = 0.8
	maxFixedFailedShare = 0.05
)

// RunFixed measures a closed loop of prompts that share no prefix, and writes
// the result file. With chat, prompts go through the server's chat template.
func RunFixed(ctx context.Context, cfg Config, chat bool) (_ *results.Fixed, err error) {
	c, err := newClient(ctx, cfg)
	if err != nil {
		return nil, err
	}
	defer func() { _, closeErr := c.close(); err = errors.Join(err, closeErr) }()
	loop, warmup, measured := &fixedLoop{client: c, chat: chat}, fixedWarmup*cfg.Point.Conc, fixedMeasured*cfg.Point.Conc
	if err := loop.run(ctx, warming, 0, warmup); err != nil {
		return nil, err
	}
	began := time.Now()
	if err := loop.run(ctx, measuring, warmup, measured); err != nil {
		return nil, err
	}
	if failed := measured - len(loop.records); float64(failed) > maxFixedFailedShare*float64(measured) {
		return nil, fmt.Errorf("%d of %d requests failed, over the limit of 5%%; the last was %w", failed, measured, loop.lastFailure)
	}
	result := results.NewFixed(cfg.Point, loop.records, loop.gaps, time.Since(began).Seconds())
	result.Warnings = new(tally).warnings(c.calibrated, nil)
	return result, WriteResult(cfg.Dir, result)
}

type fixedLoop struct {
	*client
	chat bool

	mu          sync.Mutex
	records     []results.Record // of the phase's successes
	gaps        []float64
	failed      int
	lastFailure *results.RequestError
}

// run sends the requests numbered from first, a lane's next as soon as its last has ended.
func (l *fixedLoop) run(ctx context.Context, p phase, first, count int) error {
	l.records, l.gaps, l.failed = nil, nil, 0
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	var next atomic.Int64
	var lanes sync.WaitGroup
	for range l.Point.Conc {
		lanes.Go(func() {
			for n := int(next.Add(1)); n <= count && ctx.Err() == nil; n = int(next.Add(1)) {
				l.request(ctx, p, first+n)
			}
		})
	}
	done, began := make(chan struct{}), time.Now()
	go func() { lanes.Wait(); close(done) }()
	for signs, lastSign, tick := int64(0), time.Now(), time.Tick(min(time.Second, l.StallTimeout/4)); ; {
		select {
		case <-done:
			return context.Cause(ctx)
		case <-tick:
		}
		l.mu.Lock()
		progress := job.Progress{Phase: string(p), Completed: len(l.records) + l.failed, Errors: l.failed}
		l.mu.Unlock()
		if progress.InFlight = min(l.Point.Conc, count-progress.Completed); progress.Completed > 0 {
			progress.SecondsLeft = int(time.Since(began).Seconds()) * (count - progress.Completed) / progress.Completed
		}
		l.progress(progress)
		if now := l.signs.Load(); now != signs {
			signs, lastSign = now, time.Now()
		} else if time.Since(lastSign) > l.StallTimeout {
			abort(stalled(l.StallTimeout, progress.InFlight))
		}
	}
}

func (l *fixedLoop) request(ctx context.Context, p phase, n int) {
	rng := rand.New(rand.NewPCG(uint64(n), 0))
	length := func(stated int) int {
		shortest := max(int(shortestShare*float64(stated)), 1)
		return shortest + rng.IntN(stated-shortest+1)
	}
	r := results.Record{Turn: n, Warmup: p == warming, RecordedInput: length(l.Point.ISL), RequestedOutput: length(l.Point.OSL)}
	path, before, after := "/v1/completions", `"prompt":"`, `"}`
	if l.chat {
		path, before, after = chatPath, `"messages":[{"role":"user","content":"`, `"}]}`
	}
	model, _ := json.Marshal(l.Model) // a string always marshals
	body := fmt.Appendf(nil, `{"model":%s,"stream":true,"stream_options":{"include_usage":true},"ignore_eos":true,"temperature":0,"max_tokens":%d,%s`, model, r.RequestedOutput, before)
	body = append(l.vocabulary.appendText(body, rng.Uint64(), r.RecordedInput), after...)

	var arrivals []float64
	l.exchange(ctx, path, bytes.NewReader(body), int64(len(body)), nil, &r, func(at float64) { arrivals = append(arrivals, at) })
	l.mu.Lock()
	defer l.mu.Unlock()
	_ = l.log.add(&r) // closing the log reports any error
	if r.Error != nil {
		l.failed, l.lastFailure = l.failed+1, r.Error
		return
	}
	l.records = append(l.records, r)
	for i := 1; i < len(arrivals); i++ {
		l.gaps = append(l.gaps, arrivals[i]-arrivals[i-1])
	}
}
