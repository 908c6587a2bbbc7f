package runner

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/gofrs/flock"

	"gpusweep/internal/plan"
	"gpusweep/internal/trace"
)

const (
	// PartialSuffix marks a download in progress, which never counts as staged.
	PartialSuffix = ".partial"
	// originFile names the repository that a directory was downloaded from.
	originFile = ".gpusweep-repo"
)

func (r *run) download(ctx context.Context) error {
	for _, d := range r.plan.Downloads {
		if err := r.fetch(ctx, d); err != nil {
			return fmt.Errorf("%s is not staged, and downloading it failed: %w", d.Repo, err)
		}
	}
	model, err := r.expand(ctx, plan.ModelPath)
	if err != nil {
		return err
	}
	if err := checkOrigin(model, r.plan.Point.Model); err != nil {
		return err
	}
	if r.plan.Workload.Kind != plan.Replay {
		return nil
	}
	traces, err := r.traces(ctx)
	// The corpus is parsed while the server loads, not while GPUs wait.
	r.corpus = sync.OnceValues(func() ([]*trace.Trace, error) { return trace.Load(ctx, traces) })
	go func() {
		if _, err := r.corpus(); err != nil {
			r.abort(fmt.Errorf("reading the traces: %w", err))
		}
	}()
	return err
}

// traces returns the path of the corpus, generating one if the plan asks for that.
func (r *run) traces(ctx context.Context) (string, error) {
	if r.plan.Workload.Traces != plan.GeneratedCorpus {
		return r.expand(ctx, r.plan.Workload.Traces)
	}
	g, dir := trace.Small, r.dir.Path(filesDir, "traces")
	g.Context = r.plan.Workload.MaxContext - 2*g.Output
	return dir, g.Write(dir)
}

func (r *run) fetch(ctx context.Context, d plan.Download) error {
	dir, err := r.expand(ctx, d.Dir)
	if err != nil {
		return err
	}
	if Staged(dir) {
		return checkOrigin(dir, d.Repo)
	}
	ctx, cancel := within(ctx, d.Timeout.Duration(), "gave up")
	defer cancel()
	if dir == "" {
		return r.call(ctx, "", d.Argv(""))
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return err
	}
	lock := flock.New(dir + ".lock") // hosts may share the directory
	if _, err := lock.TryLockContext(ctx, pollInterval); err != nil {
		return fmt.Errorf("waiting for another download: %w", err)
	}
	defer lock.Close()
	if Staged(dir) {
		return checkOrigin(dir, d.Repo)
	}
	partial := dir + PartialSuffix // hf resumes what it finds there
	if err := r.call(ctx, "", d.Argv(plan.Literal(partial))); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(partial, originFile), []byte(d.Repo), 0o644); err != nil {
		return err
	}
	_ = os.Remove(dir) // only if it is an empty directory
	return os.Rename(partial, dir)
}

// Staged reports whether a model or corpus is in place at path.
func Staged(path string) bool {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return err == nil
	}
	entries, _ := os.ReadDir(path) // unreadable is not staged
	return len(entries) > 0
}

// checkOrigin stops one organisation's weights passing for another's of the same name.
func checkOrigin(dir, repo string) error {
	if origin, err := os.ReadFile(filepath.Join(dir, originFile)); err == nil && string(origin) != repo && filepath.Dir(repo) != "." && !filepath.IsAbs(repo) {
		return fmt.Errorf("%s holds %s, not %s; move it aside", dir, origin, repo)
	}
	return nil
}
