package main

import (
	"errors"
	"fmt"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"gpusweep/internal/cli"
	"gpusweep/internal/job"
	"gpusweep/internal/server"
	"gpusweep/internal/server/demo"
)

func demoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "demo", Short: "Run example sweeps on a simulated fleet",
		Example: "  orchestrator demo --exit --json", Args: cobra.NoArgs,
	}
	f := cmd.Flags()
	listen := f.String("listen", server.DefaultListen, "the address to serve the API and the dashboard on")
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
		if err != nil && ctx.Err() != nil {
			cmd.PrintErrln("Interrupted; everything has been stopped.")
			return nil
		}
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, d.Stop(ctx)) }()
		cmd.PrintErrf("The dashboard is at %s. In another terminal, try:\n\n  export GPUSWEEP_SERVER=%[1]s\n  %[2]s jobs s1\n  %[2]s nodes mia1-p01-g11\n\n", d.URL, program())

		if !d.HasGangs() {
			cmd.PrintErrln("The disaggregated sweep is left out, because this machine has only one loopback address.")
		}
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
			ended += sweep.Jobs.Total - sweep.Jobs.Queued - sweep.Jobs.Running
			total += sweep.Jobs.Total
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
		fmt.Fprintf(out, "The third sweep is meant to fail; `%s pools` shows the verdict on it.\n", program())
	}
	fmt.Fprintln(out)
	return errors.Join(err, printNodes(out, s.Nodes))
}
