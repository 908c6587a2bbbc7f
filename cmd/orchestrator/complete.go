package main

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"gpusweep/internal/cli"
	"gpusweep/internal/client"
	"gpusweep/internal/server/httpapi"
)

// completer completes the sweeps, nodes or pools that a command's usage line asks for.
func completer(connect func() (*client.Client, error)) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, _ string) (names []cobra.Completion, _ cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), 2*time.Second)
		defer cancel()
		err := cli.Resolve(cmd)
		c, connectErr := connect()
		for word, path := range map[string]string{"SWEEP": "/sweeps?limit=30", "NODE": "/nodes", "POOL": "/pools"} {
			if err != nil || connectErr != nil || !strings.Contains(cmd.Use, word) {
				continue
			}
			if list, err := client.Get[httpapi.List[struct{ ID, Name, State string }]](ctx, c, path); err == nil {
				for _, item := range list.Items {
					names = append(names, cobra.CompletionWithDesc(item.ID+item.Name, item.State))
				}
			}
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}
