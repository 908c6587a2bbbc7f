package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"gpusweep/internal/analysis"
	"gpusweep/internal/api"
	"gpusweep/internal/cli"
	"gpusweep/internal/conclusion"
	"gpusweep/internal/job"
)

func bestCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "best SWEEP",
		Short:   "Rank a sweep's arms by their throughput at an interactivity, or by their goodput",
		Example: "  orchestrator results best s12 --interactivity 50\n  orchestrator results best s12 --by goodput",
		Args:    cobra.ExactArgs(1),
	}
	var contest conclusion.Contest
	cmd.Flags().Float64Var(&contest.Interactivity, "interactivity", 0,
		"the output tokens per second that each user must get")
	cmd.Flags().StringVar(&contest.By, "by", analysis.Throughput.Name,
		"rank by this `FIGURE` for each GPU: throughput, output, goodput, rate or in-flight")
	return remote(cmd, func(ctx context.Context, s session, args []string) error {
		var id job.SweepID
		if err := parseID(&id, args[0]); err != nil {
			return err
		}
		if _, err := analysis.FigureToRank(contest); err != nil {
			return cli.Usagef("check --by and --interactivity: %w", err)
		}
		return show(s, func(w io.Writer, rankings *api.List[conclusion.ArmRanking]) error {
			if len(rankings.Items) == 0 {
				return fmt.Errorf("%s has no results of a load with a figure for %s yet", id, contest.By)
			}
			for _, ranking := range rankings.Items {
				if err := printRanking(w, ranking, contest); err != nil {
					return err
				}
			}
			return nil
		})(s.BestArms(ctx, id, contest))
	})
}

func printRanking(w io.Writer, ranking conclusion.ArmRanking, contest conclusion.Contest) error {
	var terms string
	if contest.By != analysis.Throughput.Name {
		terms = " by " + contest.By
	}
	if contest.Interactivity > 0 {
		terms += fmt.Sprintf(" at %g tok/s/user", contest.Interactivity)
	}
	list := func(lead string, arms []string) {
		if len(arms) > 0 {
			fmt.Fprintln(w, lead, cli.Plain(strings.Join(arms, "; ")))
		}
	}
	switch {
	case len(ranking.Arms)+len(ranking.TooSlow) == 0 && len(ranking.Flagged)+len(ranking.OtherWork) > 0:
		fmt.Fprintf(w, "%s: no arm can be ranked\n", cli.Plain(ranking.Workload))
	case len(ranking.Arms) == 0 && contest.Interactivity > 0:
		fmt.Fprintf(w, "%s: no arm reaches %g tok/s/user\n", cli.Plain(ranking.Workload), contest.Interactivity)
	case len(ranking.Arms) == 0:
		fmt.Fprintf(w, "%s: no arm has any %s\n", cli.Plain(ranking.Workload), contest.By)
	default:
		var doubt string
		if ranking.Leads == job.CannotTell {
			doubt = ", but its lead is within the noise"
		}
		fmt.Fprintln(w, cli.Plain(fmt.Sprintf("%s: the best%s is %s%s",
			ranking.Workload, terms, ranking.Arms[0].Arm, doubt)))
		if err := printRankedArms(w, ranking); err != nil {
			return err
		}
	}
	list(fmt.Sprintf("These runs cannot tell it from the following, though --repeat %d may:", ranking.RunsToSettle),
		ranking.Rivals)
	list("Too slow at every point:", ranking.TooSlow)
	list("Left out, because the work done was not the work asked for:", ranking.OtherWork)
	list("Left out, because their results are flagged:", ranking.Flagged)
	return nil
}

func printRankedArms(w io.Writer, ranking conclusion.ArmRanking) error {
	table := cli.NewTable(w, "CONFIG", "ARM", ranking.Heading, "OF THE BEST", "FROM", "MARKS")
	for _, arm := range ranking.Arms {
		from := arm.Levels[0]
		if len(arm.Levels) == 2 {
			_, second, _ := strings.Cut(arm.Levels[1], " ")
			from = "between " + from + " and " + second
		}
		share := fmt.Sprintf("%.0f%%", 100*arm.Value/ranking.Arms[0].Value)
		table.Row(arm.Config, arm.Arm, analysis.FormatAmount(arm.Value), share, from, arm.Marks.Join(","))
	}
	if err := table.Flush(); err != nil {
		return err
	}
	if slices.ContainsFunc(ranking.Arms, func(a conclusion.RankedArm) bool { return a.Marks.Has(job.MarkSimulated) }) {
		fmt.Fprintln(w, simulatedNotice)
	}
	return nil
}
