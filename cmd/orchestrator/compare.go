package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"gpusweep/internal/api"
	"gpusweep/internal/cli"
	"gpusweep/internal/job"
	"gpusweep/internal/results"
)

func compareCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "compare BEFORE AFTER",
		Short:   `Show the change at each point that two sweeps share; "published" stands for the latest published results`,
		Example: "  orchestrator results compare published s12 --threshold 5 --format markdown",
		Args:    cobra.ExactArgs(2),
	}
	threshold := cmd.Flags().Float64("threshold", 0, "exit 1 if throughput, interactivity or an eval's score falls by more than this percentage")
	format := cmd.Flags().String("format", "table", "table or markdown")
	return remote(cmd, func(ctx context.Context, s session, args []string) error {
		if !(*threshold >= 0) {
			return cli.Usagef("--threshold is a percentage, 0 or above")
		}
		if *format != "table" && *format != "markdown" {
			return cli.Usagef("--format is table or markdown")
		}
		var sides [2][]job.Result
		for i, arg := range args {
			var err error
			if sides[i], err = resultsOf(ctx, s, arg); err != nil {
				return err
			}
		}
		c := results.Compare(sides[0], sides[1])
		if len(c.Points) == 0 {
			return fmt.Errorf("%s and %s have no point with a result in both", args[0], args[1])
		}
		if err := show(s, func(w io.Writer, c results.Comparison) error { return printComparison(w, c, *format == "markdown") })(c, nil); err != nil {
			return err
		}
		regressed := slices.DeleteFunc(c.Points, func(p results.PointChange) bool { return !p.Regressed(*threshold) })
		if cmd.Flags().Changed("threshold") && len(regressed) > 0 {
			return fmt.Errorf("%s fell by more than %v%%, starting with %s", count(len(regressed), "point"), *threshold, regressed[0].After)
		}
		return nil
	})
}

// resultsOf lists results with the latest first, which is the one that gets paired.
func resultsOf(ctx context.Context, s session, arg string) ([]job.Result, error) {
	query := api.ResultQuery{Published: true}
	if arg != "published" {
		t, err := parseTarget([]string{arg})
		if err != nil {
			return nil, err
		}
		query = api.ResultQuery{Sweep: t.sweep, Job: t.job}
	}
	found, err := s.Results(ctx, query)
	slices.Reverse(found)
	return found, err
}

func printComparison(w io.Writer, c results.Comparison, markdown bool) error {
	if slices.ContainsFunc(c.Points, func(p results.PointChange) bool { return slices.Contains(p.Marks, "simulated") }) {
		fmt.Fprintln(w, simulatedNotice)
	}
	table := cli.NewTableAs(w, markdown, "BEFORE", "AFTER", "MODEL", "ARM", "CONC", "THROUGHPUT", "INTERACTIVITY", "TTFT", "EVAL", "MARKS")
	for _, p := range c.Points {
		table.Row(p.Before, p.After, p.Point.ModelPrefix, p.Point.Shape(), p.Point.Conc,
			results.FormatChange(p.Throughput), results.FormatChange(p.Interactivity), results.FormatChange(p.TTFT), results.FormatChange(p.Score), strings.Join(p.Marks, ","))
	}
	err := table.Flush()
	if c.OnlyBefore+c.OnlyAfter > 0 {
		fmt.Fprintf(w, "Without a partner: %d before, %d after.\n", c.OnlyBefore, c.OnlyAfter)
	}
	return err
}
