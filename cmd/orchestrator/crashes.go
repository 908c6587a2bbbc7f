package main

import (
	"context"
	"io"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gpusweep/internal/cli"
	"gpusweep/internal/client"
	"gpusweep/internal/store"
)

func crashesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "crashes", Short: "Count failures by node and config, the most first",
		Example: "  orchestrator crashes --by traits --hours 48", Args: cobra.NoArgs,
	}
	by, filter := cmd.Flags().String("by", "config", "config or traits"), crashFlags(cmd.Flags())
	return remote(cmd, func(ctx context.Context, s session, _ []string) error {
		return show(s, printCrashes)(client.List[store.CrashCount](ctx, s.Client, "/crashes", append(filter(), "by", *by)...))
	})
}

// crashFlags registers the filters of the crash matrix, and returns their reader.
func crashFlags(f *pflag.FlagSet) func() []string {
	f.Int("hours", 24, "look back this far; 0 for all time")
	f.String("pool", "", "only this pool's nodes")
	f.String("node", "", "only this node")
	f.String("config", "", "only this config")
	f.String("traits", "", "only jobs with just these traits, or with none")
	f.String("class", "", "count only failures of this class")
	f.String("image", "", "only jobs with this image")
	return func() (query []string) {
		for _, name := range []string{"hours", "pool", "node", "config", "traits", "class", "image"} {
			query = append(query, name, f.Lookup(name).Value.String())
		}
		return query
	}
}

func printCrashes(w io.Writer, counts []store.CrashCount) error {
	slices.SortStableFunc(counts, func(a, b store.CrashCount) int { return b.Failed - a.Failed })
	table := cli.NewTable(w, "NODE", "WORK", "FAILED", "ATTEMPTS")
	for _, c := range counts {
		table.Row(c.Node, c.Work, c.Failed, c.Attempts)
	}
	return table.Flush()
}
