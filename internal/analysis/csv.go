package analysis

import (
	"encoding/csv"
	"io"
	"iter"
	"slices"
	"strconv"
	"strings"

	"gpusweep/internal/job"
)

// A csvColumn is one column of the export. Scripts depend on the names and the order, so a new one goes last.
type csvColumn struct {
	name string
	cell func(*job.Result) string
}

var csvColumns = []csvColumn{
	textColumn("sweep", func(r *job.Result) string { return r.Sweep.String() }),
	textColumn("job", func(r *job.Result) string { return r.Job.String() }),
	textColumn("node", func(r *job.Result) string { return r.Node }),
	textColumn("config", func(r *job.Result) string { return r.Config }),
	textColumn("model", func(r *job.Result) string { return r.Point.Model }),
	textColumn("image", func(r *job.Result) string { return r.Point.Image }),
	textColumn("runner", func(r *job.Result) string { return r.Point.Runner }),
	textColumn("scenario", func(r *job.Result) string { return string(r.Point.Scenario) }),
	textColumn("arm", func(r *job.Result) string { return r.Point.Shape() }),
	textColumn("spec_decoding", func(r *job.Result) string { return r.Point.SpecDecoding }),
	numberColumn("conc", func(p job.Point) float64 { return float64(p.Conc) }),
	textColumn("recipe", func(r *job.Result) string { return r.Recipe }),
	textColumn("driver", func(r *job.Result) string { return string(r.Driver) }),
	textColumn("published", func(r *job.Result) string { return strconv.FormatBool(r.Published) }),
	textColumn("marks", func(r *job.Result) string { return r.Marks().Join(" ") }),
	figureColumn(Throughput),
	figureColumn(OutputThroughput),
	figureColumn(Interactivity),
	figureColumn(TTFT),
	figureColumn(itl),
	figureColumn(cacheHits),
	figureColumn(requests),
	textColumn("eval", func(r *job.Result) string {
		if r.Summary.Eval == nil {
			return ""
		}
		return r.Summary.Eval.Name
	}),
	figureColumn(EvalScore),
	figureColumn(Energy),
}

// lastCSVColumns come after those of grids and repeats, which thus keep their places.
var lastCSVColumns = []csvColumn{
	textColumn("framework", func(r *job.Result) string { return r.Point.Framework }),
	textColumn("endpoint", func(r *job.Result) string { return r.Point.Endpoint }),
	numberColumn("gpus", func(p job.Point) float64 { return float64(p.GPUs()) }),
	textColumn("throughput_of", func(r *job.Result) string {
		if isWhole(r.Point) {
			return "endpoint"
		}
		return "gpu"
	}),
	numberColumn("isl", func(p job.Point) float64 { return float64(p.ISL) }),
	numberColumn("osl", func(p job.Point) float64 { return float64(p.OSL) }),
	textColumn("workload", func(r *job.Result) string { return r.Point.Workload }),
	textColumn("workload_hash", func(r *job.Result) string { return r.Point.WorkloadHash }),
	numberColumn("rate", func(p job.Point) float64 { return p.Rate }),
	textColumn("arrival", func(r *job.Result) string { return string(r.Point.Arrival) }),
	numberColumn("speed", func(p job.Point) float64 { return p.Speed }),
	figureColumn(RequestRate),
	figureColumn(InFlight),
	figureColumn(Goodput),
	textColumn("goodput_limits", func(r *job.Result) string { return r.Point.Goodput }),
}

// numberColumn is empty where a point's number is 0.
func numberColumn(name string, number func(job.Point) float64) csvColumn {
	return csvColumn{name, func(r *job.Result) string {
		if number(r.Point) == 0 {
			return ""
		}
		return strconv.FormatFloat(number(r.Point), 'f', -1, 64)
	}}
}

func textColumn(name string, text func(*job.Result) string) csvColumn {
	return csvColumn{name, func(r *job.Result) string { return inert(text(r)) }}
}

// inert keeps a spreadsheet from running a cell as a formula.
func inert(cell string) string {
	if strings.IndexAny(strings.TrimLeft(cell, " "), "=+-@\t\r\n") == 0 {
		return "'" + cell
	}
	return cell
}

func figureColumn(figure Figure) csvColumn {
	return csvColumn{figure.Key, func(r *job.Result) string {
		value, known := figure.read(&r.Summary)
		if !known {
			return ""
		}
		return strconv.FormatFloat(value, 'f', -1, 64)
	}}
}

// ExtraColumns are the columns that an export has, after the usual ones, for grids and repeats.
type ExtraColumns struct {
	// Varied has the names that the sweeps vary.
	Varied []string
	Repeat bool
}

func (e ExtraColumns) withUsual() []csvColumn {
	columns := slices.Clone(csvColumns)
	if e.Repeat {
		repeat := func(r *job.Result) string { return strconv.Itoa(max(r.Repeat, 1)) }
		columns = append(columns, csvColumn{"repeat", repeat})
	}
	for _, name := range e.Varied {
		if name != job.VariedImage { // which is one of the usual columns
			value := func(r *job.Result) string { return r.Variant.Value(name) }
			columns = append(columns, textColumn(inert(name), value))
		}
	}
	return append(columns, lastCSVColumns...)
}

// WriteCSV writes a row of headline figures for each result as it comes, and stops at the first error.
func WriteCSV(w io.Writer, results iter.Seq2[*job.Result, error], extra ExtraColumns) error {
	columns := extra.withUsual()
	out := csv.NewWriter(w)
	row := make([]string, len(columns))
	for i, column := range columns {
		row[i] = column.name
	}
	if err := out.Write(row); err != nil {
		return err
	}
	for r, err := range results {
		if err != nil {
			return err
		}
		for i, column := range columns {
			row[i] = column.cell(r)
		}
		if err := out.Write(row); err != nil {
			return err
		}
	}
	out.Flush()
	return out.Error()
}
