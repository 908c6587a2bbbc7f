package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"gpusweep/internal/api"
	"gpusweep/internal/cli"
	"gpusweep/internal/fleet"
)

func poolsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "pools", Short: "List pools, with their held and blocked work and any outage",
		Example: "  orchestrator pools --json", Args: cobra.NoArgs,
	}
	cmd.AddCommand(referenceCommand(), resumeCommand())
	return remote(cmd, func(ctx context.Context, s session, _ []string) error {
		return show(s, printPools)(s.Pools(ctx))
	})
}

func referenceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "reference POOL JOB|none", Short: "Name the short job that each node reruns, to check its speed", Args: cobra.ExactArgs(2),
		Example: "  orchestrator pools reference cluster:b300-nv j345",
	}
	return remote(cmd, func(ctx context.Context, s session, args []string) error {
		var reference api.Reference
		if args[1] != "none" {
			if err := parseID(&reference.Job, args[1]); err != nil {
				return err
			}
		}
		return show(s, printPool)(s.SetReference(ctx, args[0], reference))
	})
}

func resumeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "resume POOL", Short: "End a pause or incident without waiting for a good job to pass",
		Example: "  orchestrator pools resume cluster:b300-nv --reason 'the registry is back'", Args: cobra.ExactArgs(1),
	}
	reason := cmd.Flags().String("reason", "", "why, for the pool's history")
	cli.Require(cmd, "reason")
	return remote(cmd, func(ctx context.Context, s session, args []string) error {
		order := fleet.Order{Reason: *reason, By: username()}
		return show(s, printPool)(s.Resume(ctx, args[0], order))
	})
}

func printPool(w io.Writer, p *fleet.Pool) error { return printPools(w, []fleet.Pool{*p}) }

func printPools(w io.Writer, pools []fleet.Pool) error {
	table := cli.NewTable(w, "POOL", "STATE", "REFERENCE", "HOLDS")
	var evidence []string
	for _, p := range pools {
		reference := ""
		if p.Reference != 0 {
			reference = p.Reference.String()
		}
		table.Row(p.Name, cmp.Or(p.Outage.State, "running"), reference, len(p.Holds))
		if p.Outage.State != "" {
			evidence = append(evidence, p.Outage.Evidence)
		}
		for _, h := range p.Holds {
			evidence = append(evidence, h.Evidence)
		}
	}
	err := table.Flush()
	for _, sentence := range evidence {
		fmt.Fprintf(w, "\n%s\n", cli.Plain(sentence))
	}
	return err
}

func eventsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "events [NODE|POOL|ARM|IMAGE]", Short: "List changes of verdict with their evidence, the latest first",
		Example: "  orchestrator events mia1-p01-g11", Args: cobra.MaximumNArgs(1),
	}
	return remote(cmd, func(ctx context.Context, s session, args []string) error {
		return show(s, printEvents)(s.Events(ctx, cmp.Or(args...)))
	})
}

func printEvents(w io.Writer, events []fleet.Event) error {
	table := cli.NewTable(w, "TIME", "STATE", "EVIDENCE")
	for _, e := range events {
		table.Row(e.At.Local().Format(time.DateTime), e.State, e.Evidence)
	}
	return table.Flush()
}
