package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gpusweep/internal/agent"
	"gpusweep/internal/cli"
	"gpusweep/internal/job"
	"gpusweep/internal/node"
	"gpusweep/internal/runner"
	"gpusweep/internal/sandbox"
)

// hostFlags registers the flags that describe this host, and returns their reader.
func hostFlags(f *pflag.FlagSet) func() (agent.Host, error) {
	var h agent.Host
	f.StringVar(&h.WorkDir, "work-dir", cli.Home("agent"), "where attempts are kept")
	f.StringVar(&h.Site.ModelsDir, "models-dir", "", "where models are staged and downloaded (default WORK-DIR/models)")
	f.StringVar(&h.Site.DatasetsDir, "datasets-dir", "", "the same for traces (default WORK-DIR/datasets)")
	f.IntVar(&h.GPUs, "gpus", 0, "how many GPUs the host should have (default as many as are found)")
	f.Int64Var(&h.DRAM, "dram-gb", 0, "host memory that jobs may use (default all)")
	f.Int64Var(&h.Shm, "shm-gb", 0, "shared memory that jobs may use (default the size of /dev/shm)")
	f.StringVar(&h.Site.InferenceXDir, "inferencex-dir", "", "a checkout of InferenceX, for the script recipe")
	f.StringVar(&h.Sandbox.Kind, "sandbox", sandbox.Process, "process runs the host's own engine; docker and podman run the config's image")
	f.StringArrayVar(&h.Sandbox.Args, "sandbox-arg", nil, "a further argument for docker run, as in --sandbox-arg=--volume=/cache:/cache")
	cli.FromEnv(f, "work-dir", "models-dir", "datasets-dir", "inferencex-dir", "sandbox")
	return func() (agent.Host, error) {
		if !slices.Contains(sandbox.Kinds, h.Sandbox.Kind) {
			return h, cli.Usagef("sandbox %q is not one of %v", h.Sandbox.Kind, sandbox.Kinds)
		}
		var errs [4]error
		if h.Site.InferenceXDir != "" {
			h.Site.InferenceXDir, errs[3] = filepath.Abs(h.Site.InferenceXDir)
		}
		h.WorkDir, errs[0] = filepath.Abs(h.WorkDir)
		h.Site.ModelsDir, errs[1] = filepath.Abs(cmp.Or(h.Site.ModelsDir, filepath.Join(h.WorkDir, "models")))
		h.Site.DatasetsDir, errs[2] = filepath.Abs(cmp.Or(h.Site.DatasetsDir, filepath.Join(h.WorkDir, "datasets")))
		h.DRAM, h.Shm = h.DRAM*1e9, h.Shm*1e9
		return h, errors.Join(errs[:]...)
	}
}

func runCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "run",
		Short:   "Take jobs until stopped; a running job carries on, and the next agent picks it up",
		Example: "  agent run --nats-url nats://control:4222 --label cluster:b300-nv --models-dir /data/models",
		Args:    cobra.NoArgs,
	}
	var cfg agent.Config
	hostname, _ := os.Hostname() // an empty name is refused below
	f, host := cmd.Flags(), hostFlags(cmd.Flags())
	f.StringVar(&cfg.NATSURL, "nats-url", "nats://127.0.0.1:4222", "the orchestrator's NATS")
	f.StringVar(&cfg.Name, "name", hostname, "the node's name")
	f.StringSliceVar(&cfg.Labels, "label", nil, "runner labels that the node serves")
	cli.FromEnv(f, "nats-url", "name", "label")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if err := node.CheckIdentity(cfg.Name, cfg.Labels); err != nil {
			return cli.Usagef("%w", err)
		}
		if cfg.Host, err = host(); err != nil {
			return err
		}
		if cfg.Executable, err = os.Executable(); err != nil {
			return err
		}
		return agent.Run(cmd.Context(), cfg)
	}
	return cmd
}

func doctorCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "doctor", Short: "Run the checks that precede every attempt", Args: cobra.NoArgs}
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

func cleanCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "clean", Short: "Destroy the attempts that a stopped agent left running", Args: cobra.NoArgs}
	workDir := cmd.Flags().String("work-dir", cli.Home("agent"), "the agent's work directory")
	cli.FromEnv(cmd.Flags(), "work-dir")
	cmd.RunE = func(*cobra.Command, []string) error { return agent.Clean(*workDir) }
	return cmd
}

func execCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "exec DIR",
		Short:   "Run the plan.json in a directory",
		Example: "  mkdir rerun && cp ATTEMPT_DIR/{plan,site}.json rerun && agent exec rerun",
		Args:    cobra.ExactArgs(1),
	}
	host := hostFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		h, err := host()
		if err != nil {
			return err
		}
		end, err := runner.Run(cmd.Context(), runner.Dir(args[0]), h.Site, os.Stderr)
		if err == nil && end.State != job.Passed {
			return fmt.Errorf("the attempt ended as %s; its logs are in %s", end.State, filepath.Join(args[0], runner.OutputDir))
		}
		return err
	}
	return cmd
}
