package main

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"gpusweep/internal/api"
	"gpusweep/internal/cli"
	"gpusweep/internal/job"
	"gpusweep/internal/request"
)

// addScheduleFlags adds the flags that make submit store its request as a schedule.
func (f *submitFlags) addScheduleFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.Schedule, "schedule", "",
		"queue nothing now, and make or replace the schedule of this `NAME`, which submits at the times of --cron")
	flags.StringVar(&f.Cron, "cron", "", `the times at which --schedule submits, as five cron fields such as "0 2 * * *"`)
	flags.StringVar(&f.Zone, "zone", "", "the time zone that --cron is read in, such as America/Los_Angeles (default UTC)")
}

func (f *submitFlags) setSchedule(ctx context.Context, s session, req *request.Request) error {
	if f.Schedule == "" || f.Cron == "" {
		return cli.Usagef("a schedule needs both --schedule and --cron")
	}
	if f.Watch || req.Key != "" {
		return cli.Usagef("--schedule queues nothing now, so it takes neither --watch nor --idempotency-key")
	}
	scheduled := api.ScheduleRequest{Cron: f.Cron, Zone: f.Zone, Request: *req}
	return show(s, func(w io.Writer, r *api.ScheduleReceipt) error {
		printReport(s.cmd, r.Report)
		s.cmd.PrintErrf("Each run queues %s, about %.1f node-hours.\n", count(r.Points, "point"), r.NodeHours)
		return printSchedule(w, &r.Schedule)
	})(s.SetSchedule(ctx, f.Schedule, scheduled))
}

func schedulesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "schedules", Short: "List, pause, resume or remove the schedules that submit --schedule makes", Args: cobra.NoArgs,
		Example: "  orchestrator schedules",
	}
	cmd.AddCommand(
		scheduleCommand("pause", "Keep a schedule from running until it is resumed", (*api.Client).PauseSchedule, printSchedule),
		scheduleCommand("resume", "Let a paused schedule run again, from its next time on", (*api.Client).ResumeSchedule, printSchedule),
		scheduleCommand("remove", "Remove a schedule, and keep its sweeps", (*api.Client).RemoveSchedule, printRemovedSchedule),
	)
	return remote(cmd, func(ctx context.Context, s session, _ []string) error {
		return show(s, printSchedules)(s.Schedules(ctx))
	})
}

// A scheduleAction is a method of the client that changes the schedule of a name.
type scheduleAction func(*api.Client, context.Context, string) (*job.Schedule, error)

func scheduleCommand(verb, short string, act scheduleAction, report func(io.Writer, *job.Schedule) error) *cobra.Command {
	cmd := &cobra.Command{Use: verb + " NAME", Short: short, Example: "  orchestrator schedules " + verb + " nightly", Args: cobra.ExactArgs(1)}
	return remote(cmd, func(ctx context.Context, s session, args []string) error {
		return show(s, report)(act(s.Client, ctx, args[0]))
	})
}

func printRemovedSchedule(w io.Writer, schedule *job.Schedule) error {
	_, err := fmt.Fprintln(w, "removed", schedule.Name)
	return err
}

func printSchedule(w io.Writer, schedule *job.Schedule) error {
	return printSchedules(w, []job.Schedule{*schedule})
}

func printSchedules(w io.Writer, schedules []job.Schedule) error {
	const layout = "2006-01-02 15:04 MST"
	table := cli.NewTable(w, "NAME", "CRON", "ZONE", "OWNER", "NEXT", "LAST")
	for _, s := range schedules {
		zone, err := time.LoadLocation(s.Zone)
		if err != nil { // the orchestrator knows a zone that this machine does not
			zone = time.UTC
		}
		next := "paused"
		if s.NextAt != nil {
			next = s.NextAt.In(zone).Format(layout)
		}
		last := ""
		if s.LastAt != nil {
			last = s.LastAt.In(zone).Format(layout) + ", " + s.LastOutcome
		}
		table.Row(s.Name, s.Cron, s.Zone, s.Owner, next, last)
	}
	return table.Flush()
}
