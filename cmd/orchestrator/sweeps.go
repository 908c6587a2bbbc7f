package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"gpusweep/internal/cli"
	"gpusweep/internal/client"
	"gpusweep/internal/job"
)

func sweepsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "sweeps [SWEEP]", Short: "List sweeps, or show one", Example: "  orchestrator sweeps s12 --watch", Args: cobra.MaximumNArgs(1)}
	follow := cmd.Flags().Bool("watch", false, "follow SWEEP, and exit with its outcome")
	return remote(cmd, func(ctx context.Context, s session, args []string) error {
		if len(args) == 0 && !*follow {
			return show(s, printSweeps)(client.List[job.Sweep](ctx, s.Client, "/sweeps"))
		}
		var id job.SweepID
		if err := parseID(&id, strings.Join(args, "")); err != nil {
			return err
		}
		if *follow {
			return watch(ctx, s, id)
		}
		if err := show(s, printSweep)(client.Get[job.Sweep](ctx, s.Client, "/sweeps/"+id.String())); err != nil || s.asJSON {
			return err
		}
		timing, err := client.Get[job.Timing](ctx, s.Client, "/sweeps/"+id.String()+"/timing")
		if err != nil {
			return err
		}
		if timing.SecondsLeft > 0 {
			fmt.Fprintln(s.out, "Time left: about", time.Duration(timing.SecondsLeft)*time.Second)
		}
		return printStages(s.out, *timing)
	})
}

func printSweep(w io.Writer, s *job.Sweep) error {
	err := printSweeps(w, []job.Sweep{*s})
	if s.Link != "" {
		fmt.Fprintln(w, "Link:", cli.Plain(s.Link))
	}
	if s.Commit != "" {
		fmt.Fprintln(w, "Commit:", cli.Plain(s.Commit))
	}
	if s.PublishedAt != nil {
		fmt.Fprintln(w, "Published", humanize.Time(*s.PublishedAt), "by", cli.Plain(s.PublishedBy))
	}
	return err
}

func printSweeps(w io.Writer, sweeps []job.Sweep) error {
	table := cli.NewTable(w, "SWEEP", "STATE", "JOBS", "SUBMITTED", "BY", "DESCRIPTION")
	for _, s := range sweeps {
		table.Row(s.ID, s.State, tally(s.Jobs), humanize.Time(s.CreatedAt), s.Submitter, s.Description)
	}
	return table.Flush()
}

func tally(t job.Tally) string {
	var parts []string
	for i, n := range []int{t.Succeeded, t.Failed, t.Cancelled, t.Running, t.Queued} {
		if n > 0 {
			parts = append(parts, fmt.Sprint(n, " ", []job.State{job.Succeeded, job.Failed, job.Cancelled, job.Running, job.Queued}[i]))
		}
	}
	return strings.Join(parts, ", ")
}

// A target is the sweep or the job that an argument names, as text for a query.
type target struct{ sweep, job string }

func parseTarget(args []string) (target, error) {
	switch arg := strings.Join(args, ""); {
	case len(args) == 0:
		return target{}, nil
	case new(job.SweepID).UnmarshalText([]byte(arg)) == nil:
		return target{sweep: arg}, nil
	case new(job.ID).UnmarshalText([]byte(arg)) == nil:
		return target{job: arg}, nil
	default:
		return target{}, cli.Usagef("%q is neither a sweep, like s12, nor a job, like j345", arg)
	}
}

func cancelCommand() *cobra.Command { return actionCommand("cancel", "Cancel a sweep or a job") }
func retryCommand() *cobra.Command {
	return actionCommand("retry", "Queue failed and cancelled jobs again, and lift any block on their arms")
}

func actionCommand(action, short string) *cobra.Command {
	cmd := &cobra.Command{Use: action + " SWEEP|JOB", Short: short, Example: "  orchestrator " + action + " s12", Args: cobra.ExactArgs(1)}
	return remote(cmd, func(ctx context.Context, s session, args []string) error {
		t, err := parseTarget(args)
		switch {
		case err != nil:
			return err
		case t.job != "":
			return show(s, printJob)(client.Send[job.Job](ctx, s.Client, http.MethodPost, "/jobs/"+t.job+"/"+action, struct{}{}))
		}
		return show(s, printSweep)(client.Send[job.Sweep](ctx, s.Client, http.MethodPost, "/sweeps/"+t.sweep+"/"+action, struct{}{}))
	})
}
