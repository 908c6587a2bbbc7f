package main

import (
	"fmt"
	"io"
	"runtime/debug"

	"github.com/spf13/cobra"

	"gpusweep/internal/cli"
	"gpusweep/internal/sim/scenario"
)

// gcPercent lets the heap grow to many times its live size. A run keeps only a few
// megabytes, so the default would spend a fifth of the time collecting garbage.
const gcPercent = 1000

func scenarioCommand() *cobra.Command {
	var (
		seeds     int
		firstSeed uint64
		asJSON    bool
	)
	cmd := &cobra.Command{
		Use:     "scenario NAME|all",
		Short:   "Run the real scheduler and health code against known faults, in virtual time",
		Long:    "Run the real scheduler and health code against known faults, in virtual time.\n",
		Example: "  simfleet scenario offload-only --seeds 200",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if seeds < 1 {
				return cli.Usagef("--seeds must be at least 1")
			}
			chosen := scenario.All
			if args[0] != "all" {
				s, err := scenario.Named(args[0])
				if err != nil {
					return cli.Usagef("%w", err)
				}
				chosen = []scenario.Scenario{s}
			}
			debug.SetGCPercent(gcPercent)
			var reports []scenario.Report
			for i, s := range chosen {
				if err := cmd.Context().Err(); err != nil {
					return err
				}
				if len(chosen) > 1 && !asJSON {
					fmt.Fprintf(cmd.ErrOrStderr(), "Running %s, %d of %d.\n", s.Name, i+1, len(chosen))
				}
				reports = append(reports, s.Run(firstSeed, seeds))
			}
			switch {
			case asJSON && len(reports) == 1:
				return cli.JSON(cmd.OutOrStdout(), reports[0])
			case asJSON:
				return cli.JSON(cmd.OutOrStdout(), reports)
			}
			return printReports(cmd.OutOrStdout(), reports, seeds)
		},
	}
	for _, s := range scenario.All {
		cmd.Long += fmt.Sprintf("\n  %-20s%s", s.Name, s.About)
		cmd.ValidArgs = append(cmd.ValidArgs, s.Name)
	}
	cmd.Flags().IntVar(&seeds, "seeds", 200, "number of runs")
	cmd.Flags().Uint64Var(&firstSeed, "first-seed", 1, "seed of the first run")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func printReports(out io.Writer, reports []scenario.Report, seeds int) error {
	fmt.Fprintf(out, "Simulated means of %d runs, as gpusweep / three strikes / no policy.\n", seeds)
	table := cli.NewTable(out,
		"SCENARIO", "ATTEMPTS LOST", "P95", "HEALTHY NODES EXCLUDED", "ATTEMPTS ON BAD WORK", "GOOD JOBS LOST")
	for _, r := range reports {
		table.Row(r.Scenario,
			fmt.Sprintf("%.1f / %.1f / %.0f", r.LostAttempts, r.Strikes.LostAttempts, r.None.LostAttempts), r.LostP95,
			fmt.Sprintf("%.3f / %.2f / %.0f", r.FalseExclusions, r.Strikes.FalseExclusions, r.None.FalseExclusions),
			fmt.Sprintf("%.0f / %.0f / %.0f", r.BadWorkAttempts, r.Strikes.BadWorkAttempts, r.None.BadWorkAttempts),
			fmt.Sprintf("%.2f / %.1f / %.1f", r.GoodJobsLost, r.Strikes.GoodJobsLost, r.None.GoodJobsLost))
	}
	return table.Flush()
}
