package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"gpusweep/internal/analysis"
	"gpusweep/internal/cli"
	"gpusweep/internal/job"
)

// historyFlags select results across sweeps, and put a price on them.
type historyFlags struct {
	job.PointFilter
	prices analysis.Prices
}

func addHistoryFlags(cmd *cobra.Command) *historyFlags {
	flags := &historyFlags{prices: analysis.Prices{}}
	f := cmd.Flags()
	f.StringVar(&flags.Config, "config", "", "show the results of this config `KEY`, each point over time")
	f.StringVar(&flags.Model, "model", "",
		"show the results of this model prefix, such as kimik2.5, each point over time")
	f.StringVar(&flags.GPU, "gpu", "", "show the results on this type of GPU, such as b300, each point over time")
	f.StringVar(&flags.Framework, "framework", "",
		"show the results of this framework, such as vllm, each point over time")
	f.StringVar(&flags.Image, "image", "", "show the results of this container image, each point over time")
	f.Func("gpu-hour-price",
		"show the cost of a million tokens at this `PRICE` of a GPU-hour, as in 4.50 or b300=4.50,mi355x=3",
		flags.setPrices)
	return flags
}

func (f *historyFlags) setPrices(text string) error {
	for item := range strings.SplitSeq(text, ",") {
		gpu, price, named := strings.Cut(item, "=")
		if !named && strings.Contains(text, ",") { // it may be a decimal comma
			return errors.New("write one price as 4.50, or several as b300=4.50,mi355x=3")
		}
		if !named {
			return f.prices.Set("", item)
		}
		if err := f.prices.Set(strings.TrimSpace(gpu), price); err != nil {
			return err
		}
	}
	return nil
}

// given reports whether any of the flags is set.
func (f *historyFlags) given() bool { return f.PointFilter != job.PointFilter{} || len(f.prices) > 0 }

// printer returns what prints each point's results over time, as a table or as Markdown.
func (f *historyFlags) printer(markdown bool) func(io.Writer, []job.Result) error {
	return func(w io.Writer, found []job.Result) error {
		if len(found) == 0 {
			_, err := fmt.Fprintln(w,
				"No result matches. Each filter must match a whole value, such as a whole config key.")
			return err
		}
		if slices.ContainsFunc(found, func(r job.Result) bool { return r.Simulated }) {
			fmt.Fprintln(w, simulatedNotice)
		}
		return cli.PrintColumns(w, markdown, f.columns(), historyRows(found))
	}
}

// A historyRow is one step of a point's history, with the label of the point's arm.
type historyRow struct {
	analysis.Step
	arm string
}

// historyRows lists the steps of each point, with the points in the order of config, arm and concurrency.
func historyRows(found []job.Result) []historyRow {
	histories := analysis.Histories(found)
	labels := analysis.LabelHistories(histories)
	slices.SortStableFunc(histories, func(a, b analysis.History) int {
		first, second := a.Last().Result, b.Last().Result
		return cmp.Or(
			cmp.Compare(first.Config, second.Config),
			cmp.Compare(labels.OfResult(first), labels.OfResult(second)),
			cmp.Compare(first.Point.Conc, second.Point.Conc),
		)
	})
	var rows []historyRow
	for _, history := range histories {
		arm := labels.OfResult(history.Last().Result)
		for _, step := range history {
			rows = append(rows, historyRow{step, arm})
		}
	}
	return rows
}

func (f *historyFlags) columns() []cli.Column[historyRow] {
	figure := func(figure analysis.Figure) cli.Column[historyRow] {
		text := func(r historyRow) string { return figure.Text(r.Summary) }
		return cli.Column[historyRow]{Heading: figure.Heading, Cell: text}
	}
	return []cli.Column[historyRow]{
		{Heading: "CONFIG", Cell: func(r historyRow) string { return r.Config }},
		{Heading: "ARM", Cell: func(r historyRow) string { return r.arm }},
		{Heading: "CONC", Cell: func(r historyRow) string { return strconv.Itoa(r.Point.Conc) }},
		{Heading: "MEASURED", Cell: func(r historyRow) string {
			return r.CreatedAt.Local().Format("2006-01-02 15:04")
		}},
		{Heading: "SWEEP", Cell: func(r historyRow) string { return r.Sweep.String() }},
		{Heading: "JOB", Cell: func(r historyRow) string {
			if len(r.Runs) > 1 {
				return fmt.Sprintf("%s (median of %d)", r.Job, len(r.Runs))
			}
			return r.Job.String()
		}},
		figure(analysis.Throughput),
		{Heading: "CHANGE", Cell: func(r historyRow) string { return analysis.FormatChange(r.Throughput) }},
		figure(analysis.Interactivity),
		figure(analysis.TTFT),
		figure(analysis.EvalScore),
		{Heading: "COST/MTOK", Cell: func(r historyRow) string {
			return analysis.FormatAmount(f.prices.PerMillionTokens(&r.Result))
		}},
		figure(analysis.Energy),
		{Heading: "STATUS", Cell: func(r historyRow) string { return statusOf(&r.Result) }},
		{Heading: "MARKS", Cell: func(r historyRow) string { return r.Marks().Join(",") }},
		{Heading: "WHAT CHANGED", Cell: func(r historyRow) string { return strings.Join(r.Changes, "; ") }},
	}
}
