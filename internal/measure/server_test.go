package measure_test

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"gpusweep/internal/job"
	"gpusweep/internal/measure"
	"gpusweep/internal/plan"
	"gpusweep/internal/testrig"
)

// parseSeries reads lines of a name, a value and perhaps one label=value.
func parseSeries(t *testing.T, text string) (all []measure.Series) {
	for line := range strings.Lines(strings.TrimSpace(text)) {
		fields := strings.Fields(line)
		value, err := strconv.ParseFloat(fields[1], 64)
		testrig.Check(t, err)
		s := measure.Series{Name: fields[0], Value: value, Mean: value}
		if len(fields) > 2 {
			label, labelValue, _ := strings.Cut(fields[2], "=")
			s.Labels = map[string]string{label: labelValue}
		}
		all = append(all, s)
	}
	return all
}

func TestServerMetricsOfEachEngine(t *testing.T) {
	invented := &plan.Telemetry{Adapter: "new", Prefixes: []string{"new_"}, Metrics: plan.Metrics{
		Hits:    plan.Metric{`new_tokens{kind="hit"}`},
		Queries: plan.Metric{"new_absent", "new_tokens"},
	}}
	for name, tc := range map[string]struct {
		described *plan.Telemetry
		series    string
		// want has paths in server_metrics, and timeline is the row's cells after the time.
		want     map[string]string
		timeline string
	}{
		"SGLang with HiCache": {
			series: `sglang:prompt_tokens 1000
				sglang:cached_tokens 600 cache_source=device
				sglang:cached_tokens 200 cache_source=host
				sglang:cached_tokens 50 cache_source=storage
				sglang:realtime_tokens 150 mode=prefill_compute
				sglang:realtime_tokens 70 mode=decode
				sglang:token_usage 0.5
				sglang:max_total_num_tokens 4000 dp_rank=0
				sglang:max_total_num_tokens 4000 dp_rank=1
				sglang:hicache_host_used_tokens 100
				sglang:hicache_host_total_tokens 400
				sglang:spec_accept_length 2.5 dp_rank=0
				sglang:spec_accept_length 0 dp_rank=1`,
			want: map[string]string{
				"adapter": "sglang", "cache.gpu_cache_hit_rate": "0.6", "cache.cpu_cache_hit_rate": "0.2",
				"cache.overall_cache_hit_rate": "0.85", "cache.cached_tokens_by_source.host": "200",
				"kv_cache.gpu_total_tokens": "8000", "kv_cache.cpu_usage_pct": "0.25",
				"tokens.prompt_by_source.computed": "150",
			},
			timeline: "0.5,,,1000,600,200,,2.5",
		},
		"SGLang before it labelled its hits": {
			series:   "sglang:prompt_tokens 1000\nsglang:cached_tokens 700",
			want:     map[string]string{"cache.overall_cache_hit_rate": "0.7", "cache.gpu_cache_hit_rate": ""},
			timeline: ",,,1000,700,,,",
		},
		"vLLM with both sets of offload names": {
			series: `vllm:kv_offload_store_bytes 800
				vllm:kv_offload_store_time 4
				vllm:kv_offload_load_bytes 300
				vllm:kv_offload_load_time 1
				vllm:kv_offload_total_bytes 800 transfer_type=GPU_to_CPU
				vllm:spec_decode_num_drafts 10
				vllm:spec_decode_num_accepted_tokens 12`,
			want: map[string]string{
				"kv_offload.bytes_gpu_to_cpu": "800", "kv_offload.bandwidth_gpu_to_cpu_bytes_per_second": "200",
				"kv_offload.bandwidth_cpu_to_gpu_bytes_per_second": "300",
			},
			timeline: ",,,,,,,2.2",
		},
		"vLLM with the older offload names": {
			series: `vllm:kv_offload_total_bytes 800 transfer_type=GPU_to_CPU
				vllm:kv_offload_total_bytes 300 transfer_type=CPU_to_GPU
				vllm:kv_offload_total_time 2 transfer_type=CPU_to_GPU`,
			want: map[string]string{
				"kv_offload.bytes_gpu_to_cpu": "800", "kv_offload.bandwidth_cpu_to_gpu_bytes_per_second": "150",
			},
			timeline: ",,,,,,,",
		},
		"ATOM behind its router": {
			series: `atom_prefix_cache_cached_tokens 80
				atom_prefix_cache_full_tokens 100
				atom_lmcache_loaded_tokens 30
				atom_kv_cache_usage_ratio 42`,
			want: map[string]string{
				"adapter": "atom", "cache.overall_cache_hit_rate": "0.8", "cache.external_cache_hit_rate": "0.3",
				"kv_cache.gpu_usage_pct": "0.42",
			},
			timeline: "0.42,,,,80,30,,",
		},
		"TensorRT-LLM": {
			described: &plan.TRTLLMTelemetry,
			series:    "trtllm_prompt_tokens 200\ntrtllm_prompt_cached_tokens 150\ntrtllm_num_requests_running 3",
			want:      map[string]string{"adapter": "trtllm", "cache.overall_cache_hit_rate": "0.75"},
			timeline:  ",3,,200,150,,,",
		},
		"an engine that only the plan knows": {
			described: invented,
			series:    "new_tokens 30 kind=hit\nnew_tokens 70 kind=miss",
			want:      map[string]string{"adapter": "new", "cache.overall_cache_hit_rate": "0.3"},
			timeline:  ",,,,30,,,",
		},
	} {
		t.Run(name, func(t *testing.T) {
			readings := measure.NewReadings(parseSeries(t, tc.series), tc.described)
			got, err := json.Marshal(measure.New(job.Point{}, measure.Observed{Server: readings}).Server)
			testrig.Check(t, err)
			for path, want := range tc.want {
				if value := gjson.GetBytes(got, path).String(); value != want {
					t.Errorf("%s is %q, want %q", path, value, want)
				}
			}
			if row := measure.TimelineRow(time.Unix(7, 0), measure.Readings{}, readings); row != "7.000,"+tc.timeline {
				t.Errorf("the timeline's row is %s, want %s", row, tc.timeline)
			}
		})
	}
}

func TestSGLangIsHeldToItsSyntheticAcceptance(t *testing.T) {
	request := measure.Record{Start: time.Unix(0, 0), End: time.Unix(1, 0), InputTokens: 9, OutputTokens: 9}
	a := measure.New(job.Point{}, measure.Observed{
		Records: []measure.Record{request},
		Server:  measure.NewReadings(parseSeries(t, "sglang:spec_accept_length 2"), nil),
	})
	a.ExpectAcceptance(3)
	verdict{warning: "accepted 2.00 tokens a step, not the 3.00"}.check(t, a, nil)
}
