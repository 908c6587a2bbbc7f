package export_test

import (
	"path/filepath"
	"testing"

	"gpusweep/internal/inferencex/export"
	"gpusweep/internal/job"
)

func TestExportStaysInItsDirectory(t *testing.T) {
	dir := t.TempDir()
	path, err := export.WriteInferenceX(dir, &job.Result{
		Job: 7, Config: "../a b", Accepted: true, Point: job.Point{TP: 8, Conc: 4},
	})
	want := filepath.Join(dir, "bmk_.._a_b_tp8_conc4_j7", "agg_.._a_b_tp8_conc4_j7.json")
	if path != want || err != nil {
		t.Errorf("wrote %s (%v), want %s", path, err, want)
	}
}

func TestOnlyARecipesOwnClientIsOfficial(t *testing.T) {
	for driver, reasons := range map[job.Driver]int{job.DriverScript: 0, job.DriverNative: 1} {
		r := &job.Result{Accepted: true, Point: job.Point{Scenario: job.FixedSeqLen, SrtRecipe: "r.yaml"}}
		r.Driver = driver
		if got := export.Unofficial(r); len(got) != reasons {
			t.Errorf("a result of the %s driver is unofficial for %q", driver, got)
		}
	}
}
