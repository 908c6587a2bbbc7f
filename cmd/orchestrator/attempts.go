package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"gpusweep/internal/api"
	"gpusweep/internal/cli"
	"gpusweep/internal/job"
)

func attemptsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "attempts [ATTEMPT]", Short: "List the latest attempts, or show one with its stages, files and commands",
		Example: "  orchestrator attempts --node mia1-p01-g11 --traits kv-offload", Args: cobra.MaximumNArgs(1),
	}
	filter := crashFlags(cmd.Flags())
	return remote(cmd, func(ctx context.Context, s session, args []string) error {
		if len(args) == 1 {
			return show(s, printAttempt)(s.Attempt(ctx, job.AttemptID(args[0])))
		}
		return show(s, printAttempts)(s.Attempts(ctx, *filter))
	})
}

func printAttempt(w io.Writer, a *api.AttemptDetail) error {
	err := errors.Join(printAttempts(w, []job.Attempt{a.Attempt}), printStages(w, job.TimingOf(a.Attempt)))
	if len(a.EarlierLoads) > 0 {
		fmt.Fprintln(w, "\nEarlier loads on the same server:")
		err = errors.Join(err, printAttempts(w, a.EarlierLoads))
	}
	fmt.Fprintf(w, "\nFiles: %v\n", a.Files)
	if a.Plan != nil {
		for line := range strings.Lines("\n" + a.Plan.Script()) {
			cells := strings.Split(strings.TrimSuffix(line, "\n"), "\t") // a patch needs its tabs
			for i, cell := range cells {
				cells[i] = cli.Plain(cell)
			}
			fmt.Fprintln(w, strings.Join(cells, "\t"))
		}
	}
	return err
}

func printStages(w io.Writer, t job.Timing) error {
	if len(t.Stages) == 0 {
		return nil
	}
	fmt.Fprintln(w)
	table := cli.NewTable(w, "STAGE", "TIME", "SHARE")
	for _, s := range t.Stages {
		table.Row(s.Stage, time.Duration(s.Seconds*float64(time.Second)).Round(100*time.Millisecond),
			fmt.Sprintf("%.0f%%", 100*s.Share))
	}
	return table.Flush()
}

func printAttempts(w io.Writer, attempts []job.Attempt) error {
	table := cli.NewTable(w, "ATTEMPT", "JOB", "NODE", "PURPOSE", "STATE", "TOOK", "DETAIL")
	for _, a := range attempts {
		took, detail := "", activity(a)
		if a.EndedAt != nil {
			took = a.EndedAt.Sub(a.CreatedAt).Round(time.Second).String()
		}
		if a.Refunded || a.Void {
			detail += " (not counted)"
		}
		table.Row(a.ID, a.Job, whereItRan(a), a.Purpose, a.State, took, detail)
	}
	return table.Flush()
}
