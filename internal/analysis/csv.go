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
	textColumn("conc", func(r *job.Result) string { return strconv.Itoa(r.Point.Conc) }),
	textColumn("recipe", func(r *job.Result) string { return r.Recipe }),
	textColumn("driver", func(r *job.Result) string { return string(r.Driver) }),
	textColumn("published", func(r *job.Result) string { return strconv.FormatBool(r.Published) }),
	textColumn("marks", func(r *job.Result) string { return strings.Join(r.Marks(), " ") }),
	loadColumn("throughput_per_gpu", func(s *job.Summary) float64 { return s.ThroughputPerGPU }),
	loadColumn("output_throughput_per_gpu", func(s *job.Summary) float64 { return s.OutputPerGPU }),
	loadColumn("interactivity", func(s *job.Summary) float64 { return s.Interactivity }),
	loadColumn("ttft_seconds", func(s *job.Summary) float64 { return s.TTFT }),
	loadColumn("itl_seconds", func(s *job.Summary) float64 { return s.ITL }),
	{"cache_hit_rate", func(r *job.Result) string {
		if r.Summary.CacheHitRate == nil {
			return ""
		}
		return csvNumber(*r.Summary.CacheHitRate)
	}},
	loadColumn("requests", func(s *job.Summary) float64 { return float64(s.Requests) }),
	textColumn("eval", func(r *job.Result) string {
		if r.Summary.Eval == nil {
			return ""
		}
		return r.Summary.Eval.Name
	}),
	{"eval_score", func(r *job.Result) string {
		if r.Summary.Eval == nil {
			return ""
		}
		return csvNumber(r.Summary.Eval.Score)
	}},
	{"joules_per_output_token", func(r *job.Result) string {
		if r.Summary.JoulesPerToken <= 0 {
			return ""
		}
		return csvNumber(r.Summary.JoulesPerToken)
	}},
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

// loadColumn is empty for a job that was only an eval.
func loadColumn(name string, figure func(*job.Summary) float64) csvColumn {
	return csvColumn{name, func(r *job.Result) string {
		if r.Summary.Requests == 0 {
			return ""
		}
		return csvNumber(figure(&r.Summary))
	}}
}

func csvNumber(f float64) string { return strconv.FormatFloat(f, 'f', -1, 64) }

// ExtraColumns are the columns that an export has, after the usual ones, for grids and repeats.
type ExtraColumns struct {
	// Varied has the names that the sweeps vary.
	Varied []string
	Repeat bool
}

func (e ExtraColumns) withUsual() []csvColumn {
	columns := slices.Clone(csvColumns)
	if e.Repeat {
		columns = append(columns, csvColumn{"repeat", func(r *job.Result) string { return strconv.Itoa(max(r.Repeat, 1)) }})
	}
	for _, name := range e.Varied {
		if name != job.VariedImage { // which is one of the usual columns
			columns = append(columns, textColumn(inert(name), func(r *job.Result) string { return r.Variant.Value(name) }))
		}
	}
	return columns
}

// WriteCSV writes a row of headline figures for each result as it comes, and stops at the first error.
func WriteCSV(w io.Writer, results iter.Seq2[*job.Result, error]) error {
	return ExtraColumns{}.WriteCSV(w, results)
}

// WriteCSV is like the function of that name, with the extra columns.
func (e ExtraColumns) WriteCSV(w io.Writer, results iter.Seq2[*job.Result, error]) error {
	columns := e.withUsual()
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
