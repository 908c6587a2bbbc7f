package runner

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"gpusweep/internal/agent/rundir"
	"gpusweep/internal/plan"
	"gpusweep/internal/replay/trace"
)

func (r *run) download(ctx context.Context) error {
	downloads := r.plan.Downloads
	// The plan leaves out a model that the node said it had, but it may have gone since.
	if id := r.plan.Point.Model; strings.Index(id, "/") > 0 && !isStaged(r.site.model(id)) && !slices.ContainsFunc(downloads, func(d plan.Download) bool { return d.Repo == id }) {
		downloads = append(downloads, plan.Download{Repo: id, Type: "model", Dir: plan.ModelPath, Timeout: plan.In(r.plan.Limit())})
	}
	for _, d := range downloads {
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
	r.corpus = trace.Open(ctx, traces, r.plan.Workload.MaxContext)
	go func() {
		if _, err := r.corpus.All(); err != nil {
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
	g, dir := trace.Small, r.dir.Path(rundir.FilesDir, "traces")
	g.Context = r.plan.Workload.MaxContext - 2*g.Output
	return dir, g.Write(dir)
}
