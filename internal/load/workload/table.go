package workload

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A tableFormat is a format of CSV, by the names of its columns.
type tableFormat struct {
	format              Format
	time, input, output string
}

var tableFormats = []tableFormat{
	{Azure, "TIMESTAMP", "ContextTokens", "GeneratedTokens"},
	{BurstGPT, "Timestamp", "Request tokens", "Response tokens"},
}

const sessionColumn = "Session ID"

// A table is the layout of a CSV file.
type table struct {
	tableFormat
	separator rune
	// titleLines come before the header.
	titleLines int
	// columns are the header's names, in plain form.
	columns []string
	// epoch is the first date that was read. Counting from it keeps every digit of a time's fraction.
	epoch time.Time
}

// plain drops what differs between spellings of a column's name.
func plain(name string) string {
	return strings.ToLower(strings.Join(strings.Fields(strings.ReplaceAll(name, "_", " ")), ""))
}

func (t *table) column(name string) int { return slices.Index(t.columns, plain(name)) }

// findTable looks for a known header in a file's first lines, and returns nil if there is none.
func findTable(head []byte) (*table, error) {
	const mostTitleLines = 20
	lines := bytes.SplitN(head, []byte("\n"), mostTitleLines+1)
	for number, line := range lines[:min(len(lines), mostTitleLines)] {
		if bytes.ContainsAny(line, "{[") {
			continue // JSON may quote a header
		}
		for _, separator := range ",;\t|" {
			t := &table{separator: separator, titleLines: number}
			names, _ := t.cells(bytes.NewReader(line)).Read() // a line that is not CSV has no names
			for _, name := range names {
				t.columns = append(t.columns, plain(name))
			}
			for _, t.tableFormat = range tableFormats {
				missing := slices.DeleteFunc([]string{t.time, t.input, t.output}, func(name string) bool {
					return t.column(name) >= 0
				})
				switch len(missing) {
				case 0:
					return t, nil
				case 1:
					return nil, fmt.Errorf("its header on line %d has no column %q; %s",
						number+1, missing[0], knownFormats)
				}
			}
		}
	}
	return nil, nil
}

func (t *table) cells(text io.Reader) *csv.Reader {
	r := csv.NewReader(text)
	r.Comma = t.separator
	r.FieldsPerRecord = -1
	r.ReuseRecord = true
	r.TrimLeadingSpace = t.separator != '\t'
	return r
}

func (r *Reader) startTable(t *table, text *bufio.Reader) error {
	for range t.titleLines + 1 {
		if _, err := text.ReadString('\n'); err != nil && !errors.Is(err, io.EOF) {
			return err
		}
	}
	r.Format = t.format
	r.Timed = true
	limited := &rowLimit{text: text}
	rows := t.cells(limited)
	readCells := t.rowReader()
	r.readRow = func() ([]Request, error) {
		limited.reset()
		cells, err := rows.Read()
		if bad, ok := errors.AsType[*csv.ParseError](err); ok {
			bad.StartLine += t.titleLines + 1
			bad.Line += t.titleLines + 1
		}
		if err != nil || !slices.ContainsFunc(cells, func(cell string) bool { return strings.TrimSpace(cell) != "" }) {
			return nil, err
		}
		request := readCells(cells)
		line, _ := rows.FieldPos(0)
		request.Row = t.titleLines + 1 + line
		return []Request{request}, nil
	}
	return nil
}

// rowReader returns a function that makes a request of a row's cells.
func (t *table) rowReader() func([]string) Request {
	at, input, output, session := t.column(t.time), t.column(t.input), t.column(t.output), t.column(sessionColumn)
	return func(cells []string) Request {
		cell := func(column int) string {
			if column < 0 || column >= len(cells) {
				return ""
			}
			return strings.TrimSpace(cells[column])
		}
		if len(cells) > len(t.columns) && strings.Join(cells[len(t.columns):], "") != "" {
			return Request{LeftOut: "with more cells than the header"}
		}
		r := lengths(t.input, t.number(cell(input)), t.output, t.number(cell(output)))
		if !r.isRead() {
			return r
		}
		if r.At, r.LeftOut = t.seconds(cell(at), r.LeftOut); !r.isRead() {
			return r
		}
		if id := cell(session); id != "" {
			sum := fnv.New64a()
			sum.Write([]byte(id))
			r.Session = int64(sum.Sum64())
		}
		return r
	}
}

// grouped matches a number whose thousands are set apart, and has its whole part, that mark and its fraction.
var grouped = regexp.MustCompile(`^([1-9]\d{0,2}(?:([,.' \x{a0}\x{202f}])\d{3})+)([.,]\d+)?$`)

// number rewrites a number as a spreadsheet shows it. Where semicolons part the cells, a comma is the decimal mark.
func (t *table) number(cell string) string {
	decimalMark := "."
	if t.separator == ';' {
		decimalMark = ","
	}
	if parts := grouped.FindStringSubmatch(cell); parts != nil && parts[2] != decimalMark {
		cell = strings.ReplaceAll(parts[1], parts[2], "") + parts[3]
	}
	return strings.Replace(cell, ",", ".", 1)
}

// Go reads a fraction after the seconds of any layout.
var dateLayouts = []string{
	time.DateTime, time.DateTime + "Z07:00", time.RFC3339, "2006-01-02T15:04:05", "2006/01/02 15:04:05",
}

// seconds reads a row's time. It returns the row's reason to be left out, which is a new one if it has no time.
func (t *table) seconds(cell string, reason Reason) (float64, Reason) {
	if t.format == BurstGPT {
		if at, ok := parseTime(t.number(cell)); ok {
			return at, reason
		}
		return 0, lacking(t.time, "a number of seconds")
	}
	for _, layout := range dateLayouts {
		if date, err := time.Parse(layout, cell); err == nil {
			if t.epoch.IsZero() {
				t.epoch = date
			}
			return date.Sub(t.epoch).Seconds(), reason
		}
	}
	return 0, lacking(t.time, "a time like 2023-11-16 18:17:03.98")
}

// The limits on a row's numbers are far above those of any real request.
const (
	maxTokens = 16 << 20
	maxTime   = 1e13
)

func parseTime(text string) (float64, bool) {
	at, err := strconv.ParseFloat(text, 64)
	return at, err == nil && at > -maxTime && at < maxTime
}

func parseTokens(text string) (int, bool) {
	n, err := strconv.ParseFloat(text, 64)
	return int(n), err == nil && n >= 0 && n <= maxTokens && n == float64(int(n))
}

const aTokenCount = "a whole number of tokens"

// lengths makes a request of a trace from two of its fields.
func lengths(inputField, inputText, outputField, outputText string) Request {
	input, ok := parseTokens(inputText)
	if !ok {
		return Request{LeftOut: lacking(inputField, aTokenCount)}
	}
	output, ok := parseTokens(outputText)
	if !ok {
		return Request{LeftOut: lacking(outputField, aTokenCount)}
	}
	r := Request{Input: input, Output: output}
	if input == 0 || output == 0 {
		r.LeftOut = noTokens // the request failed when it was recorded
	}
	return r
}
