package results_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"gpusweep/internal/job"
	"gpusweep/internal/results"
	"gpusweep/internal/testrig"
)

func TestAggregateMatchesInferenceX(t *testing.T) {
	dir := testrig.Shared(t, "replay", "golden", "agentic")
	point := job.Point{
		Runner: "cluster:b300-nv", Conc: 4, Image: "vllm/vllm-openai:v0.24.0", Model: "moonshotai/Kimi-K2.5", ModelPrefix: "kimik2.5",
		Framework: "vllm", Precision: "fp4", SpecDecoding: "mtp", TP: 2, PP: 1, DCP: 1, PCP: 1, EP: 2, DPAttn: true,
		KVOffloading: "dram", Backend: &job.Component{Name: "lmcache", Version: "0.5.4"}, DRAMGB: 600,
	}
	got, err := results.ReadAIPerf(point, os.DirFS(filepath.Join(dir, "aiperf_artifacts")))
	testrig.Check(t, err)
	testrig.WantText(t, fmt.Sprint(got.Warnings), "valid submission: unsafe_override")
	got.Warnings = nil // InferenceX does not record that
	log, err := os.ReadFile(filepath.Join(dir, "server.log"))
	testrig.Check(t, err)
	got.SetPoolTokens(results.PoolTokens(bytes.NewReader(log)))

	want := testrig.ReadJSON[any](t, filepath.Join(dir, "expected_aggregate.json"))
	if diff := cmp.Diff(want, testrig.AsJSON(t, got), cmpopts.EquateApprox(0, 1.1e-5)); diff != "" {
		t.Error(diff)
	}
}

func TestFiguresByHand(t *testing.T) {
	at := func(s int64) time.Time { return time.Unix(s, 0) }
	a := results.New(job.Point{TP: 4, PP: 1, PCP: 1, DCP: 4}, []results.Record{
		{Warmup: true, Start: at(0), End: at(1), TTFT: 9, E2EL: 9, InputTokens: 999, OutputTokens: 1},
		{Start: at(10), End: at(13), TTFT: 1, E2EL: 3, InputTokens: 100, OutputTokens: 101, CachedTokens: new(75), HitBlocks: 1, Blocks: 2},
		{Start: at(11), End: at(20), TTFT: 2, E2EL: 8, InputTokens: 200, OutputTokens: 101, CachedTokens: new(0), HitBlocks: 2, Blocks: 2},
		{Start: at(12), End: at(99), Error: &results.RequestError{Code: 500}},
	}, nil)
	want := job.Summary{
		ThroughputPerGPU: 502.0 / 10 / 4, OutputPerGPU: 202.0 / 10 / 4, // DCP adds no GPUs
		TTFT: 1.5, ITL: 0.04, Interactivity: 25, CacheHitRate: new(0.25), Requests: 2,
	}
	if diff := cmp.Diff(want, a.Summary(), cmpopts.EquateApprox(1e-9, 0)); diff != "" {
		t.Error(diff)
	}
	if got := *a.Requests.Cache.Theoretical; got != 0.75 {
		t.Errorf("theoretical hit rate %v, want 0.75", got)
	}
}
