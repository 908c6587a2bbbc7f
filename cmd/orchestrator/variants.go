package main

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"gpusweep/internal/analysis"
	"gpusweep/internal/cli"
	"gpusweep/internal/job"
)

// variedColumns are the columns of a table for what its rows vary.
type variedColumns []string

func variedColumnsOf(found []job.Result) variedColumns {
	var names variedColumns
	for i := range found {
		for _, varied := range found[i].Variant {
			if !slices.Contains(names, varied.Name) {
				names = append(names, varied.Name)
			}
		}
	}
	return names
}

func (names variedColumns) headings() []any {
	headings := make([]any, len(names))
	for i, name := range names {
		headings[i] = cli.Plain(name)
	}
	return headings
}

func (names variedColumns) cells(variant job.Variant) []any {
	cells := make([]any, len(names))
	for i, name := range names {
		cells[i] = variant.Value(name)
	}
	return cells
}

// writeMedians adds a table of the points that ran more than once, if there are any.
func writeMedians(w io.Writer, found []job.Result, markdown bool) error {
	points := slices.DeleteFunc(analysis.Points(found), func(p analysis.MeasuredPoint) bool {
		return len(p.Runs) < 2 || p.Point.EvalOnly
	})
	if len(points) == 0 {
		return nil
	}
	fmt.Fprint(w, "\nMedians, each with its spread: the range of the runs as a share of the median.\n\n")
	varied := variedColumnsOf(found)
	table := cli.NewTableAs(w, markdown, slices.Concat(
		[]any{"MODEL", "ARM"}, varied.headings(), []any{"CONC", "RUNS", "NODES", "TOK/S/GPU", "TOK/S/USER", "TTFT", "MARKS"})...)
	for _, p := range points {
		nodes := map[string]bool{}
		for _, run := range p.Runs {
			nodes[run.Node] = true
		}
		table.Row(slices.Concat([]any{p.Point.ModelPrefix, p.Point.Shape()}, varied.cells(p.Variant), []any{
			p.Point.Conc, len(p.Runs), len(nodes),
			fmt.Sprintf("%.0f (%.1f%%)", p.Summary.ThroughputPerGPU, p.Spread(analysis.ThroughputFigure)),
			fmt.Sprintf("%.1f (%.1f%%)", p.Summary.Interactivity, p.Spread(analysis.InteractivityFigure)),
			fmt.Sprintf("%.0f ms (%.1f%%)", 1000*p.Summary.TTFT, p.Spread(analysis.TTFTFigure)),
			strings.Join(p.Marks(), ","),
		})...)
	}
	return table.Flush()
}
