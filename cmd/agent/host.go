package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gpusweep/internal/access"
	"gpusweep/internal/agent"
	"gpusweep/internal/agent/sandbox"
	"gpusweep/internal/cli"
	"gpusweep/internal/job"
)

// hostFlags registers the flags that describe this host, and returns their reader.
func hostFlags(f *pflag.FlagSet) func() (agent.Host, error) {
	h := agent.Host{Version: cli.Version}
	workDir := workDirFlags(f)
	f.StringVar(&h.Site.ModelsDir, "models-dir", "", "where models are staged and downloaded (default WORK-DIR/models)")
	f.StringArrayVar(&h.Site.StagedDirs, "staged-dir", nil, "a read-only directory of models, or a Hub cache, to look in first")
	f.StringVar(&h.Site.DatasetsDir, "datasets-dir", "", "where traces are staged and downloaded (default WORK-DIR/datasets)")
	f.BoolVar(&h.Site.NoDownloads, "no-downloads", false, "take only jobs whose inputs are staged")
	f.IntVar(&h.GPUs, "gpus", 0, "how many GPUs the host should have (default as many as are found)")
	dram := f.Int64("dram-gb", 0, "host memory that jobs may use (default all)")
	shm := f.Int64("shm-gb", 0, "shared memory that jobs may use (default the size of /dev/shm)")
	f.StringVar(&h.Site.InferenceXDir, "inferencex-dir", "", "a checkout of InferenceX, for the script recipe")
	f.StringVar((*string)(&h.Sandbox.Kind), "sandbox", string(job.SandboxProcess), "process runs the host's own engine; docker, podman, enroot and pyxis run the config's image")
	f.StringArrayVar(&h.Sandbox.Args, "sandbox-arg", nil, "a further argument for docker run, enroot start or srun, as in --sandbox-arg=--privileged")
	mounts := f.StringArray("mount", nil, "a path to show in the sandbox, as /FROM[:/TO][:ro]")
	f.StringArrayVar(&h.Sandbox.Env, "env", nil, "a variable for every job, as NAME=VALUE")
	secrets := f.String("secrets", "", "a file of mode 0600 with more such lines, whose values are masked in logs")
	f.StringVar(&h.Sandbox.CacheDir, "cache-dir", "", "keep compiled kernels here between jobs")
	f.StringVar(&h.Sandbox.SquashDir, "squash-dir", "", "where enroot and pyxis keep images (default WORK-DIR/squash)")
	cli.FromEnv(f, "models-dir", "datasets-dir", "inferencex-dir", "sandbox", "secrets")
	return func() (_ agent.Host, err error) {
		if !slices.Contains(job.SandboxKinds, h.Sandbox.Kind) {
			return h, cli.Usagef("sandbox %q is not one of %v", h.Sandbox.Kind, job.SandboxKinds)
		}
		for _, text := range *mounts {
			m, err := sandbox.ParseMount(text)
			if err != nil {
				return h, cli.Usagef("%w", err)
			}
			h.Sandbox.Mounts = append(h.Sandbox.Mounts, m)
		}
		if i := slices.IndexFunc(h.Sandbox.Env, func(entry string) bool { return strings.Index(entry, "=") < 1 }); i >= 0 {
			return h, cli.Usagef("env %q is not NAME=VALUE", h.Sandbox.Env[i])
		}
		if h.Secrets, err = readSecrets(*secrets); err != nil {
			return h, err
		}
		h.WorkDir, h.DRAM, h.Shm, h.Sandbox.Env = *workDir, *dram*1e9, *shm*1e9, append(h.Sandbox.Env, h.Secrets...)
		h.Executable, err = os.Executable()
		return h, errors.Join(err, resolveDirs(&h))
	}
}

func workDirFlags(f *pflag.FlagSet) *string {
	cli.FromFile(f, "site")
	defer cli.FromEnv(f, "work-dir")
	return f.String("work-dir", cli.Home("agent"), "where attempts are kept")
}

func readSecrets(path string) ([]string, error) {
	if path == "" {
		return nil, nil
	}
	text, err := access.ReadSecret(path)
	if err != nil {
		return nil, err
	}
	entries, err := agent.ParseSecrets(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return entries, nil
}

// resolveDirs fills in the defaults, and makes every path one that a container can be given.
func resolveDirs(h *agent.Host) (err error) {
	dirs := []*string{&h.WorkDir, &h.Site.InferenceXDir, &h.Sandbox.CacheDir}
	for name, dir := range map[string]*string{"models": &h.Site.ModelsDir, "datasets": &h.Site.DatasetsDir, "squash": &h.Sandbox.SquashDir} {
		*dir, dirs = cmp.Or(*dir, filepath.Join(h.WorkDir, name)), append(dirs, dir)
	}
	for i := range h.Site.StagedDirs {
		dirs = append(dirs, &h.Site.StagedDirs[i])
	}
	for _, dir := range dirs {
		if *dir != "" && err == nil {
			*dir, err = filepath.Abs(*dir)
		}
	}
	return err
}

func doctorCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "doctor", Short: "Run the checks that precede every attempt", Example: "  agent doctor --site /etc/gpusweep/site.yaml", Args: cobra.NoArgs}
	host, asJSON := hostFlags(cmd.Flags()), cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		h, err := host()
		if err != nil {
			return err
		}
		checks := h.Doctor(cmd.Context())
		if *asJSON {
			err = cli.JSON(cmd.OutOrStdout(), checks)
		} else {
			table := cli.NewTable(cmd.OutOrStdout(), "CHECK", "RESULT", "FIX")
			for _, c := range checks {
				table.Row(c.Name, cmp.Or(c.Problem, "ok"), c.Fix)
			}
			err = table.Flush()
		}
		if slices.ContainsFunc(checks, func(c agent.Check) bool { return c.Problem != "" }) {
			return errors.New("this host would take no jobs")
		}
		return err
	}
	return cmd
}
