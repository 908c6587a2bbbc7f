package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gpusweep/internal/cli"
	"gpusweep/internal/fleet"
)

func crashesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "crashes", Short: "Count failures by node and config, the most first",
		Example: "  orchestrator crashes --by traits --hours 48", Args: cobra.NoArgs,
	}
	by := cmd.Flags().String("by", "config",
		"count each node's failures by config or by traits, or group all nodes' failures by fingerprint")
	filter := crashFlags(cmd.Flags())
	return remote(cmd, func(ctx context.Context, s session, _ []string) error {
		if *by == "fingerprint" {
			return show(s, printCrashGroups)(s.CrashGroups(ctx, *filter))
		}
		return show(s, printCrashes)(s.Crashes(ctx, *filter, *by))
	})
}

// crashFlags registers the filters of the crash matrix, which are set once the command runs.
func crashFlags(f *pflag.FlagSet) *fleet.CrashFilter {
	filter := new(fleet.CrashFilter)
	f.IntVar(&filter.Hours, "hours", 24, "look back this many hours; 0 for all time")
	f.StringVar(&filter.Pool, "pool", "", "only this pool's nodes")
	f.StringVar(&filter.Node, "node", "", "only this node")
	f.StringVar(&filter.Config, "config", "", "only this config")
	f.StringVar(&filter.Traits, "traits", "", "only jobs with exactly these traits, joined by commas, or with none")
	f.StringVar(&filter.Class, "class", "", "count only failures of this class")
	f.StringVar(&filter.Image, "image", "", "only jobs with this image")
	f.StringVar(&filter.Fingerprint, "fingerprint", "", "count only failures with this fingerprint")
	return filter
}

func printCrashes(w io.Writer, counts []fleet.CrashCount) error {
	slices.SortStableFunc(counts, func(a, b fleet.CrashCount) int { return b.Failed - a.Failed })
	table := cli.NewTable(w, "NODE", "WORK", "FAILED", "ATTEMPTS")
	for _, c := range counts {
		table.Row(c.Node, c.Work, c.Failed, c.Attempts)
	}
	return table.Flush()
}

func printCrashGroups(w io.Writer, groups []fleet.CrashGroup) error {
	table := cli.NewTable(w, "FINGERPRINT", "FAILED", "NODES", "CONFIGS", "CLASS", "LATEST LINE")
	for _, g := range groups {
		line := fmt.Sprintf("%.160s", g.Evidence)
		table.Row(g.Fingerprint, g.Failed, nameOrCount(g.Nodes), nameOrCount(g.Configs), g.Class, line)
	}
	return table.Flush()
}

// nameOrCount returns the only name in a list, or else how many there are.
func nameOrCount(names []string) string {
	if len(names) == 1 {
		return names[0]
	}
	return strconv.Itoa(len(names))
}
