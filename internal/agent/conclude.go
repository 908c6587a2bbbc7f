package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpusweep/internal/agent/gpu"
	"gpusweep/internal/agent/rundir"
	"gpusweep/internal/bus"
	"gpusweep/internal/failure"
	"gpusweep/internal/job"
	"gpusweep/internal/journal"
	"gpusweep/internal/yamlfile"
)

// conclude works out how an attempt ended, once its processes are gone.
func (a *agent) conclude(ctx context.Context, dir rundir.Dir, trouble string) (*journal.End, error) {
	said, err := journal.Read(dir.Path(journal.Runner))
	if err != nil {
		return nil, err
	}
	full := spendReserve(a.WorkDir)
	saveKernelLog(ctx, dir)
	end := said.End
	switch {
	case end == nil && dir.Has(rundir.CancelFile):
		end = &journal.End{State: job.AttemptCancelled}
	case end == nil:
		end = journal.Failed(cmp.Or(said.Stage, job.StageSandbox), "%s", trouble)
	}
	if m := end.Measurement; m != nil {
		if text, _ := json.Marshal(m); len(text) > bus.MaxChunk*3/4 { // a journal's line must fit in a chunk
			end = journal.Failed(job.StageWorkload, "the result is too large to send: %d bytes", len(text))
		}
	}
	if end.Failure == nil {
		return end, ctx.Err()
	}
	if evicted := a.Pilot.evicted(ctx, dir, end.Failure); evicted != nil {
		return evicted, ctx.Err()
	}
	if full { // no log could say so
		end.Failure.Message += "; there is no space left on device under " + a.WorkDir
	}
	return end, cmp.Or(classify(dir, end.Failure), ctx.Err())
}

func saveKernelLog(ctx context.Context, dir rundir.Dir) {
	l, err := rundir.ReadJSON[launch](dir.Path(launchFile))
	if err != nil || l.KernelLog == nil {
		return
	}
	lines, _, err := gpu.KernelLog(ctx, *l.KernelLog)
	if len(lines) > 0 {
		err = os.WriteFile(dir.Path(rundir.OutputDir, journal.KernelLog), lines, 0o644)
	}
	if err != nil {
		slog.Warn("cannot keep the kernel log", "cause", err)
	}
}

// classify reads the logs, starting with that of the process that failed.
func classify(dir rundir.Dir, f *job.Failure) error {
	extra, _ := rundir.ReadJSON[[]yamlfile.File](dir.Path(signaturesFile)) // the built-in ones still apply
	catalog, err := failure.Load(extra...)
	if err != nil {
		slog.Warn("ignoring the orchestrator's signatures", "cause", err)
		if catalog, err = failure.Load(); err != nil {
			return err
		}
	}
	first := dir.Path(rundir.OutputDir, cmp.Or(f.Log, journal.RunnerLog))
	others, _ := filepath.Glob(dir.Path(rundir.OutputDir, "*.log")) // none, if unreadable
	c := catalog.Classifier()
	for _, path := range slices.Insert(slices.DeleteFunc(others, func(p string) bool { return p == first }), 0, first) {
		name := filepath.Base(path)
		if name == journal.RunnerLog && path != first {
			continue // its steps succeeded, whatever they printed
		}
		if log, err := os.Open(path); err == nil {
			if err := c.Read(name, log); err != nil {
				slog.Warn("cannot read a log", "cause", err)
			}
			log.Close()
		}
	}
	logs := c.Finding()
	_ = c.Read("", strings.NewReader(f.Message)) // a string reads without error
	if f.Finding = c.Finding(); f.Line == 0 || f.Log == "" {
		// No log line decides, so show where the log stopped.
		class := f.Class
		if class == failure.Healthy {
			class = failure.Unknown
		}
		f.Finding = catalog.Finding(class)
		f.Evidence, f.Log, f.Excerpt = f.Message, logs.Log, logs.Excerpt
	}
	return nil
}
