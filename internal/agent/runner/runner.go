// Package runner executes one plan, stage by stage. It runs inside the sandbox
// and needs nothing but its directory, so it outlives the agent that started it.
package runner

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"gpusweep/internal/agent/rundir"
	"gpusweep/internal/job"
	"gpusweep/internal/journal"
	"gpusweep/internal/plan"
	"gpusweep/internal/process"
	"gpusweep/internal/replay/trace"
)

const pollInterval = 100 * time.Millisecond

type run struct {
	dir  rundir.Dir
	plan plan.Plan
	site Site
	log  io.Writer

	bound    map[string]string // placeholders filled so far
	services []*service
	commands []string
	meter    *meter
	// abort ends the run from any stage, as when the server dies.
	abort       context.CancelCauseFunc
	corpus      *trace.Corpus
	writes      sync.WaitGroup // of progress to the journal
	measurement job.Measurement
}

// Run executes the plan in dir, at most once, and returns how it ended.
// site applies if the directory has no site file. Run owns the process that
// calls it: it ends by killing every descendant.
func Run(ctx context.Context, dir rundir.Dir, site Site, log io.Writer) (*journal.End, error) {
	r := &run{dir: dir, site: site, log: log, bound: map[string]string{}}
	var err error
	if r.plan, err = rundir.ReadJSON[plan.Plan](dir.Path(rundir.PlanFile)); err != nil {
		return nil, err
	}
	if site, err := rundir.ReadJSON[Site](dir.Path(rundir.SiteFile)); err == nil {
		r.site = site
	} else if !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	lock, err := take(ctx, dir)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	if err := errors.Join(os.MkdirAll(dir.Path(rundir.OutputDir), 0o755), process.AdoptOrphans(), rundir.WriteJSON(dir.Path(rundir.PIDFile), os.Getpid())); err != nil {
		return nil, err
	}

	end := r.execute(ctx)
	// Written before the slow shutdown, so that nothing there can lose it.
	if keep := r.plan.Keep.Duration(); keep > 0 && end.State != job.AttemptCancelled {
		err = r.record(journal.Event{End: end, Stage: job.StageKeep})
		r.hold(ctx, keep)
		err = errors.Join(err, r.record(journal.Event{Stage: job.StageCleanup}))
	} else {
		err = r.record(journal.Event{End: end, Stage: job.StageCleanup})
	}
	r.stopServices()
	return end, errors.Join(err, process.KillAll(func(p process.Info) bool { return p.Parent == os.Getpid() }))
}

// hold leaves everything running for a person to look at, until the time is up or the job is cancelled.
func (r *run) hold(ctx context.Context, keep time.Duration) {
	r.logf("keeping the sandbox for %s", keep)
	_, _ = r.dir.Mark(rundir.KeptFile) // without it, the end is only reported later
	ctx, cancel := context.WithTimeout(ctx, keep)
	defer cancel()
	_ = poll(ctx, func() bool { return r.dir.Has(rundir.CancelFile) }) // either way, it is over
}

// Signalled is the message of a failure that came from outside the sandbox.
const Signalled = "the runner was stopped by a signal"

// take locks the directory and marks it as used.
func take(ctx context.Context, dir rundir.Dir) (*flock.Flock, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second) // the agent takes the lock briefly to test it
	defer cancel()
	lock := flock.New(dir.Path(rundir.LockFile))
	if _, err := lock.TryLockContext(ctx, time.Millisecond); err != nil {
		return nil, fmt.Errorf("another runner holds %s: %w", dir, err)
	}
	if first, err := dir.Mark(rundir.StartedFile); !first {
		lock.Close()
		return nil, errors.Join(err, fmt.Errorf("%s has been run already; copy %s into a fresh directory to run it again", dir, rundir.PlanFile))
	}
	return lock, nil
}

func (r *run) execute(outer context.Context) *journal.End {
	ctx, abort := context.WithCancelCause(outer)
	defer abort(nil)
	r.abort = abort
	go func() {
		if poll(ctx, func() bool { return r.dir.Has(rundir.CancelFile) }) == nil {
			abort(context.Canceled)
		}
	}()

	for _, stage := range r.stages() {
		if !stage.needed {
			continue
		}
		r.logf("stage %s", stage.name)
		err := r.record(journal.Event{Stage: stage.name})
		if err == nil {
			err = stage.run(ctx)
		}
		switch {
		case err == nil:
			continue
		case r.dir.Has(rundir.CancelFile):
			return &journal.End{State: job.AttemptCancelled}
		case outer.Err() != nil:
			err = errors.New(Signalled)
		}
		r.logf("failed: %v", err)
		end := journal.Failed(stage.name, "%.2000s", err)
		end.Failure.Log = journal.RunnerLog
		if logged, ok := errors.AsType[*loggedError](err); ok {
			end.Failure.Log = logged.log
		}
		return end
	}
	r.measurement.Environment.Commands = r.commands
	return &journal.End{State: job.AttemptSucceeded, Measurement: &r.measurement}
}

type stage struct {
	name   job.Stage
	run    func(context.Context) error
	needed bool
}

func (r *run) stages() []stage {
	if r.plan.Workload.Kind == plan.Stage {
		r.measurement.Metrics = json.RawMessage("{}")
		return []stage{{job.StageDownload, r.download, true}, {job.StagePrepare, r.stage, true}}
	}
	return []stage{
		{job.StageDownload, r.download, true},
		{job.StagePrepare, r.prepare, true},
		{job.StageSidecars, r.startSidecars, len(r.plan.Sidecars) > 0},
		{job.StageServer, r.startServer, r.plan.Workload.Kind != plan.Script},
		{job.StageWorkload, r.workload, r.plan.Workload.Kind != plan.NoLoad},
		{job.StageEval, r.evaluate, r.plan.Eval != nil},
	}
}

// A loggedError names the log that explains it.
type loggedError struct {
	error
	log string
}

func (r *run) record(e journal.Event) error { return journal.Append(r.dir.Path(journal.Runner), e) }

// LogPrefix starts each line that gpusweep itself writes to a log.
const LogPrefix = "gpusweep: "

func (r *run) logf(format string, args ...any) {
	fmt.Fprintf(r.log, "%s INFO %s%s\n", time.Now().Format(time.DateTime), LogPrefix, fmt.Sprintf(format, args...))
}

// poll waits for a condition, or returns why ctx ended.
func poll(ctx context.Context, condition func() bool) error {
	for tick := time.Tick(pollInterval); !condition(); {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-tick:
		}
	}
	return nil
}

func within(ctx context.Context, limit time.Duration, what string) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, limit, fmt.Errorf("%s after %s", what, limit))
}
