package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"gpusweep/internal/analysis"
	"gpusweep/internal/api"
	"gpusweep/internal/cli"
	"gpusweep/internal/job"
)

// publishedSide is the argument of `results compare` that stands for the latest published results.
const publishedSide = "published"

func compareCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "compare BEFORE AFTER",
		Short: `Show the change at each point that two sweeps share; ` +
			`"published" stands for the latest published results`,
		Example: "  orchestrator results compare published s12 --threshold 5 --format markdown",
		Args:    cobra.ExactArgs(2),
	}
	threshold := cmd.Flags().Float64("threshold", 0,
		"exit 1 if throughput, interactivity or an eval's score falls by more than this percentage, "+
			"or if a point failed, is missing or cannot be compared")
	format := cmd.Flags().String("format", "table", "how to print the comparison: table or markdown")
	return remote(cmd, func(ctx context.Context, s session, args []string) error {
		if !(*threshold >= 0) {
			return cli.Usagef("--threshold is a percentage, 0 or above")
		}
		if *format != "table" && *format != "markdown" {
			return cli.Usagef("--format is table or markdown")
		}
		before, err := readSide(ctx, s, args[0])
		if err != nil {
			return err
		}
		after, err := readSide(ctx, s, args[1])
		if err != nil {
			return err
		}

		var objections []analysis.Objection
		if cmd.Flags().Changed("threshold") {
			// What is published holds every config, and a single job stands for its own point alone.
			whole := args[0] != publishedSide && !after.isJob
			objections = analysis.Gate(before.Side, after.Side, *threshold, whole)
		}
		verdict := objectionsError(objections, *threshold)

		c := analysis.Compare(before.Results, after.Results)
		if len(c.Points) == 0 {
			return errors.Join(fmt.Errorf("%s and %s have no point with a result in both", args[0], args[1]), verdict)
		}
		if s.asJSON {
			return errors.Join(cli.JSON(s.out, c), verdict)
		}
		if err := printComparison(s.out, c, *format == "markdown"); err != nil {
			return err
		}
		if verdict != nil && *format == "markdown" {
			// The Markdown goes into a pull request, where nobody sees the error.
			indented := strings.ReplaceAll(verdict.Error(), "\n", "\n    ")
			fmt.Fprintf(s.out, "\nThe comparison does not pass:\n\n    %s\n", indented)
		}
		return verdict
	})
}

// A side is one argument of `results compare`.
type side struct {
	analysis.Side
	isJob bool
}

func readSide(ctx context.Context, s session, arg string) (side, error) {
	var read side
	query := api.ResultQuery{Published: true}
	if arg != publishedSide {
		t, err := parseTarget([]string{arg})
		if err != nil {
			return side{}, err
		}
		query = api.ResultQuery{Sweep: t.sweep, Job: t.job}
		read.isJob = t.job != 0
		read.Jobs, err = jobsToCompare(ctx, s, query)
		if err != nil {
			return side{}, err
		}
	}
	found, err := s.Results(ctx, query)
	if err != nil {
		return side{}, err
	}
	read.Results = found
	if arg == publishedSide {
		read.Results = analysis.Latest(found)
	}
	return read, nil
}

func jobsToCompare(ctx context.Context, s session, query api.ResultQuery) ([]job.Job, error) {
	if query.Job == 0 {
		return s.Jobs(ctx, api.JobQuery{Sweep: query.Sweep})
	}
	one, err := s.Job(ctx, query.Job)
	if err != nil {
		return nil, err
	}
	return []job.Job{*one}, nil
}

// objectionsError lists the objections by kind, with the first few of each. It returns nil if there are none.
func objectionsError(objections []analysis.Objection, threshold float64) error {
	const shownOfEach = 5
	headings := []string{
		analysis.Fell:         fmt.Sprintf("fell by more than %v%%", threshold),
		analysis.NoResult:     "without a result",
		analysis.Missing:      "missing",
		analysis.NoBaseline:   "without a baseline",
		analysis.Incomparable: "where the work done was not the work asked for",
	}
	details := make([][]string, len(headings))
	for _, o := range objections {
		details[o.Kind] = append(details[o.Kind], o.Detail)
	}
	var errs []error
	for kind, lines := range details {
		points := len(lines)
		if points == 0 {
			continue
		}
		if points > shownOfEach {
			lines = append(lines[:shownOfEach], fmt.Sprintf("and %d more", points-shownOfEach))
		}
		list := strings.Join(lines, "\n  ")
		errs = append(errs, fmt.Errorf("%s %s:\n  %s", count(points, "point"), headings[kind], list))
	}
	return errors.Join(errs...)
}

func printComparison(w io.Writer, c analysis.Comparison, markdown bool) error {
	type row = analysis.PointChange
	if slices.ContainsFunc(c.Points, func(p row) bool { return p.Marks.Has(job.MarkSimulated) }) {
		fmt.Fprintln(w, simulatedNotice)
	}
	change := func(p row, percent *float64, isNoise bool) string {
		switch {
		case percent == nil || p.Noise == nil:
			return analysis.FormatChange(percent)
		case isNoise:
			return analysis.FormatChange(percent) + " (noise)"
		}
		return analysis.FormatChange(percent) + " (real)"
	}
	columns := []cli.Column[row]{
		{Heading: "BEFORE", Cell: func(p row) string { return p.Before.String() }},
		{Heading: "AFTER", Cell: func(p row) string { return p.After.String() }},
		{Heading: "MODEL", Cell: func(p row) string { return p.Point.ModelPrefix }},
		{Heading: "ARM", Cell: func(p row) string { return p.Arm }},
		{Heading: "CONC", Cell: func(p row) string { return strconv.Itoa(p.Point.Conc) }},
		{Heading: "THROUGHPUT", Cell: func(p row) string {
			return change(p, p.Throughput, p.WithinNoise().Throughput)
		}},
		{Heading: "INTERACTIVITY", Cell: func(p row) string {
			return change(p, p.Interactivity, p.WithinNoise().Interactivity)
		}},
		{Heading: "TTFT", Cell: func(p row) string { return change(p, p.TTFT, p.WithinNoise().TTFT) }},
		{Heading: "EVAL", Cell: func(p row) string { return change(p, p.Score, p.WithinNoise().Score) }},
		{Heading: "MARKS", Cell: func(p row) string { return p.Marks.Join(",") }},
	}
	if slices.ContainsFunc(c.Points, func(p row) bool { return p.RunsBefore+p.RunsAfter > 2 }) {
		runs := func(p row) string { return fmt.Sprintf("%d, %d", p.RunsBefore, p.RunsAfter) }
		columns = append(columns, cli.Column[row]{Heading: "RUNS", Cell: runs})
	}
	if err := cli.PrintColumns(w, markdown, columns, c.Points); err != nil {
		return err
	}
	if c.OnlyBefore+c.OnlyAfter > 0 {
		fmt.Fprintf(w, "Without a partner: %d before, %d after.\n", c.OnlyBefore, c.OnlyAfter)
	}
	return nil
}
