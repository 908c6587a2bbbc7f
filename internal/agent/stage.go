package agent

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"gpusweep/internal/agent/rundir"
	"gpusweep/internal/agent/sandbox"
	"gpusweep/internal/journal"
	"gpusweep/internal/plan"
)

// Stage fetches what a plan would download: its image, models, traces and
// wheels. It works in the sandbox, since the tools for that are the image's.
func (h Host) Stage(ctx context.Context, p plan.Plan, log io.Writer) (err error) {
	if err := os.MkdirAll(h.WorkDir, 0o755); err != nil {
		return err
	}
	path, err := os.MkdirTemp(h.WorkDir, "stage-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(path)
	dir := rundir.Dir(path)
	p.Workload.Kind, p.Keep, h.Site.NoDownloads = plan.Stage, 0, false
	if err := errors.Join(
		os.Mkdir(dir.Path(rundir.OutputDir), 0o755), rundir.WriteJSON(dir.Path(rundir.PlanFile), p), rundir.WriteJSON(dir.Path(rundir.SiteFile), h.Site),
		rundir.WriteJSON(dir.Path(launchFile), launch{At: time.Now()}),
	); err != nil {
		return err
	}
	if err := h.Sandbox.Start(ctx, h.Executable, dir, p.Point.Image, h.Site); err != nil {
		return err
	}
	box, err := sandbox.Find(dir)
	if err != nil {
		return err
	}
	stopCopying := copyGrowing(log, dir.Path(rundir.OutputDir, journal.RunnerLog))
	trouble, watchErr := watch(ctx, dir, box, false)
	err = errors.Join(watchErr, box.Destroy())
	stopCopying()
	said, readErr := journal.Read(dir.Path(journal.Runner))
	switch {
	case err != nil || readErr != nil:
		return cmp.Or(err, readErr)
	case said.End == nil:
		return errors.New(trouble)
	case said.End.Failure != nil:
		return said.End.Failure
	}
	return nil
}

// copyGrowing copies a log as it is written, until stop is called.
func copyGrowing(w io.Writer, path string) (stop func()) {
	f, err := os.Open(path)
	if err != nil {
		return func() {}
	}
	ctx, cancel := context.WithCancel(context.Background())
	var copying sync.WaitGroup
	copying.Go(func() {
		for more := true; more; {
			more = pause(ctx, shipInterval)
			_, _ = io.Copy(w, f) // it is only for show
		}
		f.Close()
	})
	return func() { cancel(); copying.Wait() }
}
