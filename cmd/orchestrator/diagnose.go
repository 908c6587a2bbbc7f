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
	"gpusweep/internal/health"
)

func diagnoseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "diagnose JOB|SWEEP", Short: "Find out by experiment whether a node or the config is at fault", Args: cobra.ExactArgs(1),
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
			if d, err = s.Diagnose(ctx, t.job, e); err != nil {
				return err
			}
			t.sweep = d.Sweep
			cmd.PrintErrf("Running %s on %s and %s as sweep %s.\n", count(len(d.Cells), "job"), d.Suspect, d.Control, d.Sweep)
		}
		err = s.poll(ctx, func() (_ bool, err error) {
			d, err = s.Diagnosis(ctx, t.sweep)
			return err == nil && d.Verdict != health.Pending, err
		})
		if ctx.Err() != nil {
			return fmt.Errorf("stopped waiting; `%s diagnose %s` waits again", program(), t.sweep)
		}
		return show(s, printDiagnosis)(d, err)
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
