package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"gpusweep/internal/cli"
	"gpusweep/internal/control"
	"gpusweep/internal/demo"
	"gpusweep/internal/job"
	"gpusweep/internal/process"
	"gpusweep/internal/service"
)

func serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "serve",
		Short:   "Run the orchestrator",
		Example: "  orchestrator serve\n  orchestrator serve --database-url postgres://db/gpusweep --nats-url nats://bus:4222",
		Args:    cobra.NoArgs,
	}
	cfg := service.Config{Lease: control.DefaultLease}
	f := cmd.Flags()
	f.StringVar(&cfg.Listen, "listen", service.DefaultListen, "the API's address")
	f.StringVar(&cfg.DataDir, "data-dir", cli.Home("orchestrator"), "where embedded Postgres and NATS keep their data")
	f.StringVar(&cfg.DatabaseURL, "database-url", "", "use this Postgres, not an embedded one")
	f.StringVar(&cfg.NATSURL, "nats-url", "", "use this NATS, with JetStream, not an embedded one")
	f.StringVar(&cfg.NATSListen, "nats-listen", "", "the embedded NATS's address (default "+service.DefaultNATSListen+", or a free port if that is taken)")
	f.StringVar(&cfg.RecipesDir, "recipes", "", "a directory of recipes to add to the built-in ones")
	f.StringSliceVar(&cfg.SignatureFiles, "signatures", nil, "files of failure signatures to add to the built-in ones")
	f.Var((*cli.Duration)(&cfg.Lease), "lease", "how long a node may be silent before its job is requeued")
	localAgent := f.Bool("local-agent", false, "also run an agent here, as the pool cluster:local")
	cli.FromEnv(f, "listen", "data-dir", "database-url", "nats-url", "nats-listen", "recipes", "signatures", "lease")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		s, err := service.Start(cmd.Context(), cfg)
		if err != nil {
			return err
		}
		slog.Info("serving", "url", s.URL, "nats", withoutCredentials(s.NATSURL))
		ctx, stop := context.WithCancel(cmd.Context())
		defer stop()
		go func() {
			<-s.Failed()
			stop()
		}()
		if *localAgent {
			err = runLocalAgent(ctx, s.NATSURL, filepath.Join(cfg.DataDir, "agent"))
		} else {
			<-ctx.Done()
		}
		return errors.Join(err, s.Stop())
	}
	return cmd
}

// runLocalAgent runs an agent until ctx ends.
func runLocalAgent(ctx context.Context, natsURL, workDir string) error {
	path, err := process.Sibling("agent")
	if err != nil {
		return err
	}
	cmd := exec.Command(path, "run", "--label", "cluster:local", "--work-dir", workDir)
	cmd.Env, cmd.Stderr = append(os.Environ(), "GPUSWEEP_NATS_URL="+natsURL), os.Stderr
	if err = process.Run(ctx, cmd); ctx.Err() != nil {
		return nil
	}
	return fmt.Errorf("the local agent stopped: %w", err)
}

func withoutCredentials(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return "as given"
	}
	u.User = nil
	return u.String()
}

func demoCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "demo", Short: "Run example sweeps on a simulated fleet", Args: cobra.NoArgs}
	f := cmd.Flags()
	listen := f.String("listen", service.DefaultListen, "the API's address")
	dataDir := f.String("data-dir", "", "keep the data here (default a temporary directory)")
	exit := f.Bool("exit", false, "stop when the sweeps have ended")
	asJSON := f.Bool("json", false, "print the sweeps, nodes and results as JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		ctx := cmd.Context()
		cmd.PrintErrln("Starting Postgres, NATS and a simulated fleet. No GPU is used, and every figure is simulated.")
		d, err := demo.Start(ctx, *listen, *dataDir)
		if errors.Is(err, syscall.EADDRINUSE) && !f.Changed("listen") {
			d, err = demo.Start(ctx, "127.0.0.1:0", *dataDir)
		}
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, d.Stop(ctx)) }()
		cmd.PrintErrf("The dashboard is at %s. In another terminal, try:\n\n  export GPUSWEEP_SERVER=%[1]s\n  %[2]s jobs s1\n  %[2]s nodes mia1-p01-g11\n\n", d.URL, program())

		final, err := d.Wait(ctx, demoProgress(cmd))
		switch {
		case ctx.Err() != nil:
			cmd.PrintErrln("Interrupted; stopping everything.")
			return nil
		case err == nil && *asJSON:
			err = cli.JSON(cmd.OutOrStdout(), final)
		case err == nil:
			err = printDemo(cmd, final)
		}
		if err == nil && !*exit {
			cmd.PrintErrf("\nStill serving at %s. Press Ctrl-C to stop.\n", d.URL)
			<-ctx.Done()
		}
		return err
	}
	return cmd
}

// demoProgress reports every fifth job. Verdicts come from the orchestrator's own log.
func demoProgress(cmd *cobra.Command) func(*demo.Snapshot) {
	reported := 0
	return func(s *demo.Snapshot) {
		ended, total := 0, 0
		for _, sweep := range s.Sweeps {
			ended, total = ended+sweep.Jobs.Total-sweep.Jobs.Queued-sweep.Jobs.Running, total+sweep.Jobs.Total
		}
		if ended >= reported+5 {
			reported = ended
			cmd.PrintErrf("%d of %d jobs have ended\n", ended, total)
		}
	}
}

func printDemo(cmd *cobra.Command, s *demo.Snapshot) error {
	out := cmd.OutOrStdout()
	fmt.Fprintln(out)
	err := printResults(out, s.Results)
	fmt.Fprintln(out)
	err = errors.Join(err, printSweeps(out, s.Sweeps))
	if slices.ContainsFunc(s.Sweeps, func(s job.Sweep) bool { return s.State == job.Failed }) {
		fmt.Fprintf(out, "The last sweep is meant to fail; `%s pools` shows the verdict on it.\n", program())
	}
	fmt.Fprintln(out)
	return errors.Join(err, printNodes(out, s.Nodes))
}
