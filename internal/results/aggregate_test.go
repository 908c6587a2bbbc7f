package results_test

import (
	"bytes"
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
	got := results.New(point, aiperfRecords(t, dir), aiperfSeries(t, dir))
	log, err := os.ReadFile(filepath.Join(dir, "server.log"))
	testrig.Check(t, err)
	got.SetPoolTokens(results.PoolTokens(bytes.NewReader(log)))

	// These two come from the corpus, which the recorded requests do not include.
	fromCorpus := cmpopts.IgnoreMapEntries(func(key string, _ any) bool { return key == "dataset" || key == "theoretical_cache_hit_rate" })
	want := testrig.ReadJSON[any](t, filepath.Join(dir, "expected_aggregate.json"))
	if diff := cmp.Diff(want, testrig.AsJSON(t, got), fromCorpus, cmpopts.EquateApprox(0, 1.1e-5)); diff != "" {
		t.Error(diff)
	}
}

func aiperfRecords(t *testing.T, dir string) (records []results.Record) {
	type metric struct{ Value float64 }
	type line struct {
		Metadata struct {
			Phase string `json:"benchmark_phase"`
			Start int64  `json:"request_start_ns"`
			End   int64  `json:"request_end_ns"`
		}
		Metrics struct {
			TTFT    metric `json:"time_to_first_token"`
			E2EL    metric `json:"request_latency"`
			FullITL metric `json:"full_response_inter_token_latency"`
			In      metric `json:"input_sequence_length"`
			Out     metric `json:"output_sequence_length"`
		}
		Error *results.RequestError
	}
	data, err := os.ReadFile(filepath.Join(dir, "aiperf_artifacts", "profile_export.jsonl"))
	testrig.Check(t, err)
	for text := range bytes.Lines(data) {
		l := testrig.Unmarshal[line](t, text)
		m := l.Metrics
		records = append(records, results.Record{
			Warmup: l.Metadata.Phase == "warmup", Start: time.Unix(0, l.Metadata.Start), End: time.Unix(0, l.Metadata.End),
			TTFT: m.TTFT.Value / 1000, E2EL: m.E2EL.Value / 1000, Full: (m.TTFT.Value + m.FullITL.Value*(m.Out.Value-1)) / 1000,
			InputTokens: int(m.In.Value), OutputTokens: int(m.Out.Value), Error: l.Error,
		})
	}
	return records
}

func aiperfSeries(t *testing.T, dir string) (series []results.Series) {
	export := testrig.ReadJSON[struct {
		Metrics map[string]struct {
			Series []struct {
				Endpoint string `json:"endpoint_url"`
				Labels   struct{ Engine, Source string }
				Stats    struct{ Total, Max float64 }
			}
		}
	}](t, filepath.Join(dir, "aiperf_artifacts", "server_metrics_export.json"))
	for name, metric := range export.Metrics {
		for _, s := range metric.Series {
			series = append(series, results.Series{Name: name, Endpoint: s.Endpoint, Engine: s.Labels.Engine, Source: s.Labels.Source, Value: s.Stats.Total + s.Stats.Max})
		}
	}
	return series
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
