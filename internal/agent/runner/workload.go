package runner

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"gpusweep/internal/agent/rundir"
	"gpusweep/internal/job"
	"gpusweep/internal/journal"
	"gpusweep/internal/load"
	"gpusweep/internal/measure"
	"gpusweep/internal/plan"
)

const (
	progressInterval = 10 * time.Second
	// serverExitWait is how long a failing server gets to log its cause and exit.
	// Its clients see the failure first.
	serverExitWait = 2 * time.Second
	// finalProbe allows for a server that is still aborting dropped requests.
	finalProbe = 30 * time.Second
)

// workload puts the load on the server, and takes the result.
func (r *run) workload(ctx context.Context) error {
	limited, cancel := within(ctx, r.plan.Workload.Limit(), "the workload had not ended")
	defer cancel()
	if r.member != nil {
		if err := r.member.beginLoad(limited); err != nil {
			return err
		}
	}
	r.meter = startMeter(limited, filepath.Join(r.artifactDir(), journal.GPUFile))
	defer r.meter.stop()
	err := r.load(limited)
	r.writes.Wait()
	if err == nil {
		return r.checkServices(ctx)
	}
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(serverExitWait):
		return &loggedError{err, journal.ServerLog}
	}
}

// checkServices finds an engine that died in the load's last moments, which fails too few requests to show.
func (r *run) checkServices(ctx context.Context) error {
	if r.member != nil {
		return r.member.verifyGang(ctx)
	}
	for _, s := range r.services {
		probe, cancel := context.WithTimeoutCause(ctx, finalProbe, s.failure("was no longer healthy at the end of the run"))
		err := poll(probe, func() bool { return s.healthy(probe) })
		cancel()
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *run) load(ctx context.Context) error {
	cfg, err := r.loadConfig(ctx)
	if err != nil {
		return err
	}
	switch kind := r.plan.Workload.Kind; kind {
	case plan.Replay:
		return r.replay(ctx, cfg)
	case plan.AIPerf:
		monitor := load.StartMonitor(ctx, cfg)
		defer monitor.Close()
		return r.aiperf(ctx)
	case plan.Fixed:
		result, err := load.RunFixed(ctx, cfg)
		if err != nil {
			return err
		}
		return r.metered(result)
	default:
		return fmt.Errorf("this agent cannot run a workload of kind %q; upgrade it", kind)
	}
}

// loadConfig is the plan's workload with this node's ports and paths.
func (r *run) loadConfig(ctx context.Context) (load.Config, error) {
	w := r.plan.Workload
	cfg := load.Config{
		Point:         r.plan.Point,
		URL:           w.URL,
		EngineURL:     w.EngineURL,
		Model:         w.Model,
		Telemetry:     w.Telemetry,
		Acceptance:    w.Acceptance,
		StallTimeout:  w.StallTimeout.Duration(),
		Dir:           r.artifactDir(),
		Progress:      r.progress(),
		Duration:      w.Duration.Duration(),
		Warmup:        w.Warmup,
		SessionHeader: w.SessionHeader,
		Fixed:         w.Fixed,
		Chat:          w.Chat,
	}
	if r.member != nil {
		cfg.MetricsURLs = r.member.metricsURLs()
	}
	for _, field := range []*string{&cfg.URL, &cfg.EngineURL, &cfg.Model} {
		expanded, err := r.expand(ctx, *field)
		if err != nil {
			return load.Config{}, err
		}
		*field = expanded
	}
	return cfg, nil
}

func (r *run) replay(ctx context.Context, cfg load.Config) error {
	w := r.plan.Workload
	cfg.Corpus = r.corpus
	cfg.PoolTokens = r.poolTokens()
	cfg.Dataset = measure.Dataset{SourceType: "local", Path: w.Corpus}
	if w.Corpus != w.Traces {
		cfg.Dataset = measure.Dataset{SourceType: "public_dataset", Loader: w.Loader(), Name: w.Corpus, Split: "train"}
	}
	result, err := load.Run(ctx, cfg)
	if err != nil {
		return err
	}
	return r.metered(result)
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
	return measure.PoolTokens(log, r.plan.Workload.Telemetry)
}
