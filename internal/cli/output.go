package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"unicode"
)

// JSON prints a value for scripts.
func JSON[T any](w io.Writer, v T) error {
	enc := json.NewEncoder(w)
	enc.SetIndent("", "  ")
	enc.SetEscapeHTML(false)
	return enc.Encode(v)
}

// A Table prints aligned columns.
type Table struct {
	w        *tabwriter.Writer
	markdown bool
}

// NewTable starts a table with its headings.
func NewTable(w io.Writer, headings ...any) *Table { return NewTableAs(w, false, headings...) }

// NewTableAs is NewTable with the choice of Markdown.
func NewTableAs(w io.Writer, markdown bool, headings ...any) *Table {
	t := &Table{w: tabwriter.NewWriter(w, 0, 0, 2, ' ', 0), markdown: markdown}
	if markdown {
		fmt.Fprintln(t.w)
	}
	t.Row(headings...)
	if markdown {
		t.Row(slices.Repeat([]any{"---"}, len(headings))...)
	}
	return t
}

var markdownCell = strings.NewReplacer(`\`, `\\`, "|", `\|`, "<", "&lt;", "[", `\[`, "`", "\\`")

// Row adds a row, printing each cell as fmt would. An empty cell shows as a dash.
func (t *Table) Row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = cmp.Or(Plain(fmt.Sprint(cell)), "-")
	}
	line := strings.Join(texts, "\t")
	if t.markdown {
		line = "| " + strings.ReplaceAll(markdownCell.Replace(line), "\t", " | ") + " |"
	}
	fmt.Fprintln(t.w, line)
}

// Flush prints the table.
func (t *Table) Flush() error {
	if t.markdown {
		fmt.Fprintln(t.w) // or the next line would join the table
	}
	return t.w.Flush()
}

// Plain keeps text from a log or a config from moving the terminal's cursor.
func Plain(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}

// Fields prints pairs of name and value, leaving out those with no value.
func Fields(w io.Writer, pairs ...string) error {
	tw := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for i := 0; i+1 < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			fmt.Fprintf(tw, "%s:\t%s\n", pairs[i], Plain(pairs[i+1]))
		}
	}
	return tw.Flush()
}
