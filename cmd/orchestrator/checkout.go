package main

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"gpusweep/internal/cli"
	"gpusweep/internal/git"
	"gpusweep/internal/inferencex/clone"
	"gpusweep/internal/job"
	"gpusweep/internal/request"
	"gpusweep/internal/submission"
	"gpusweep/internal/tree"
)

// Where an InferenceX checkout has its master and runner files. Older ones have them under .github.
var configDirs = []string{"configs", ".github/configs"}

// projectDir is where a checkout has had its configs and benchmarks since September 2026.
const projectDir = "inferencex-e2e"

// checkoutFlags name an InferenceX checkout that travels with the sweep.
type checkoutFlags struct {
	inferencexDir string
	srtSlurmDirs  []string
	snapshot      *tree.Snapshot
}

func (r *requestFlags) addCheckoutFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&r.inferencexDir, "inferencex-dir", "",
		"take the scripts and recipes from this InferenceX checkout, with its uncommitted edits; "+
			"it also supplies the master and runner files, unless those are named")
	cmd.Flags().StringArrayVar(&r.srtSlurmDirs, "srt-slurm-dir", nil,
		"take multi-node recipes and setup scripts from this copy of srt-slurm: a Git clone is read at the ref "+
			"that each row needs, and a plain directory as it is; repeat the flag to add forks")
}

// readCheckout opens srt-slurm and takes a snapshot of InferenceX, if they are named.
func (r *requestFlags) readCheckout(ctx context.Context) error {
	if len(r.srtSlurmDirs) > 0 {
		dirs, err := clone.Open(ctx, r.srtSlurmDirs)
		if err != nil {
			return fmt.Errorf("--srt-slurm-dir: %w", err)
		}
		r.SrtSlurm = dirs
	}
	if r.inferencexDir == "" {
		return nil
	}
	project := filepath.Join(r.inferencexDir, projectDir)
	if _, err := os.Stat(filepath.Join(project, "benchmarks")); err == nil {
		r.inferencexDir = project
	}
	snapshot, err := tree.Take(ctx, r.inferencexDir)
	if err != nil {
		return fmt.Errorf("--inferencex-dir %s: %w", r.inferencexDir, err)
	}
	if _, err := fs.Stat(snapshot, "benchmarks"); err != nil {
		return fmt.Errorf("--inferencex-dir %s has no benchmarks directory; name the top of an InferenceX checkout",
			r.inferencexDir)
	}
	for _, note := range snapshot.LeftOut {
		r.cmd.PrintErrln("warning:", note)
	}
	r.snapshot = snapshot
	r.Checkout = snapshot.Tree
	r.Tree = snapshot.Hash()
	r.noteEditedLaunchers(ctx, "HEAD")
	return nil
}

// defaultToCheckout names the checkout's master and runner files, where the flags name none.
func (r *requestFlags) defaultToCheckout() error {
	if r.Checkout == nil {
		return nil
	}
	if len(r.masters) == 0 {
		r.masters = r.findInCheckout("*-master.yaml")
	}
	if len(r.masters) == 0 && r.rowsFile+r.boundDir == "" {
		return fmt.Errorf("%s has no configs/*-master.yaml; name the master files with --config-files", r.inferencexDir)
	}
	r.defaultRunners()
	return nil
}

func (r *requestFlags) defaultRunners() {
	if runners := r.findInCheckout("runners.yaml"); len(runners) > 0 && !r.cmd.Flags().Changed("runner-config") {
		r.runners = runners[0]
	}
}

// readCluster reads the runners file for a lone point, if it names a recipe that is bound to a cluster's facts.
func (r *requestFlags) readCluster(point job.Point) error {
	if point.SrtRecipe == "" {
		return nil
	}
	if r.Checkout == nil {
		return cli.Usagef("the point names the recipe %s; name its checkout with --inferencex-dir", point.SrtRecipe)
	}
	r.defaultRunners()
	return r.readRunners()
}

// findInCheckout returns the paths on disk of the config files that match a pattern.
func (r *requestFlags) findInCheckout(pattern string) []string {
	for _, dir := range configDirs {
		paths, _ := fs.Glob(r.Checkout, dir+"/"+pattern) // the patterns are well formed
		for i, path := range paths {
			paths[i] = filepath.Join(r.inferencexDir, path)
		}
		if len(paths) > 0 {
			return paths
		}
	}
	return nil
}

// uploadCheckout sends what the orchestrator lacks of the checkout, if there is one, and returns the request to send.
func (r *requestFlags) uploadCheckout(ctx context.Context, s session, req *submission.Draft) (*request.Request, error) {
	req.CopySrtSlurm()
	if r.snapshot == nil {
		return &req.Request, nil
	}
	sent, err := s.UploadTree(ctx, r.snapshot)
	if err != nil {
		return nil, fmt.Errorf("uploading %s: %w", cmp.Or(r.inferencexDir, "the workloads"), err)
	}
	if r.file != nil {
		return &req.Request, nil
	}
	r.cmd.PrintErrf("The checkout is tree %s; %.1f KB of it had to be sent.\n", r.Tree.Short(), float64(sent)/1000)
	return req.WithoutTreeFiles(r.pathInCheckout), nil
}

// pathInCheckout turns a path on disk into one in the checkout. For a file that is elsewhere, it leads nowhere.
func (r *requestFlags) pathInCheckout(name string) string {
	top, topErr := filepath.Abs(r.inferencexDir)
	file, fileErr := filepath.Abs(name)
	path, err := filepath.Rel(top, file)
	if topErr != nil || fileErr != nil || err != nil {
		return ""
	}
	return filepath.ToSlash(path)
}

// noteEditedLaunchers notes the edits since a commit that would change how InferenceX's CI starts a job.
func (r *requestFlags) noteEditedLaunchers(ctx context.Context, commit string) {
	if r.inferencexDir == "" {
		return
	}
	edited, err := git.Repo{Dir: r.inferencexDir}.List(ctx, "diff", "-z", "--name-only", "--relative", commit, "--",
		"runners/launch_*.sh", ".github/workflows/benchmark-tmpl.yml")
	if err != nil {
		return // the directory is no clone, or the changelog is not in its repository
	}
	for _, path := range edited {
		if !slices.Contains(r.Edited, path) {
			r.Edited = append(r.Edited, path)
			r.cmd.PrintErrf("warning: the change edits %s, which is not run; each host's site file takes its place\n", path)
		}
	}
}
