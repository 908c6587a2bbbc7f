package results_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"gpusweep/internal/job"
	"gpusweep/internal/results"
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
	got, err := results.ReadFixed(job.Point{
		Runner: "b300", Image: "vllm/vllm-openai:v0.24.0", Model: client.Model, ModelPrefix: "kimik2.5", Framework: "vllm", Precision: "fp4",
		SpecDecoding: "none", TP: 4, PP: 1, DCP: 1, PCP: 1, EP: 1, Conc: client.Conc, ISL: 8192, OSL: 1024,
	}, data)
	testrig.Check(t, err)
	want := testrig.ReadJSON[any](t, filepath.Join(dir, "expected_aggregate.json"))
	if diff := cmp.Diff(want, testrig.AsJSON(t, got), cmpopts.EquateApprox(1e-9, 0)); diff != "" {
		t.Error(diff)
	}
}
