package results

import (
	"encoding/csv"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gpusweep/internal/job"
)

// WriteCSV writes a row of headline figures for each result.
func WriteCSV(w io.Writer, results []job.Result) error {
	rows := [][]string{strings.Fields(`sweep job node config model image runner scenario arm spec_decoding conc recipe driver published marks
		throughput_per_gpu output_throughput_per_gpu interactivity ttft_seconds itl_seconds cache_hit_rate requests eval eval_score joules_per_output_token`)}
	number := func(f float64) string { return strconv.FormatFloat(f, 'f', -1, 64) }
	for _, r := range results {
		p, s := r.Point, r.Summary
		load, eval := make([]string, 7), make([]string, 2)
		if s.Requests > 0 {
			load = []string{number(s.ThroughputPerGPU), number(s.OutputPerGPU), number(s.Interactivity), number(s.TTFT), number(s.ITL), "", strconv.Itoa(s.Requests)}
		}
		if s.CacheHitRate != nil {
			load[5] = number(*s.CacheHitRate)
		}
		if s.Eval != nil {
			eval = []string{asText(s.Eval.Name), number(s.Eval.Score)}
		}
		row := []string{
			r.Sweep.String(), r.Job.String(), r.Node, r.Config, p.Model, p.Image, p.Runner, string(p.Scenario), p.Shape(), p.SpecDecoding,
			strconv.Itoa(p.Conc), r.Recipe, string(r.Driver), strconv.FormatBool(r.Published), strings.Join(r.Marks(), " "),
		}
		for i, cell := range row {
			row[i] = asText(cell)
		}
		joules := ""
		if s.JoulesPerToken > 0 {
			joules = number(s.JoulesPerToken)
		}
		rows = append(rows, slices.Concat(row, load, eval, []string{joules}))
	}
	return csv.NewWriter(w).WriteAll(rows)
}

// asText keeps a spreadsheet from running a cell as a formula.
func asText(cell string) string {
	if strings.IndexAny(strings.TrimLeft(cell, " "), "=+-@\t\r\n") == 0 {
		return "'" + cell
	}
	return cell
}

// Unofficial says why a result must not pass for one of InferenceX's own, or returns nil.
func Unofficial(r *job.Result) []string {
	reasons := r.Marks()
	if r.Point.Scenario == job.Agentic && r.Driver == job.DriverNative {
		reasons = append(reasons, "not replayed by AIPerf")
	}
	return reasons
}

var unsafeInName = regexp.MustCompile(`[^\w.-]+`)

// WriteInferenceX lays a result out under dir as the artifact that InferenceX's
// dashboard reads, and returns its path. Its name carries the result's marks.
func WriteInferenceX(dir string, r *job.Result) (string, error) {
	name := fmt.Sprintf("%.100s %.60s conc%d %s %s", r.Config, r.Point.Shape(), r.Point.Conc, r.Job, strings.Join(r.Marks(), " "))
	name = unsafeInName.ReplaceAllString(strings.TrimSpace(name), "_")
	path := filepath.Join(dir, "bmk_"+name, "agg_"+name+".json")
	if r.Point.Scenario == job.Agentic {
		path = filepath.Join(dir, "bmk_agentic_"+name, name+".json")
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return "", err
	}
	return path, os.WriteFile(path, r.Metrics, 0o644)
}
