package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"gpusweep/internal/analysis"
	"gpusweep/internal/api"
	"gpusweep/internal/cli"
	"gpusweep/internal/job"
	"gpusweep/internal/request"
	"gpusweep/internal/strategy"
)

// questionFlags are the flags of `submit` that make a grid, repeat it, or start a search.
type questionFlags struct {
	cmd       *cobra.Command
	objective string
	bisection request.Bisection
}

func addQuestionFlags(cmd *cobra.Command, options *request.Options) *questionFlags {
	q := &questionFlags{cmd: cmd}
	f := cmd.Flags()
	f.Func("vary", "run each value of `NAME=A,B`, where NAME is a flag of the server, env.VARIABLE, image or conc; "+
		"give it again to make a grid", func(text string) error {
		name, values, ok := strings.Cut(text, "=")
		if !ok {
			return errors.New("expected NAME=A,B")
		}
		options.Vary = append(options.Vary, request.Axis{Name: strings.TrimSpace(name), Values: splitValues(values)})
		return nil
	})
	f.IntVar(&options.Repeat, "repeat", 0,
		"run each point this many times, on different nodes where there are enough")
	f.BoolVar(&options.Search.Frontier, "frontier", false,
		"skip the points that a measured point is predicted to beat on both axes")
	f.StringVar(&q.objective, "slo", "",
		"find each arm's highest concurrency within this `OBJECTIVE`, such as 'p90 ttft < 2s'")
	f.StringSliceVar(&q.bisection.Images, "bisect", nil,
		"find the first of these `IMAGES`, oldest first, that crashes or is slower")
	f.Float64Var(&q.bisection.Threshold, "bisect-threshold", strategy.DefaultSlowdown,
		"with --bisect, the fall in throughput or interactivity, in percent, that makes an image bad")
	return q
}

// apply puts the question into the options.
func (q *questionFlags) apply(options *request.Options) error {
	given := q.cmd.Flags().Changed
	if given("repeat") && options.Repeat < 1 {
		return cli.Usagef("--repeat must be at least 1")
	}
	if given("bisect-threshold") && (!given("bisect") || q.bisection.Threshold <= 0) {
		return cli.Usagef("--bisect-threshold is a percentage above 0, and needs --bisect")
	}
	if given("slo") {
		options.Search.SLO = &request.SLO{Objective: q.objective}
	}
	if given("bisect") {
		for i, image := range q.bisection.Images {
			q.bisection.Images[i] = strings.TrimSpace(image)
		}
		options.Search.Bisect = &q.bisection
	}
	if err := strategy.Validate(options.Search); err != nil {
		return cli.Usagef("%w", err)
	}
	return nil
}

// splitValues splits a list at its commas, apart from those inside brackets or double quotes, as in a JSON value.
func splitValues(list string) []string {
	var values []string
	var start, depth int
	quoted := false
	for i, char := range list {
		switch {
		case char == '"':
			quoted = !quoted
		case quoted:
		case char == '{' || char == '[':
			depth++
		case char == '}' || char == ']':
			depth--
		case char == ',' && depth == 0:
			values = append(values, list[start:i])
			start = i + 1
		}
	}
	values = append(values, list[start:])
	for i, value := range values {
		value = strings.TrimSpace(value)
		if len(value) >= 2 && strings.Count(value, `"`) == 2 && value[0] == '"' && value[len(value)-1] == '"' {
			value = value[1 : len(value)-1]
		}
		values[i] = value
	}
	return values
}

// printAnswers prints what a sweep's search has found, if it has one.
func printAnswers(ctx context.Context, s session, sweep *job.Sweep) error {
	if !sweep.Searches {
		return nil
	}
	search, err := s.Search(ctx, sweep.ID)
	if err != nil {
		return err
	}
	for _, answer := range search.Answers {
		progress := ""
		if !answer.Final && !sweep.State.Ended() {
			progress = " (so far)"
		}
		fmt.Fprintln(s.out, cli.Plain(fmt.Sprintf("%s%s: %s", answer.Subject, progress, answer.Text)))
	}
	return nil
}

func bestCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "best SWEEP",
		Short:   "Rank a sweep's arms by their throughput at an interactivity",
		Example: "  orchestrator results best s12 --interactivity 50",
		Args:    cobra.ExactArgs(1),
	}
	interactivity := cmd.Flags().Float64("interactivity", 0, "the output tokens per second that each user must get")
	return remote(cmd, func(ctx context.Context, s session, args []string) error {
		var id job.SweepID
		if err := parseID(&id, args[0]); err != nil {
			return err
		}
		if !(*interactivity > 0) {
			return cli.Usagef("--interactivity is required, in tokens per second per user")
		}
		return show(s, func(w io.Writer, rankings *api.List[analysis.ArmRanking]) error {
			if len(rankings.Items) == 0 {
				return fmt.Errorf("%s has no results of a load yet", id)
			}
			for _, ranking := range rankings.Items {
				if err := printRanking(w, ranking, *interactivity); err != nil {
					return err
				}
			}
			return nil
		})(s.BestArms(ctx, id, *interactivity))
	})
}

func printRanking(w io.Writer, ranking analysis.ArmRanking, interactivity float64) error {
	workload := cli.Plain(ranking.Workload)
	if len(ranking.Arms) == 0 {
		fmt.Fprintf(w, "%s: no arm reaches %g tok/s/user\n", workload, interactivity)
	} else {
		fmt.Fprintf(w, "%s: the best at %g tok/s/user is %s\n", workload, interactivity, cli.Plain(ranking.Arms[0].Arm))
		if err := printRankedArms(w, ranking.Arms); err != nil {
			return err
		}
		if len(ranking.TooSlow) > 0 {
			fmt.Fprintln(w, "Too slow at every point:", cli.Plain(strings.Join(ranking.TooSlow, "; ")))
		}
	}
	if len(ranking.OtherWork) > 0 {
		fmt.Fprintln(w, "Left out, because the work done was not the work asked for:",
			cli.Plain(strings.Join(ranking.OtherWork, "; ")))
	}
	return nil
}

func printRankedArms(w io.Writer, arms []analysis.RankedArm) error {
	table := cli.NewTable(w, "CONFIG", "ARM", analysis.Throughput.Heading, "OF THE BEST", "FROM", "MARKS")
	for _, arm := range arms {
		from := fmt.Sprint("conc ", arm.Concs[0])
		if len(arm.Concs) == 2 {
			from = fmt.Sprintf("between conc %d and %d", arm.Concs[0], arm.Concs[1])
		}
		share := fmt.Sprintf("%.0f%%", 100*arm.ThroughputPerGPU/arms[0].ThroughputPerGPU)
		table.Row(arm.Config, arm.Arm, fmt.Sprintf("%.0f", arm.ThroughputPerGPU), share, from, arm.Marks.Join(","))
	}
	return table.Flush()
}
