package runner

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"gpusweep/internal/journal"
	"gpusweep/internal/measure"
	"gpusweep/internal/plan"
	"gpusweep/internal/process"
)

// aiperf runs InferenceX's client, and aggregates what it leaves.
func (r *run) aiperf(ctx context.Context) error {
	w := r.plan.Workload
	cmd, err := r.command(ctx, *w.Client)
	if err != nil {
		return err
	}
	dir, err := r.expand(ctx, plan.AIPerfArtifacts)
	if err != nil {
		return err
	}
	exit := process.Run(ctx, cmd)
	dir = artifactsIn(dir)
	missing := errors.Join(
		r.keep(filepath.Join(dir, measure.AIPerfRequests)),
		r.keep(filepath.Join(dir, measure.AIPerfSummary)),
	)
	if missing != nil || ctx.Err() != nil {
		return fmt.Errorf("AIPerf did not finish; see %s: %w", journal.RunnerLog,
			errors.Join(exit, missing, context.Cause(ctx)))
	}

	result, err := measure.ReadAIPerf(r.plan.Point, os.DirFS(dir), time.Local, w.Telemetry)
	if err != nil {
		return err
	}
	result.ExpectAcceptance(w.Acceptance)
	result.SetPoolTokens(r.poolTokens())
	// AIPerf can fail on its way out, after an hour's measurement is safely written.
	if exit != nil {
		result.Warn("AIPerf ended with %v", exit)
	}
	return r.metered(result)
}

// artifactsIn returns the directory that holds AIPerf's files, which may be one level below the one that it was given.
func artifactsIn(dir string) string {
	deeper, _ := fs.Glob(os.DirFS(dir), "*/"+measure.AIPerfRequests) // the pattern is well formed
	if len(deeper) == 1 {
		return filepath.Join(dir, filepath.Dir(deeper[0]))
	}
	return dir
}
