package runner

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"gpusweep/internal/plan"
	"gpusweep/internal/process"
)

// script runs one of InferenceX's scripts in a copy of the site's checkout,
// and takes in the result file that it writes.
func (r *run) script(ctx context.Context) error {
	s := r.plan.Workload.Script
	if r.site.InferenceXDir == "" {
		return errors.New("the checkout has no script: this agent was not given one with --inferencex-dir")
	}
	checkout := withoutGit{os.DirFS(r.site.InferenceXDir)}
	i := slices.IndexFunc(s.Candidates, func(name string) bool { _, err := fs.Stat(checkout, name); return err == nil })
	if i < 0 {
		return fmt.Errorf("the checkout has no script for this point: %s has none of %v", r.site.InferenceXDir, s.Candidates)
	}
	workspace, err := r.expand(ctx, plan.Workspace)
	if err == nil {
		err = os.CopyFS(workspace, checkout)
	}
	if err != nil {
		return err
	}
	cmd, err := r.command(ctx, plan.Process{Argv: []string{"bash", plan.Literal(s.Candidates[i])}, Env: s.Env})
	if err != nil {
		return err
	}
	cmd.Dir = workspace
	err = process.Run(ctx, cmd)
	for _, pattern := range []string{"*.log", "results/*.log", s.Result} {
		paths, _ := fs.Glob(os.DirFS(workspace), pattern) // the patterns are well formed
		for _, path := range paths {
			err = errors.Join(err, r.keep(filepath.Join(workspace, path)))
		}
	}
	if err != nil {
		return fmt.Errorf("%s: %w", s.Candidates[i], err)
	}
	if r.plan.Point.EvalOnly {
		return nil
	}
	data, err := os.ReadFile(filepath.Join(workspace, s.Result))
	if err != nil {
		return fmt.Errorf("the script left no result (one that writes to /workspace needs a container sandbox): %w", err)
	}
	return r.takeResult(data)
}

// withoutGit hides a checkout's history, which is most of its size.
type withoutGit struct{ fs.FS }

func (c withoutGit) ReadDir(name string) ([]fs.DirEntry, error) {
	entries, err := fs.ReadDir(c.FS, name)
	return slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return e.Name() == ".git" }), err
}

func (c withoutGit) ReadLink(name string) (string, error)   { return fs.ReadLink(c.FS, name) }
func (c withoutGit) Lstat(name string) (fs.FileInfo, error) { return fs.Lstat(c.FS, name) }
