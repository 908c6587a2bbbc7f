package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	"gpusweep/internal/analysis"
	"gpusweep/internal/cli"
	"gpusweep/internal/job"
)

const simulatedNotice = "SIMULATED: rows marked so come from stand-ins, and say nothing about real hardware."

func printResults(w io.Writer, found []job.Result) error { return writeResults(w, found, false) }

func printResultsAsMarkdown(w io.Writer, found []job.Result) error {
	return writeResults(w, found, true)
}

// A resultColumn is a column of a table whose rows are single results, or points with the medians of their runs.
type resultColumn = cli.Column[*analysis.MeasuredPoint]

func writeResults(w io.Writer, found []job.Result, markdown bool) error {
	slices.SortStableFunc(found, func(a, b job.Result) int { return cmp.Compare(a.Job, b.Job) })
	if slices.ContainsFunc(found, func(r job.Result) bool { return r.Simulated }) {
		fmt.Fprintln(w, simulatedNotice)
	}
	type row = *analysis.MeasuredPoint
	ofPoint := pointColumns(found)
	columns := []resultColumn{{Heading: "JOB", Cell: func(r row) string { return r.Job.String() }}}
	columns = append(columns, ofPoint...)
	columns = append(columns, resultColumn{Heading: "NODE", Cell: func(r row) string { return r.Node }})
	for _, figure := range analysis.Headline {
		text := func(r row) string { return figure.Text(r.Summary) }
		columns = append(columns, resultColumn{Heading: figure.Heading, Cell: text})
	}
	columns = append(columns,
		resultColumn{Heading: "STATUS", Cell: func(r row) string { return statusOf(&r.Result) }},
		resultColumn{Heading: "MARKS", Cell: func(r row) string { return r.Result.Marks().Join(",") }},
	)
	rows := make([]row, len(found))
	for i, r := range found {
		rows[i] = &analysis.MeasuredPoint{Result: r}
	}
	err := errors.Join(cli.PrintColumns(w, markdown, columns, rows), writeMedians(w, found, ofPoint, markdown))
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

func statusOf(r *job.Result) string {
	if r.Published {
		return "published"
	}
	return "staged"
}

// pointColumns say which point a row is of: its model, its arm, each value that any row varies, and its concurrency.
func pointColumns(found []job.Result) []resultColumn {
	type row = *analysis.MeasuredPoint
	labels := analysis.NewLabels(found, nil, analysis.Shown{Sweep: true, Model: true, Variant: true})
	columns := []resultColumn{
		{Heading: "MODEL", Cell: func(r row) string { return r.Point.ModelPrefix }},
		{Heading: "ARM", Cell: func(r row) string { return labels.OfResult(r.Result) }},
	}
	seen := map[string]bool{}
	for i := range found {
		for _, varied := range found[i].Variant {
			if !seen[varied.Name] {
				seen[varied.Name] = true
				value := func(r row) string { return r.Variant.Value(varied.Name) }
				columns = append(columns, resultColumn{Heading: varied.Name, Cell: value})
			}
		}
	}
	return append(columns, resultColumn{
		Heading: "CONC", Cell: func(r row) string { return strconv.Itoa(r.Point.Conc) },
	})
}

// writeMedians adds a table of the points that ran more than once, if there are any.
func writeMedians(w io.Writer, found []job.Result, ofPoint []resultColumn, markdown bool) error {
	type row = *analysis.MeasuredPoint
	points := slices.DeleteFunc(analysis.Points(found), func(p row) bool { return len(p.Runs) < 2 || p.Point.EvalOnly })
	if len(points) == 0 {
		return nil
	}
	fmt.Fprint(w, "\nMedians, each with its spread: the range of the runs as a share of the median.\n\n")
	columns := slices.Concat(ofPoint, []resultColumn{
		{Heading: "RUNS", Cell: func(p row) string { return strconv.Itoa(len(p.Runs)) }},
		{Heading: "NODES", Cell: func(p row) string {
			return strconv.Itoa(len(analysis.GroupBy(p.Runs, func(run job.Result) string { return run.Node })))
		}},
	})
	for _, figure := range []analysis.Figure{analysis.Throughput, analysis.Interactivity, analysis.TTFT} {
		text := func(p row) string { return fmt.Sprintf("%s (%.1f%%)", figure.Text(p.Summary), p.Spread(figure)) }
		columns = append(columns, resultColumn{Heading: figure.Heading, Cell: text})
	}
	columns = append(columns, resultColumn{Heading: "MARKS", Cell: func(p row) string { return p.Marks().Join(",") }})
	return cli.PrintColumns(w, markdown, columns, points)
}
