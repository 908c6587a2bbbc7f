package analysis_test

import (
	"bytes"
	"encoding/csv"
	"testing"

	"gpusweep/internal/analysis"
	"gpusweep/internal/job"
	"gpusweep/internal/testrig"
)

func TestCSVKeepsFormulasAsText(t *testing.T) {
	r := job.Result{Config: `=HYPERLINK("x"),1`, Accepted: true, Simulated: true}
	r.Point.Rate = 2.5
	r.Summary = job.Summary{Requests: 3, ThroughputPerGPU: 1234567.5}
	var out bytes.Buffer
	testrig.Check(t, analysis.WriteCSV(&out, func(yield func(*job.Result, error) bool) { yield(&r, nil) },
		analysis.ExtraColumns{}))
	rows, err := csv.NewReader(&out).ReadAll()
	testrig.Check(t, err)
	want := map[string]string{
		"config": "'" + r.Config, "marks": "simulated", "throughput_per_gpu": "1234567.5", "requests": "3",
		"cache_hit_rate": "", "conc": "", "rate": "2.5",
	}
	for i, heading := range rows[0] {
		if cell, ok := want[heading]; ok && rows[1][i] == cell {
			delete(want, heading)
		}
	}
	if len(want) > 0 {
		t.Errorf("%q lacks %q", rows, want)
	}
}
