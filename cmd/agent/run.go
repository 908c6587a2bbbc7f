package main

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gpusweep/internal/agent"
	"gpusweep/internal/agent/slurm"
	"gpusweep/internal/cli"
	"gpusweep/internal/node"
)

// nodeFlags registers the flags of run that a launcher passes on to its pilots.
func nodeFlags(f *pflag.FlagSet, cfg *agent.Config, pilot *agent.Pilot) {
	f.StringVar(&cfg.Bus.URL, "nats-url", "nats://127.0.0.1:4222", "the orchestrator's NATS")
	f.StringVar(&cfg.Bus.ServerName, "tls-server-name", "", "the name in NATS's certificate (default the URL's host)")
	f.StringSliceVar(&cfg.Labels, "label", nil, "runner labels that the node serves")
	cfg.AttemptsSize, pilot.Overhead, pilot.IdleExit = 10e9, 45*time.Minute, time.Minute
	f.Var((*cli.Size)(&cfg.AttemptsSize), "attempts-size", "how much of past attempts to keep on disk")
	f.Var((*cli.Duration)(&pilot.Overhead), "overhead", "the time that a pilot allows a job for all but its load")
	f.Var((*cli.Duration)(&pilot.IdleExit), "idle-exit", "how long a pilot waits for work")
	cli.FromEnv(f, "nats-url", "tls-server-name", "label")
}

func runCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "run",
		Short:   "Take jobs until stopped; a running job carries on, and the next agent picks it up",
		Example: "  agent run --nats-url nats://control:4222 --label cluster:b300-nv --models-dir /data/models\n  agent run --site /etc/gpusweep/site.yaml",
		Args:    cobra.NoArgs,
	}
	var cfg agent.Config
	var pilot agent.Pilot
	hostname, _ := os.Hostname() // an empty name is refused below
	f, host, readToken := cmd.Flags(), hostFlags(cmd.Flags()), cli.Token(cmd.Flags())
	nodeFlags(f, &cfg, &pilot)
	f.StringVar(&cfg.Name, "name", hostname, "the node's name")
	f.StringVar(&cfg.Bus.CAFile, "ca-file", "", "the certificate authorities to trust, in place of the system's")
	isPilot := f.Bool("pilot", false, "run inside a Slurm job: under its host's name, within its time limit, and until idle")
	metricsAddress := f.String("metrics-listen", "", "serve /metrics at this address")
	metricsToken := f.String("metrics-token-file", "", "a file with the bearer token that /metrics needs")
	cli.FromEnv(f, "name", "ca-file", "metrics-listen")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		ctx := cmd.Context()
		if cfg.Host, err = host(); err != nil {
			return err
		}
		if *isPilot {
			if pilot.Job, err = slurm.Current(ctx); err != nil {
				return err
			}
			// The work directory may be on a file system that the hosts share.
			cfg.Pilot, cfg.Name, cfg.WorkDir = &pilot, pilot.Host, filepath.Join(cfg.WorkDir, pilot.Host)
			awaitFile(ctx, f.Lookup("token-file").Value.String())
		}
		if err := node.CheckIdentity(cfg.Name, cfg.Labels); err != nil {
			return cli.Usagef("%w", err)
		}
		if cfg.Bus.Token, err = readToken(); err != nil {
			return err
		}
		if *metricsAddress != "" {
			if cfg.Metrics, err = serveMetrics(ctx, *metricsAddress, *metricsToken); err != nil {
				return err
			}
		}
		return agent.Run(ctx, cfg)
	}
	return cmd
}

// awaitFile gives the launcher time to see that a pilot has started, and a shared file system time to show its credential.
func awaitFile(ctx context.Context, path string) {
	for deadline := time.Now().Add(5 * time.Minute); path != "" && time.Now().Before(deadline) && ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
		if _, err := os.Stat(path); err == nil {
			return
		}
	}
}
