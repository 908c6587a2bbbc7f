package runner

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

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
	cfg, err := r.replayConfig(ctx)
	if err != nil {
		return err
	}
	limited, cancel := within(ctx, r.plan.Workload.Limit(), "the replay had not ended")
	defer cancel()
	aggregate, err := replay.Run(limited, cfg)
	r.writes.Wait()
	if err != nil {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(lastWords):
			return &loggedError{err, ServerLog}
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
	metrics, err := json.Marshal(aggregate)
	r.measurement = &job.Measurement{Summary: aggregate.Summary(), Warnings: aggregate.Warnings, Metrics: metrics}
	return err
}

func (r *run) replayConfig(ctx context.Context) (replay.Config, error) {
	w := r.plan.Workload
	if w.Kind != plan.Replay {
		return replay.Config{}, fmt.Errorf("this agent cannot run a workload of kind %q", w.Kind)
	}
	cfg := replay.Config{
		Point: r.plan.Point, SessionHeader: w.SessionHeader, MaxContext: w.MaxContext, Dir: r.dir.Path(OutputDir),
		Duration: w.Duration.Duration(), Warmup: w.Warmup, StallTimeout: w.StallTimeout.Duration(), Progress: r.progress(),
		Dataset: results.Dataset{SourceType: "local", Path: w.Corpus},
	}
	if w.Corpus != w.Traces {
		loader := strings.NewReplacer("semianalysisai/", "semianalysis_", "-", "_").Replace(w.Corpus)
		cfg.Dataset = results.Dataset{SourceType: "public_dataset", Loader: loader, Name: w.Corpus, Split: "train"}
	}
	if log, err := os.Open(r.dir.Path(OutputDir, ServerLog)); err == nil {
		cfg.PoolTokens = results.PoolTokens(log)
		log.Close()
	}
	var errs [3]error
	cfg.URL, errs[0] = r.expand(ctx, w.URL)
	cfg.EngineURL, errs[1] = r.expand(ctx, w.EngineURL)
	cfg.Corpus, errs[2] = r.corpus()
	return cfg, errors.Join(errs[:]...)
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
