package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"gpusweep/internal/agent/rundir"
	"gpusweep/internal/job"
	"gpusweep/internal/journal"
	"gpusweep/internal/plan"
)

// nextLoadWait is how long a loaded server waits to hear of its next load. It
// outlasts a restart of the orchestrator or the agent, and is less than loading again would cost.
const nextLoadWait = 10 * time.Minute

var errSkipped = errors.New("the load's job was cancelled")

// runLoads runs one load after another on a server that is ready, and returns the end of the last.
// It stops when a load fails, or when the agent has no further load for it.
func (r *run) runLoads(ctx context.Context, signalled func() bool) *journal.End {
	environment := r.measurement.Environment
	serverCommands := slices.Clip(r.commands)
	for {
		r.measurement = job.Measurement{Environment: environment}
		r.commands = serverCommands
		number := r.plan.SharedServer.Number
		end := r.runLoad(ctx, signalled)
		end.Load = number
		if end.Failure != nil || r.cancelled() {
			return end
		}
		next, err := r.nextLoad(ctx, end)
		if err != nil {
			r.logf("no further load is run: %v", err)
			return end
		}
		if next == nil {
			return end
		}
		r.plan.Provenance = next.Provenance
		r.plan.Point = next.Point
		r.plan.Workload = next.Workload
		r.plan.Eval = next.Eval
	}
}

// runLoad runs the plan's workload and eval, unless the agent says to skip them.
func (r *run) runLoad(ctx context.Context, signalled func() bool) *journal.End {
	load := *r.plan.SharedServer
	skipped := func() bool { return r.dir.Has(rundir.SkipLoadFile(load.Number)) }
	if skipped() {
		return &journal.End{State: job.AttemptCancelled}
	}
	r.logf("load %d is %s, at concurrency %d", load.Number, load.Job, r.plan.Point.Conc)
	if err := r.clearLoadDirs(ctx); err != nil {
		return endAfter(job.StageWorkload, err, r.cancelled(), signalled())
	}

	loadCtx, skip := context.WithCancelCause(ctx)
	defer skip(nil)
	go func() {
		if poll(loadCtx, skipped) == nil {
			skip(errSkipped)
		}
	}()
	end := r.runStages(loadCtx, r.loadStages(), signalled)
	if end == nil {
		return r.succeeded()
	}
	if errors.Is(context.Cause(loadCtx), errSkipped) {
		return &journal.End{State: job.AttemptCancelled}
	}
	return end
}

// clearLoadDirs makes the directory for the load's artifacts, and removes the
// reports of an earlier load's eval, which would otherwise be scored again.
func (r *run) clearLoadDirs(ctx context.Context) error {
	if err := os.MkdirAll(r.artifactDir(), 0o755); err != nil {
		return err
	}
	if r.plan.Eval == nil || r.plan.SharedServer.Number == 1 {
		return nil
	}
	reports, err := r.evalOutputs(ctx)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("looking for the reports of an earlier eval: %w", err)
	}
	for _, path := range reports {
		if err := os.Remove(path); err != nil {
			return fmt.Errorf("removing the report of an earlier eval: %w", err)
		}
	}
	return nil
}

// nextLoad reports how a load ended, and waits for the plan of the next. That is nil if there is none.
func (r *run) nextLoad(ctx context.Context, end *journal.End) (*plan.Plan, error) {
	if err := rundir.WriteJSON(r.dir.Path(rundir.LoadEndFile(end.Load)), end); err != nil {
		return nil, fmt.Errorf("reporting the end of the load: %w", err)
	}
	ctx, cancel := within(ctx, nextLoadWait, "the orchestrator had not answered")
	defer cancel()
	answer := rundir.LoadPlanFile(end.Load + 1)
	if err := poll(ctx, func() bool { return r.dir.Has(answer) }); err != nil {
		return nil, err
	}
	return rundir.ReadJSON[*plan.Plan](r.dir.Path(answer))
}

// artifactDir is where the load in progress leaves its files. On a shared
// server, each load has a directory of its own, which is named after its job.
func (r *run) artifactDir() string {
	if load := r.plan.SharedServer; load != nil {
		return r.dir.Path(rundir.OutputDir, load.Job.String())
	}
	return r.dir.Path(rundir.OutputDir)
}
