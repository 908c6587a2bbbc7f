package main

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"gpusweep/internal/cli"
	"gpusweep/internal/client"
	"gpusweep/internal/store"
)

func crashesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "crashes", Short: "Count failures by node and config, the most first",
		Example: "  orchestrator crashes --by traits --hours 48", Args: cobra.NoArgs,
	}
	var filter store.CrashFilter
	f := cmd.Flags()
	by := f.String("by", "config", "config or traits")
	f.IntVar(&filter.Hours, "hours", 24, "look back this far; 0 for all time")
	f.StringVar(&filter.Pool, "pool", "", "only this pool's nodes")
	f.StringVar(&filter.Class, "class", "", "count only failures of this class")
	f.StringVar(&filter.Image, "image", "", "only jobs with this image")
	return remote(cmd, func(ctx context.Context, s session, _ []string) error {
		return show(s, printCrashes)(client.List[store.CrashCount](ctx, s.Client, "/crashes",
			"by", *by, "hours", fmt.Sprint(filter.Hours), "pool", filter.Pool, "class", filter.Class, "image", filter.Image))
	})
}

func printCrashes(w io.Writer, counts []store.CrashCount) error {
	slices.SortStableFunc(counts, func(a, b store.CrashCount) int { return b.Failed - a.Failed })
	table := cli.NewTable(w, "NODE", "WORK", "FAILED", "ATTEMPTS")
	for _, c := range counts {
		table.Row(c.Node, c.Work, c.Failed, c.Attempts)
	}
	return table.Flush()
}
