package main

import (
	"errors"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"gpusweep/internal/agent/host"
	"gpusweep/internal/cli"
)

func doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "doctor",
		Short:   "Run the checks that precede every attempt",
		Example: "  agent doctor --site /etc/gpusweep/site.yaml",
		Args:    cobra.NoArgs,
	}
	readHost := hostFlags(cmd.Flags())
	asJSON := cmd.Flags().Bool("json", false, "print the checks as JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		machine, err := readHost()
		if err != nil {
			return err
		}
		checks := machine.Doctor(cmd.Context())
		if err := printChecks(cmd.OutOrStdout(), checks, *asJSON); err != nil {
			return err
		}
		if slices.ContainsFunc(checks, func(c host.Check) bool { return c.Problem != "" }) {
			return errors.New("this host would take no jobs")
		}
		return nil
	}
	return cmd
}

func printChecks(w io.Writer, checks []host.Check, asJSON bool) error {
	if asJSON {
		return cli.JSON(w, checks)
	}
	table := cli.NewTable(w, "CHECK", "RESULT", "FIX")
	for _, check := range checks {
		table.Row(check.Name, check.Result(), check.Fix)
	}
	return table.Flush()
}
