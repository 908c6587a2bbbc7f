package cli

import "io"

// A Column is a heading, and what each row of a table has under it.
type Column[Row any] struct {
	Heading string
	Cell    func(Row) string
}

// PrintColumns prints a table with a line for each row, aligned or as Markdown.
func PrintColumns[Row any](w io.Writer, markdown bool, columns []Column[Row], rows []Row) error {
	cells := make([]any, len(columns))
	for i, column := range columns {
		cells[i] = column.Heading
	}
	table := NewTableAs(w, markdown, cells...)
	for _, row := range rows {
		for i, column := range columns {
			cells[i] = column.Cell(row)
		}
		table.Row(cells...)
	}
	return table.Flush()
}
