package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"gpusweep/internal/cli"
	"gpusweep/internal/load/trace"
	"gpusweep/internal/load/workload"
)

func tracesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "traces FILE...",
		Short:   "Check workload files or AgentX's traces, and describe them",
		Example: "  agent traces chats.jsonl\n  agent traces traces/*.json --json",
		Args:    cobra.MinimumNArgs(1),
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var traces []trace.Facts
		var workloads []workload.Facts
		for _, path := range args {
			facts, err := workload.Describe(path, workload.Whole)
			if err != nil {
				return err
			}
			if facts.Format != workload.AgentX {
				workloads = append(workloads, facts)
				continue
			}
			corpus, err := trace.Load(cmd.Context(), facts.Path)
			if err != nil {
				return err
			}
			for _, t := range corpus {
				traces = append(traces, t.Facts)
			}
		}
		for _, f := range workloads {
			if f.Unusable > 0 {
				cmd.PrintErrf("%s: left out: %s\n", f.Path, f.LeftOut)
			}
		}
		out := cmd.OutOrStdout()
		switch {
		case len(traces) > 0 && len(workloads) > 0:
			return cli.Usagef("AgentX's traces and other workloads have different facts; describe them apart")
		case *asJSON && len(traces) > 0:
			return cli.JSON(out, traces)
		case *asJSON:
			return cli.JSON(out, workloads)
		case len(traces) > 0:
			return printTraces(out, traces)
		}
		return printWorkloads(out, workloads)
	}
	return cmd
}

func printTraces(out io.Writer, facts []trace.Facts) error {
	table := cli.NewTable(out,
		"TRACE", "REQUESTS", "STREAMS", "INPUT", "OUTPUT", "PEAK CONTEXT", "SECONDS", "PREFIX HITS")
	for _, f := range facts {
		table.Row(f.ID, f.Requests, f.StreamCount, f.InputTokens, f.OutputTokens, f.PeakContext, f.SpanSeconds,
			fmt.Sprintf("%.1f%%", 100*f.PrefixHitRatio))
	}
	return table.Flush()
}

func printWorkloads(out io.Writer, facts []workload.Facts) error {
	table := cli.NewTable(out,
		"FILE", "FORMAT", "REQUESTS", "ROWS LEFT OUT", "SESSIONS", "INPUT", "OUTPUT", "SECONDS", "PREFIX HITS")
	for _, f := range facts {
		hits := "-"
		if f.ReusableTokens != nil {
			hits = fmt.Sprintf("%.1f%%", 100*float64(*f.ReusableTokens)/float64(*f.InputTokens))
		}
		table.Row(f.Path, f.Format, f.Requests, f.Unusable, known(f.Sessions), known(f.InputTokens),
			known(f.OutputTokens), known(f.SpanSeconds), hits)
	}
	return table.Flush()
}

// known writes a fact that a format may not have.
func known[T int | float64](fact *T) string {
	if fact == nil {
		return "-"
	}
	return fmt.Sprint(*fact)
}
