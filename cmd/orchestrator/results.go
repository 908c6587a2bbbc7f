package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"gpusweep/internal/analysis"
	"gpusweep/internal/api"
	"gpusweep/internal/cli"
	"gpusweep/internal/job"
)

func resultsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "results [SWEEP|JOB]", Short: "List, export or compare results", Args: cobra.MaximumNArgs(1),
		Example: "  orchestrator results s12 --json\n  orchestrator results --config kimik2.5-fp4-b300-vllm --gpu-hour-price 4.50",
	}
	history := addHistoryFlags(cmd)
	all := cmd.Flags().Bool("all", false, "include results that came too late to be accepted")
	published := cmd.Flags().Bool("published", false, "list only published results")
	format := cmd.Flags().String("format", "table", "table, markdown, csv, json, or inferencex for the files that its dashboard reads")
	out := cmd.Flags().String("out", ".", "the directory that --format inferencex writes to")
	unofficial := cmd.Flags().Bool("allow-unofficial", false, "with --format inferencex, also export results that have marks or are from the built-in replay")
	cmd.AddCommand(compareCommand(), bestCommand())
	return remote(cmd, func(ctx context.Context, s session, args []string) error {
		t, err := parseTarget(args)
		if err != nil {
			return err
		}
		if s.asJSON && cmd.Flags().Changed("format") {
			return cli.Usagef("--json and --format exclude each other")
		}
		if s.asJSON {
			*format = "json"
		}
		query := api.ResultQuery{Sweep: t.sweep, Job: t.job, All: *all, Published: *published, PointFilter: history.PointFilter}
		if history.given() && (*format == "table" || *format == "markdown") {
			return show(s, history.printer(*format == "markdown"))(s.Results(ctx, query))
		}
		if len(history.prices) > 0 {
			return cli.Usagef("--gpu-hour-price works with --format table and markdown")
		}
		switch *format {
		case "table":
			return show(s, printResults)(s.Results(ctx, query))
		case "markdown":
			return show(s, printResultsAsMarkdown)(s.Results(ctx, query))
		case "csv":
			return s.CopyResultsCSV(ctx, s.out, query)
		case "json":
			return writeJSONList(s.out, s.EachResult(ctx, query))
		case "inferencex":
			return exportInferenceX(s.out, s.EachResult(ctx, query), *out, *unofficial)
		}
		return cli.Usagef("--format is one of table, markdown, csv, json and inferencex")
	})
}

const simulatedNotice = "SIMULATED: rows marked so come from stand-ins, and say nothing about real hardware."

func printResults(w io.Writer, found []job.Result) error { return writeResults(w, found, false) }

func printResultsAsMarkdown(w io.Writer, found []job.Result) error {
	return writeResults(w, found, true)
}

func writeResults(w io.Writer, found []job.Result, markdown bool) error {
	slices.SortStableFunc(found, func(a, b job.Result) int { return cmp.Compare(a.Job, b.Job) })
	if slices.ContainsFunc(found, func(r job.Result) bool { return r.Simulated }) {
		fmt.Fprintln(w, simulatedNotice)
	}
	varied := variedColumnsOf(found)
	table := cli.NewTableAs(w, markdown, slices.Concat(
		[]any{"JOB", "MODEL", "ARM"}, varied.headings(), []any{"CONC", "NODE"}, analysis.SummaryHeadings, []any{"STATUS", "MARKS"})...)
	for _, r := range found {
		status := "staged"
		if r.Published {
			status = "published"
		}
		table.Row(slices.Concat(
			[]any{r.Job, r.Point.ModelPrefix, r.Point.Shape()}, varied.cells(r.Variant), []any{r.Point.Conc, r.Node},
			analysis.SummaryCells(r.Summary), []any{status, strings.Join(r.Marks(), ",")})...)
	}
	err := errors.Join(table.Flush(), writeMedians(w, found, markdown))
	for _, r := range found {
		if r.ReusedFrom != nil {
			fmt.Fprintf(w, "%s reuses the result of %s\n", r.Job, r.ReusedFrom)
		}
		for _, warning := range r.Warnings {
			fmt.Fprintf(w, "%s is flagged: %s\n", r.Job, cli.Plain(warning))
		}
	}
	return err
}

func publishCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "publish SWEEP", Short: "Make a sweep's results official", Example: "  orchestrator publish s12", Args: cobra.ExactArgs(1)}
	force := cmd.Flags().Bool("force", false, "publish although some jobs have no result, or some results have marks, which they keep")
	return remote(cmd, func(ctx context.Context, s session, args []string) error {
		var id job.SweepID
		if err := parseID(&id, args[0]); err != nil {
			return err
		}
		order := job.Publication{By: username(), Force: *force}
		return show(s, printSweep)(s.Publish(ctx, id, order))
	})
}
