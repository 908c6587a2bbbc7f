package main

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"gpusweep/internal/api"
	"gpusweep/internal/cli"
)

// completer completes the sweeps, nodes or pools that a command's usage line asks for.
func completer(readServer func() (cli.Server, error)) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if err := cli.Resolve(cmd); err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		client, err := connect(readServer)
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), 2*time.Second)
		defer cancel()
		return completions(ctx, client, cmd.Use), cobra.ShellCompDirectiveNoFileComp
	}
}

// completions ignores errors, since a shell has nowhere to show them.
func completions(ctx context.Context, client *api.Client, usage string) []cobra.Completion {
	var names []cobra.Completion
	if strings.Contains(usage, "SWEEP") {
		sweeps, _ := client.LatestSweeps(ctx, 30)
		for _, sweep := range sweeps {
			names = append(names, cobra.CompletionWithDesc(sweep.ID.String(), string(sweep.State)))
		}
	}
	if strings.Contains(usage, "NODE") {
		nodes, _ := client.Nodes(ctx)
		for _, n := range nodes {
			names = append(names, cobra.CompletionWithDesc(n.Name, string(n.State)))
		}
	}
	if strings.Contains(usage, "POOL") {
		pools, _ := client.Pools(ctx)
		for _, pool := range pools {
			names = append(names, pool.Name)
		}
	}
	return names
}
