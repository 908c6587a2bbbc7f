package runner

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"gpusweep/internal/agent/rundir"
	"gpusweep/internal/job"
	"gpusweep/internal/journal"
	"gpusweep/internal/plan"
	"gpusweep/internal/replay"
	"gpusweep/internal/results"
)

const (
	progressInterval = 10 * time.Second
	// lastWords is how long a failing server gets to log its cause and exit.
	// Its clients see the failure first.
	lastWords = 2 * time.Second
	// finalProbe allows for a server that is still aborting dropped requests.
	finalProbe = 30 * time.Second
)

func (r *run) workload(ctx context.Context) error {
	limited, cancel := within(ctx, r.plan.Workload.Limit(), "the workload had not ended")
	defer cancel()
	r.meter = startMeter(limited, r.dir.Path(rundir.OutputDir, journal.GPUFile))
	defer r.meter.stop()
	if r.plan.Workload.Kind == plan.Script {
		return r.script(limited)
	}
	err := r.load(limited)
	r.writes.Wait()
	if err != nil {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(lastWords):
			return &loggedError{err, journal.ServerLog}
		}
	}
	// An engine that died in the last moments fails too few requests to show.
	for _, s := range r.services {
		probe, cancel := context.WithTimeoutCause(ctx, finalProbe, s.failure("was no longer healthy at the end of the run"))
		err := poll(probe, func() bool { return s.healthy(probe) })
		if cancel(); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) load(ctx context.Context) error {
	w := r.plan.Workload
	cfg := replay.Config{
		Point: r.plan.Point, SessionHeader: w.SessionHeader, Acceptance: w.Acceptance, Dir: r.dir.Path(rundir.OutputDir),
		Duration: w.Duration.Duration(), Warmup: w.Warmup, StallTimeout: w.StallTimeout.Duration(), Progress: r.progress(),
	}
	var errs [3]error
	cfg.URL, errs[0] = r.expand(ctx, w.URL)
	cfg.EngineURL, errs[1] = r.expand(ctx, w.EngineURL)
	cfg.Model, errs[2] = r.expand(ctx, w.Model)
	if err := errors.Join(errs[:]...); err != nil {
		return err
	}
	switch w.Kind {
	case plan.Replay:
		return r.replay(ctx, cfg)
	case plan.AIPerf:
		defer replay.StartMonitor(ctx, cfg.EngineURL, cfg.Dir).Close()
		return r.aiperf(ctx)
	case plan.Fixed:
		result, err := replay.RunFixed(ctx, cfg, w.Chat)
		if err != nil {
			return err
		}
		return r.metered(result, result.Warnings)
	default:
		return fmt.Errorf("this agent cannot run a workload of kind %q; upgrade it", w.Kind)
	}
}

// A result is of a replay or of a run at fixed lengths.
type result interface {
	Summary() job.Summary
	SetPower([][]results.PowerSample) error
}

// metered adds the energy figures to a result, and takes it as the measurement.
func (r *run) metered(res result, warnings []string) error {
	if err := res.SetPower(r.meter.power(r.plan.Point.GPUs())); err != nil {
		r.logf("the result has no energy figures: %v", errors.Join(err, r.meter.err))
	}
	return errors.Join(replay.WriteResult(r.dir.Path(rundir.OutputDir), res), r.measured(res, warnings))
}

func (r *run) measured(res result, warnings []string) (err error) {
	r.measurement.Summary, r.measurement.Warnings = res.Summary(), warnings
	r.measurement.Metrics, err = json.Marshal(res)
	return err
}

func (r *run) replay(ctx context.Context, cfg replay.Config) error {
	w := r.plan.Workload
	cfg.Dataset = results.Dataset{SourceType: "local", Path: w.Corpus}
	if w.Corpus != w.Traces {
		cfg.Dataset = results.Dataset{SourceType: "public_dataset", Loader: w.Loader(), Name: w.Corpus, Split: "train"}
	}
	cfg.PoolTokens, cfg.Corpus = r.poolTokens(), r.corpus
	aggregate, err := replay.Run(ctx, cfg)
	if err != nil {
		return err
	}
	return r.metered(aggregate, aggregate.Warnings)
}

// progress journals a sample now and then, off the replay's own goroutine,
// where waiting for the disk would delay requests.
func (r *run) progress() func(job.Progress) {
	var last time.Time
	return func(p job.Progress) {
		if time.Since(last) >= progressInterval {
			last = time.Now()
			r.writes.Go(func() { _ = r.record(journal.Event{Progress: &p}) }) // the next sample supersedes it
		}
	}
}

// poolTokens is the KV cache's capacity as the server logged it, or 0.
func (r *run) poolTokens() int64 {
	log, err := os.Open(r.dir.Path(rundir.OutputDir, journal.ServerLog))
	if err != nil {
		return 0
	}
	defer log.Close()
	return results.PoolTokens(log)
}
