package analysis

import "gpusweep/internal/job"

// SummaryHeadings head the columns of SummaryCells.
var SummaryHeadings = cellsOf(func(f Figure) string { return f.Heading })

// SummaryCells formats a result's headline figures.
func SummaryCells(s job.Summary) []any { return cellsOf(func(f Figure) string { return f.Text(s) }) }

func cellsOf(text func(Figure) string) (cells []any) {
	for _, figure := range Headline {
		cells = append(cells, text(figure))
	}
	return cells
}
