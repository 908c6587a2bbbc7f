package main

import (
	"encoding/json"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"gpusweep/internal/cli"
	"gpusweep/internal/failure"
	"gpusweep/internal/submission"
)

func expandCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "expand " + modes,
		Short:   "Print the rows of master files, as InferenceX's generator does",
		Example: "  orchestrator expand test-config --config-files nvidia-master.yaml amd-master.yaml --config-keys 'kimik3*' --no-evals",
	}
	flags := selectionFlags(cmd)
	cli.Group(cmd.Flags(), configsGroup, func() {
		flags.addCheckoutFlags(cmd)
		flags.addSkipFlag(cmd.Flags())
	})
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		req, err := flags.read(cmd.Context(), args)
		if err != nil {
			return err
		}
		rows, warnings, err := req.Expand()
		printWarnings(cmd, warnings)
		if err != nil {
			return err
		}
		return json.NewEncoder(cmd.OutOrStdout()).Encode(rows)
	}
	return cmd
}

func lintCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "lint " + modes + " " + waysIn,
		Short:   "Run the checks of a submission, without submitting",
		Example: "  orchestrator lint -f sweep.yaml\n  orchestrator lint --config-files configs/sweeps/kimik2.6-b300.yaml",
	}
	flags := sweepFlags(cmd)
	flags.addSearchFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		req, err := flags.read(cmd.Context(), args)
		if err != nil {
			return err
		}
		library, err := submission.Library("")
		if err != nil {
			return err
		}
		prepared, err := submission.Prepare(*req, library)
		if err != nil {
			printWarnings(cmd, submission.WarningsOf(err))
			return err
		}
		printReport(cmd, prepared.Report)
		lost, err := req.LostArms()
		printWarnings(cmd, lost)
		return err
	}
	return cmd
}

func classifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "classify FILE|-",
		Short:   "Say what kind of failure a log shows",
		Example: "  cat server.log kernel.log | orchestrator classify -",
		Args:    cobra.ExactArgs(1),
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	paths := cmd.Flags().StringArray("signatures", nil, "files of signatures to add to the built-in ones")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		extra, err := readFiles(*paths)
		if err != nil {
			return err
		}
		catalog, err := failure.Load(extra...)
		if err != nil {
			return err
		}
		log := os.Stdin
		if args[0] != "-" {
			if log, err = os.Open(args[0]); err != nil {
				return err
			}
			defer log.Close()
		}
		c := catalog.Classifier()
		if err := c.Read(args[0], log); err != nil {
			return err
		}
		f := c.Finding()
		if *asJSON {
			return cli.JSON(cmd.OutOrStdout(), f)
		}
		fmt.Fprintf(cmd.OutOrStdout(), "%s (blame: %s, first response: %s)\n", f.Class, f.Blame, f.Action)
		if f.Line > 0 {
			fmt.Fprintf(cmd.OutOrStdout(), "%s:%d: %s\n", f.Log, f.Line, f.Evidence)
		}
		return nil
	}
	return cmd
}
