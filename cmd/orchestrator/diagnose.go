package main

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"gpusweep/internal/api"
	"gpusweep/internal/cli"
	"gpusweep/internal/fleet"
	"gpusweep/internal/request"
)

func diagnoseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "diagnose JOB|SWEEP", Short: "Find out by experiment whether a node or the config is at fault",
		Args: cobra.ExactArgs(1),
		Long: `Run JOB on the suspect node and on a healthy one, each with and without the
suspected trait, and print the verdict. The four runs are a sweep of their own,
whose results are not published. Given that SWEEP, go back to waiting for it.`,
		Example: "  orchestrator diagnose j345",
	}
	var e api.Experiment
	cmd.Flags().StringVar(&e.Suspect, "node", "", "the node under suspicion (default where the job last failed)")
	cmd.Flags().StringVar(&e.Control, "control", "", "the node to compare with (default a healthy one)")
	traitFlag(cmd, &e.Trait, "the suspected trait")
	return remote(cmd, func(ctx context.Context, s session, args []string) error {
		t, err := parseTarget(args)
		if err != nil {
			return err
		}
		var d *fleet.Diagnosis
		if t.job != 0 {
			d, err = s.Diagnose(ctx, t.job, e)
		} else {
			d, err = s.Diagnosis(ctx, t.sweep)
		}
		if err != nil {
			return err
		}
		if t.job != 0 {
			cmd.PrintErrf("Running %s on %s and %s as sweep %s.\n",
				count(len(d.Cells), "job"), d.Suspect, d.Control, d.Sweep)
		}
		_, err = follow(ctx, s, d.Sweep)
		if ctx.Err() != nil {
			return fmt.Errorf("stopped waiting; `%s diagnose %s` waits again", program(), d.Sweep)
		} else if err != nil {
			return err
		}
		d, err = s.Diagnosis(ctx, d.Sweep)
		if err := show(s, printDiagnosis)(d, err); err != nil {
			return err
		}
		if d.Verdict == request.Undetermined {
			return fmt.Errorf("%s cannot tell what is at fault", d.Sweep)
		}
		return nil
	})
}

func printDiagnosis(w io.Writer, d *fleet.Diagnosis) error {
	headings := []any{"NODE", "OUTCOME"}
	if d.Trait != "" {
		headings = []any{"NODE", "WITH " + d.Trait, "WITHOUT"}
	}
	table := cli.NewTable(w, headings...)
	for _, name := range []string{d.Suspect, d.Control} {
		row := []any{name}
		for _, c := range d.Cells {
			if c.Node == name {
				row = append(row, fmt.Sprintf("%s (%s)", strings.TrimSpace(string(c.State)+" "+c.Class), c.Job))
			}
		}
		table.Row(row...)
	}
	err := table.Flush()
	fmt.Fprintf(w, "\nVerdict: %s\n", d.Sentence())
	return err
}
