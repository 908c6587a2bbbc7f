package runner

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"gpusweep/internal/agent/rundir"
	"gpusweep/internal/plan"
	"gpusweep/internal/process"
)

func (r *run) prepare(ctx context.Context) error {
	if err := r.writeFiles(ctx); err != nil {
		return err
	}
	for _, step := range r.plan.Prepare {
		if err := r.step(ctx, step); err != nil {
			return fmt.Errorf("%s: %w", step.Name, err)
		}
	}
	return nil
}

func (r *run) writeFiles(ctx context.Context) error {
	if err := os.MkdirAll(r.dir.Path(rundir.FilesDir), 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(r.dir.Path(rundir.FilesDir))
	if err != nil {
		return err
	}
	defer root.Close()
	for name, content := range r.plan.Files {
		if content, err = r.expand(ctx, content); err != nil {
			return err
		}
		if err := root.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			return err
		}
		if err := root.WriteFile(name, []byte(content), 0o644); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) step(ctx context.Context, step plan.Step) error {
	ctx, cancel := within(ctx, step.Timeout.Duration(), "gave up")
	defer cancel()
	if step.Unless != nil && r.needless(ctx, step) {
		r.logf("no need to %s", step.Name)
		return nil
	}
	dir, err := r.expand(ctx, step.Dir)
	if dir != "" && err == nil {
		err = os.MkdirAll(dir, 0o755)
	}
	for i := 0; i < len(step.Commands) && err == nil; i++ {
		err = r.call(ctx, dir, step.Commands[i])
	}
	return err
}

// needless runs a step's test. Its output is dropped: failing is its normal
// way to say no, and must not be taken for the cause of a later failure.
func (r *run) needless(ctx context.Context, step plan.Step) bool {
	cmd, err := r.command(ctx, plan.Process{Argv: step.Unless})
	if err != nil {
		return false
	}
	cmd.Stdout, cmd.Stderr = nil, nil
	return process.Run(ctx, cmd) == nil
}
