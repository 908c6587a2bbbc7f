package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"gpusweep/internal/cli"
	"gpusweep/internal/load/trace"
)

func tracesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "traces FILE...",
		Short:   "Check traces and describe them",
		Example: "  agent traces traces/*.json --json",
		Args:    cobra.MinimumNArgs(1),
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var facts []trace.Facts
		for _, path := range args {
			traces, err := trace.Load(cmd.Context(), path)
			if err != nil {
				return err
			}
			for _, t := range traces {
				facts = append(facts, t.Facts)
			}
		}
		if *asJSON {
			return cli.JSON(cmd.OutOrStdout(), facts)
		}
		table := cli.NewTable(cmd.OutOrStdout(),
			"TRACE", "REQUESTS", "STREAMS", "INPUT", "OUTPUT", "PEAK CONTEXT", "SECONDS", "PREFIX HITS")
		for _, f := range facts {
			table.Row(f.ID, f.Requests, f.StreamCount, f.InputTokens, f.OutputTokens, f.PeakContext, f.SpanSeconds,
				fmt.Sprintf("%.1f%%", 100*f.PrefixHitRatio))
		}
		return table.Flush()
	}
	return cmd
}
