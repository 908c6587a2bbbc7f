package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"gpusweep/internal/cli"
	"gpusweep/internal/sim/worlds"
)

func answersCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "answers",
		Short: "Measure how often the real gate and searches are wrong, in simulated worlds whose truth is known",
		Long: `Run the real gate and the real searches in virtual time, on seeded worlds whose
truth is known, and count the answers that are wrong and those that cannot tell.

The worlds have noise of 1 to 5%, disturbed runs, flagged results, cliffs and
crashes. Those of the searches also have nodes that slow down, crash or go away.`,
		Example: "  simfleet answers --worlds 1000",
		Args:    cobra.NoArgs,
	}
	count := cmd.Flags().Int("worlds", 1000, "how many worlds to ask each question in")
	seed := cmd.Flags().Uint64("seed", 1, "the seed of the worlds")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *count < 1 {
			return cli.Usagef("--worlds must be at least 1")
		}
		out := cmd.OutOrStdout()
		fmt.Fprintf(out, "Simulated, in %d worlds for each row.\n\n", *count)
		if err := worlds.WriteGateReport(out, *count, *seed); err != nil {
			return err
		}
		fmt.Fprintln(out)
		return worlds.WriteSearchReport(out, *count, *seed)
	}
	return cmd
}
