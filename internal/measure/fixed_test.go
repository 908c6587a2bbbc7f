package measure_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"gpusweep/internal/job"
	"gpusweep/internal/measure"
	"gpusweep/internal/testrig"
)

func TestFixedResultMatchesInferenceX(t *testing.T) {
	dir := testrig.Shared(t, "replay", "golden", "fixed")
	data, err := os.ReadFile(filepath.Join(dir, "client_result.json"))
	testrig.Check(t, err)
	client := testrig.Unmarshal[struct {
		Model string `json:"model_id"`
		Conc  int    `json:"max_concurrency"`
	}](t, data)
	got, err := measure.ReadFixed(job.Point{
		Runner: "b300", Image: "vllm/vllm-openai:v0.24.0", Model: client.Model, ModelPrefix: "kimik2.5", Framework: "vllm", Precision: "fp4",
		SpecDecoding: "none", TP: 4, PP: 1, DCP: 1, PCP: 1, EP: 1, Conc: client.Conc, ISL: 8192, OSL: 1024,
	}, data)
	testrig.Check(t, err)
	testrig.Check(t, measure.Check(got))
	want := testrig.ReadJSON[any](t, filepath.Join(dir, "expected_aggregate.json"))
	if diff := cmp.Diff(want, testrig.AsJSON(t, got), cmpopts.EquateApprox(1e-9, 0)); diff != "" {
		t.Error(diff)
	}
}

func TestGapsGiveThePercentilesOfTheirSample(t *testing.T) {
	var gaps measure.Gaps
	for ms := 1; ms <= 1001; ms++ {
		gaps.Add(float64(ms) / 1000)
	}
	stats := measure.NewFixed(job.Point{}, measure.Observed{}, &gaps, 1).Stats
	want := map[string]float64{
		"mean_itl": 0.501, "std_itl": 0.288964, "median_itl": 0.501, "p90_itl": 0.901, "p99_itl": 0.991, "p99.9_itl": 1,
	}
	if diff := cmp.Diff(want, stats, cmpopts.EquateApprox(0.00025, 0)); diff != "" {
		t.Error(diff)
	}
}
