package measure_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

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
		Runner: "b300", Image: "vllm/vllm-openai:v0.24.0", Model: client.Model, ModelPrefix: "kimik2.5",
		Framework: "vllm", Precision: "fp4",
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

// An SLO search reads the typed latencies, so they must say what InferenceX's forms do, whatever made the load.
func TestEveryDriverGivesTypedLatencies(t *testing.T) {
	start := time.Unix(0, 0)
	var seen measure.Observed
	for i := range 11 { // the TTFTs are 1 to 11 s, and each later token takes 0.5 s
		ttft := float64(i + 1)
		seen.Records = append(seen.Records, measure.Record{
			Start: start, End: start.Add(time.Minute), TTFT: ttft, E2EL: ttft + 1, Full: ttft + 1,
			InputTokens: 8, OutputTokens: 3,
		})
	}
	script := func(scenario job.Scenario, text string) measure.Result {
		result, err := measure.ReadScript(job.Point{Scenario: scenario}, []byte(text))
		testrig.Check(t, err)
		return result
	}
	for name, result := range map[string]measure.Result{
		"agentic": measure.New(job.Point{}, seen),
		"fixed":   measure.NewFixed(job.Point{}, seen, new(measure.Gaps), 60),
		"fixed script": script(job.FixedSeqLen, `{"completed": 11, "total_token_throughput": 2, "output_throughput": 1,
			"median_ttft_ms": 6000, "p90_ttft_ms": 10000, "median_tpot_ms": 500}`),
		"agentic script": script(job.Agentic, `{"num_requests_total": 11, "num_requests_successful": 11,
			"request_metrics": {"latency": {"ttft": {"p50": 6, "p90": 10}, "itl": {"p50": 0.5}, "intvty": {"p50": 2}},
			"throughput": {"duration_seconds": 60, "per_gpu": {"total_tput_tps": 2, "output_tput_tps": 1}}}}`),
	} {
		m, err := measure.Measure(result)
		testrig.Check(t, err)
		l := m.Latency
		got := []float64{l.TTFT.P50, l.Figure("p90", "ttft"), l.TPOT.P50, l.Figure("p50", "intvty")}
		if diff := cmp.Diff([]float64{6, 10, 0.5, 2}, got); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}
