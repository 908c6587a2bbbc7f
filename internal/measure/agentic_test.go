package measure_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"gpusweep/internal/job"
	"gpusweep/internal/measure"
	"gpusweep/internal/testrig"
)

func TestAggregateMatchesInferenceX(t *testing.T) {
	dir := testrig.Shared(t, "replay", "golden", "agentic")
	point := job.Point{
		Runner: "cluster:b300-nv", Conc: 4, Image: "vllm/vllm-openai:v0.24.0", Model: "moonshotai/Kimi-K2.5",
		ModelPrefix: "kimik2.5",
		Framework:   "vllm", Precision: "fp4", SpecDecoding: "mtp", TP: 2, PP: 1, DCP: 1, PCP: 1, EP: 2, DPAttn: true,
		KVOffloading: "dram", Backend: &job.Component{Name: "lmcache", Version: "0.5.4"}, DRAMGB: 600,
	}
	zone := time.FixedZone("", -7*3600)
	got, err := measure.ReadAIPerf(point, os.DirFS(filepath.Join(dir, "aiperf_artifacts")), zone, nil)
	testrig.Check(t, err)
	testrig.Check(t, measure.Check(got))
	if len(got.Warnings) != 1 {
		t.Errorf("a sound run has the warnings %q", got.Warnings)
	}
	testrig.WantText(t, fmt.Sprint(got.Warnings), "valid submission: unsafe_override")
	got.Warnings = nil // InferenceX does not record that
	log, err := os.ReadFile(filepath.Join(dir, "server.log"))
	testrig.Check(t, err)
	got.SetPoolTokens(measure.PoolTokens(bytes.NewReader(log), nil))

	want := testrig.ReadJSON[any](t, filepath.Join(dir, "expected_aggregate.json"))
	if diff := cmp.Diff(want, testrig.AsJSON(t, got), cmpopts.EquateApprox(0, 1.1e-5)); diff != "" {
		t.Error(diff)
	}

	csv, err := os.ReadFile(filepath.Join(dir, "gpu_metrics.csv"))
	testrig.Check(t, err)
	gpus := make([][]measure.PowerSample, 2)
	for i, line := range strings.Split(strings.TrimSpace(string(csv)), "\n")[1:] {
		cells := strings.Split(line, ", ")
		at, timeErr := time.ParseInLocation("2006/01/02 15:04:05", cells[0], zone)
		watts, err := strconv.ParseFloat(strings.TrimSuffix(cells[2], " W"), 64)
		testrig.Check(t, errors.Join(timeErr, err))
		gpus[i%2] = append(gpus[i%2], measure.PowerSample{At: at, Watts: watts})
	}
	testrig.Check(t, got.SetPower(gpus))
	want = testrig.ReadJSON[any](t, filepath.Join(dir, "expected_aggregate_with_power.json"))
	if diff := cmp.Diff(want, testrig.AsJSON(t, got), cmpopts.EquateApprox(1e-8, 1.1e-5)); diff != "" {
		t.Error(diff)
	}
}

func TestPowerIsValidOnlyIfSampledThroughout(t *testing.T) {
	// A GPU that draws 100 W more each second.
	ramp := func(seconds ...int64) (samples []measure.PowerSample) {
		for _, s := range seconds {
			samples = append(samples, measure.PowerSample{At: time.Unix(s, 0), Watts: 100 * float64(s)})
		}
		return samples
	}
	for problem, gpus := range map[string][][]measure.PowerSample{
		"":                  {ramp(-20, 0, 2, 4, 6, 30)},
		"unsampled for 4.0": {ramp(0, 4, 6)},
		"do not cover":      {ramp(2, 4, 6)},
		"2 GPUs":            {ramp(0, 3, 6), ramp(0, 3, 6)},
	} {
		request := measure.Record{Start: time.Unix(1, 0), End: time.Unix(5, 0), InputTokens: 90, OutputTokens: 10}
		a := measure.New(job.Point{TP: 1, PP: 1, PCP: 1}, measure.Observed{Records: []measure.Record{request}})
		err := a.SetPower(gpus)
		want := measure.Power{Schema: 2}
		if problem == "" {
			want = measure.Power{Schema: 2, Valid: 1, PerGPU: 300, Watts: 300, Joules: 1200, PerQuery: 1200,
				PerInputToken: 13.333333, PerOutputToken: 120, PerToken: 12}
		} else {
			testrig.WantError(t, err, problem)
		}
		if *a.Power != want {
			t.Errorf("%q: got %+v, want %+v", problem, *a.Power, want)
		}
	}
}

func TestFiguresByHand(t *testing.T) {
	at := func(s int64) time.Time { return time.Unix(s, 0) }
	a := measure.New(job.Point{TP: 4, PP: 1, PCP: 1, DCP: 4}, measure.Observed{Records: []measure.Record{
		{Warmup: true, Start: at(0), End: at(1), TTFT: 9, E2EL: 9, InputTokens: 999, OutputTokens: 1},
		{Start: at(10), End: at(13), TTFT: 1, E2EL: 3, InputTokens: 100, OutputTokens: 101, CachedTokens: new(75),
			HitBlocks: 1, Blocks: 2},
		{Start: at(11), End: at(20), TTFT: 2, E2EL: 8, InputTokens: 200, OutputTokens: 101, CachedTokens: new(0),
			HitBlocks: 2, Blocks: 2},
		{Start: at(12), End: at(99), Error: &measure.RequestError{Code: 500}},
	}})
	want := job.Summary{
		RequestRate:      0.2,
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
