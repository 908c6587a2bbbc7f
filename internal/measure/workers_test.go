package measure_test

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"gpusweep/internal/job"
	"gpusweep/internal/measure"
	"gpusweep/internal/testrig"
)

// disaggregated has six prefill workers of 4 GPUs and some decode workers of 8.
func disaggregated(scenario job.Scenario, decodeWorkers int) job.Point {
	return job.Point{
		Scenario: scenario, Conc: 1, ISL: 1000, OSL: 1000, Disagg: true, KVTransfer: "nixl",
		Prefill: &job.Workers{Count: 6, TP: 4, PP: 1, DCP: 1, PCP: 1, EP: 1},
		Decode:  &job.Workers{Count: decodeWorkers, TP: 8, PP: 1, DCP: 1, PCP: 1, EP: 8, DPAttn: true},
	}
}

var gangStart = time.Unix(1_800_000_000, 0)

// tenRequests take a second each, one after another, with 960 tokens in and 960 out.
func tenRequests() measure.Observed {
	var seen measure.Observed
	for i := range 10 {
		start := gangStart.Add(time.Duration(i) * time.Second)
		seen.Records = append(seen.Records, measure.Record{
			Start: start, End: start.Add(time.Second), TTFT: 0.1, E2EL: 1, InputTokens: 960, OutputTokens: 960,
		})
	}
	return seen
}

// The keys and the rules are those of InferenceX's process_result.py and process_agentic_result.py.
func TestMultiNodeResults(t *testing.T) {
	fixed := func(p job.Point) measure.Result { return measure.NewFixed(p, tenRequests(), new(measure.Gaps), 10) }
	relabelled := disaggregated(job.FixedSeqLen, 1)
	relabelled.Prefill.LaunchedGPUs = 96
	for name, test := range map[string]struct {
		result measure.Result
		// want has nil for a key that must be absent.
		want map[string]any
	}{
		"fixed": {fixed(disaggregated(job.FixedSeqLen, 1)), map[string]any{
			"tput_per_gpu": 60.0, "input_tput_per_gpu": 40.0, "output_tput_per_gpu": 120.0,
			"is_multinode": true, "disagg": true, "kv_p2p_transfer": "nixl",
			"prefill_num_workers": 6.0, "prefill_tp": 4.0, "prefill_dp_attention": "false", "num_prefill_gpu": 24.0,
			"decode_num_workers": 1.0, "decode_ep": 8.0, "decode_dp_attention": "true", "num_decode_gpu": 8.0,
			"tp": nil, "pp": nil, "ep": nil, "dp_attention": nil, "prefill_hw": nil,
		}},
		"fixed and aggregated": {fixed(disaggregated(job.FixedSeqLen, 0)), map[string]any{
			"tput_per_gpu": 80.0, "input_tput_per_gpu": 40.0, "output_tput_per_gpu": 40.0,
			"decode_tp": 0.0, "decode_ep": 0.0, "decode_pp": 1.0, "num_decode_gpu": 0.0,
		}},
		"the recipe's GPUs win": {fixed(relabelled),
			map[string]any{"input_tput_per_gpu": 10.0, "num_prefill_gpu": 96.0}},
		"agentic": {measure.New(disaggregated(job.Agentic, 1), tenRequests()), map[string]any{
			"tp": 12.0, "ep": 8.0, "dp_attention": "true", "pp": nil, "dcp_size": nil, "num_decode_gpu": 8.0,
		}},
	} {
		t.Run(name, func(t *testing.T) {
			all := testrig.AsJSON(t, test.result).(map[string]any)
			got := map[string]any{}
			for key := range test.want {
				got[key] = all[key]
			}
			if diff := cmp.Diff(test.want, got, cmpopts.EquateApprox(1e-9, 0)); diff != "" {
				t.Error(diff)
			}
			// Output per decode GPU can be above the total per GPU, and is still valid.
			testrig.Check(t, measure.Check(test.result))
		})
	}

	agentic := measure.New(disaggregated(job.Agentic, 1), tenRequests()).Summary()
	if agentic.ThroughputPerGPU != 60 || agentic.OutputPerGPU != 30 {
		t.Errorf("an agentic run is divided by all 32 GPUs, but has %+v", agentic)
	}
}

func TestPowerOfEachSide(t *testing.T) {
	result := measure.NewFixed(disaggregated(job.FixedSeqLen, 1), tenRequests(), new(measure.Gaps), 10)
	gpus := make([][]measure.PowerSample, 32)
	for gpu := range gpus {
		watts := 500.0
		if gpu >= 24 {
			watts = 960
		}
		for second := range 11 {
			at := gangStart.Add(time.Duration(second) * time.Second)
			gpus[gpu] = append(gpus[gpu], measure.PowerSample{At: at, Watts: watts})
		}
	}
	testrig.Check(t, result.SetPower(gpus))
	want := measure.RolePower{
		PrefillJoules: 120_000, PrefillPerGPU: 500, PrefillPerInputToken: 12.5,
		DecodeJoules: 76_800, DecodePerGPU: 960, DecodePerOutputToken: 8,
	}
	if result.RolePower != want || result.Joules != 196_800 {
		t.Errorf("got %+v, want %+v and their sum", result.Power, want)
	}
}
