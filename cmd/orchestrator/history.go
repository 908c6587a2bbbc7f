package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"gpusweep/internal/analysis"
	"gpusweep/internal/api"
	"gpusweep/internal/cli"
	"gpusweep/internal/job"
)

// historyFlags select results across sweeps, and put a price on them.
type historyFlags struct {
	api.PointFilter
	prices analysis.Prices
}

func addHistoryFlags(cmd *cobra.Command) *historyFlags {
	flags := &historyFlags{prices: analysis.Prices{}}
	f := cmd.Flags()
	f.StringVar(&flags.Config, "config", "", "show the results of this config `KEY`, each point over time")
	f.StringVar(&flags.Model, "model", "", "show the results of this model prefix, such as kimik2.5, each point over time")
	f.StringVar(&flags.GPU, "gpu", "", "show the results on this type of GPU, such as b300, each point over time")
	f.StringVar(&flags.Framework, "framework", "", "show the results of this framework, such as vllm, each point over time")
	f.StringVar(&flags.Image, "image", "", "show the results of this container image, each point over time")
	f.Func("gpu-hour-price", "show the cost of a million tokens at this `PRICE` of a GPU-hour, as in 4.50 or b300=4.50,mi355x=3", flags.setPrices)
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
func (f *historyFlags) given() bool { return f.PointFilter != api.PointFilter{} || len(f.prices) > 0 }

// printer returns what prints each point's results over time, as a table or as Markdown.
func (f *historyFlags) printer(markdown bool) func(io.Writer, []job.Result) error {
	return func(w io.Writer, found []job.Result) error {
		if len(found) == 0 {
			_, err := fmt.Fprintln(w, "No result matches. Each filter must match a whole value, such as a whole config key.")
			return err
		}
		if slices.ContainsFunc(found, func(r job.Result) bool { return r.Simulated }) {
			fmt.Fprintln(w, simulatedNotice)
		}
		table := cli.NewTableAs(w, markdown, "CONFIG", "ARM", "CONC", "MEASURED", "SWEEP", "JOB", "TOK/S/GPU", "CHANGE", "TOK/S/USER",
			"TTFT", "EVAL", "COST/MTOK", "J/TOKEN", "STATUS", "MARKS", "WHAT CHANGED")
		for _, series := range bySeries(found) {
			for _, step := range analysis.Steps(series) {
				table.Row(f.historyCells(step)...)
			}
		}
		return table.Flush()
	}
}

func (f *historyFlags) historyCells(step analysis.Step) []any {
	figures := map[any]any{}
	for i, cell := range analysis.SummaryCells(step.Summary) {
		figures[analysis.SummaryHeadings[i]] = cell
	}
	status := "staged"
	if step.Published {
		status = "published"
	}
	return []any{
		step.Config, analysis.PointLabel(step.Result), step.Point.Conc, step.CreatedAt.Local().Format("2006-01-02 15:04"), step.Sweep, step.Job,
		figures["TOK/S/GPU"], analysis.FormatChange(step.Throughput), figures["TOK/S/USER"], figures["TTFT"], figures["EVAL"],
		analysis.FormatAmount(f.prices.PerMillionTokens(step.Result)), analysis.FormatAmount(step.Summary.JoulesPerToken),
		status, strings.Join(step.Marks(), ","), strings.Join(step.Changes, "; "),
	}
}

// bySeries groups results by their series, in the order of config, arm and concurrency.
func bySeries(found []job.Result) [][]job.Result {
	byKey := map[string][]job.Result{}
	for i := range found {
		key := analysis.SeriesOf(&found[i]).Key
		byKey[key] = append(byKey[key], found[i])
	}
	return slices.SortedFunc(maps.Values(byKey), func(a, b []job.Result) int {
		first := &a[0]
		second := &b[0]
		return cmp.Or(
			cmp.Compare(first.Config, second.Config),
			cmp.Compare(analysis.PointLabel(first), analysis.PointLabel(second)),
			cmp.Compare(first.Point.Conc, second.Point.Conc),
			cmp.Compare(first.ID, second.ID),
		)
	})
}
