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
	"gpusweep/internal/plan"
	"gpusweep/internal/process"
	"gpusweep/internal/results"
)

// aiperf runs InferenceX's client, and aggregates what it leaves.
func (r *run) aiperf(ctx context.Context) error {
	cmd, err := r.command(ctx, *r.plan.Workload.Client)
	if err != nil {
		return err
	}
	dir, err := r.expand(ctx, plan.AIPerfArtifacts)
	if err != nil {
		return err
	}
	exit := process.Run(ctx, cmd)
	if deeper, _ := fs.Glob(os.DirFS(dir), "*/"+results.AIPerfRequests); len(deeper) == 1 {
		dir = filepath.Join(dir, filepath.Dir(deeper[0]))
	}
	err = errors.Join(r.keep(filepath.Join(dir, results.AIPerfRequests)), r.keep(filepath.Join(dir, results.AIPerfSummary)))
	if err != nil || ctx.Err() != nil {
		return fmt.Errorf("AIPerf did not finish; see %s: %w", journal.RunnerLog, errors.Join(exit, err, context.Cause(ctx)))
	}
	a, err := results.ReadAIPerf(r.plan.Point, os.DirFS(dir), time.Local)
	if err != nil {
		return err
	}
	a.CheckAcceptance(r.plan.Workload.Acceptance)
	// It can fail on its way out, after an hour's measurement is safely written.
	if a.SetPoolTokens(r.poolTokens()); exit != nil {
		a.Warnings = append(a.Warnings, "AIPerf ended with "+exit.Error())
	}
	return errors.Join(a.Check(), r.metered(a, a.Warnings))
}
