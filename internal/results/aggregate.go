// Package results reduces a run's requests and server metrics to the aggregate
// form that InferenceX publishes.
package results

import (
	"cmp"
	"fmt"
	"math"
	"strconv"

	"gpusweep/internal/job"
)

// An Aggregate is the result of an agentic run. Its keys are InferenceX's,
// apart from Run.
type Aggregate struct {
	Identity
	Scenario     job.Scenario   `json:"scenario_type"`
	KVOffloading string         `json:"kv_offloading"`
	Backend      *job.Component `json:"kv_offload_backend"`
	DRAMGB       int            `json:"allocated_cpu_dram_gb"`
	Dataset      Dataset        `json:"dataset"`
	Total        int            `json:"num_requests_total"`
	Successful   int            `json:"num_requests_successful"`
	Accounting   Accounting     `json:"request_accounting"`
	Requests     RequestMetrics `json:"request_metrics"`
	Server       ServerMetrics  `json:"server_metrics"`
	PoolTokens   *int64         `json:"kv_cache_pool_tokens"`
	Warnings     []string       `json:"warnings,omitempty"`
	Run          *RunInfo       `json:"gpusweep,omitempty"`
	*Power

	span       span
	acceptance float64
}

// RunInfo says how the load was made, so that a native result cannot pass for
// an official one.
type RunInfo struct {
	Driver           job.Driver `json:"driver"`
	Duration         Number     `json:"duration_seconds"`
	Warmup           int        `json:"warmup_requests_per_lane"`
	Calibrated       bool       `json:"calibrated"`
	ContextOverflows int        `json:"context_overflows"`
	AcceptanceLength Number     `json:"acceptance_length,omitempty"`
}

// Identity says what was measured.
type Identity struct {
	Hardware     string         `json:"hw"`
	Conc         int            `json:"conc"`
	Image        string         `json:"image"`
	Fingerprint  string         `json:"recipe_fingerprint"`
	Model        string         `json:"model"`
	ModelPrefix  string         `json:"infmax_model_prefix"`
	Framework    string         `json:"framework"`
	Precision    string         `json:"precision"`
	SpecDecoding string         `json:"spec_decoding"`
	Disagg       bool           `json:"disagg"`
	Multinode    bool           `json:"is_multinode"`
	TP           int            `json:"tp"`
	PP           int            `json:"pp"`
	DCP          int            `json:"dcp_size"`
	PCP          int            `json:"pcp_size"`
	EP           int            `json:"ep"`
	DPAttention  string         `json:"dp_attention"`
	Router       *job.Component `json:"router,omitempty"`
}

func identify(p job.Point) Identity {
	return Identity{
		Hardware: p.Runner, Conc: p.Conc, Image: p.Image, Model: p.Model, ModelPrefix: p.ModelPrefix,
		Framework: p.Framework, Precision: p.Precision, SpecDecoding: cmp.Or(p.SpecDecoding, "none"),
		TP: p.TP, PP: p.PP, DCP: p.DCP, PCP: p.PCP, EP: p.EP, DPAttention: strconv.FormatBool(p.DPAttn), Router: p.Router,
	}
}

// Dataset names the corpus.
type Dataset struct {
	SourceType string `json:"source_type"`
	Loader     string `json:"loader,omitempty"`
	Name       string `json:"hf_dataset_name,omitempty"`
	Split      string `json:"hf_split,omitempty"`
	Path       string `json:"path,omitempty"`
	Entries    int    `json:"num_dataset_entries"`
}

// Accounting says what became of every request.
type Accounting struct {
	Total    int            `json:"records_total"`
	Profiled int            `json:"records_profiled"`
	Dropped  int            `json:"records_dropped_total"`
	Warmup   int            `json:"records_warmup_dropped"`
	Errors   int            `json:"records_error_dropped"`
	Kinds    map[string]int `json:"error_categories"`
}

// New aggregates a run of a point.
func New(p job.Point, records []Record, server []Series) *Aggregate {
	a := &Aggregate{
		Identity: identify(p), Scenario: job.Agentic, KVOffloading: cmp.Or(p.KVOffloading, "none"), Backend: p.Backend, DRAMGB: p.DRAMGB,
		Accounting: Accounting{Total: len(records), Kinds: map[string]int{}},
	}
	var measured []Record
	for _, r := range records {
		if r.Warmup {
			a.Accounting.Warmup++
		}
		if r.Error != nil {
			a.Accounting.Errors++
			a.Accounting.Kinds[r.Error.kind()]++
		}
		if !r.Warmup && r.Error == nil {
			measured = append(measured, r)
		}
	}
	a.Total, a.Successful = len(records), len(measured)
	a.Accounting.Profiled, a.Accounting.Dropped = a.Successful, a.Total-a.Successful
	a.Requests = requestMetrics(measured, p.GPUs())
	a.acceptance = float64(AcceptanceLength(server))
	a.Server, a.span = serverMetrics(server, measured), spanOf(p, measured)
	return a
}

// acceptanceSlack allows for the steps that a reply's end cuts short.
const acceptanceSlack = 0.05

// CheckAcceptance flags the result if the server's acceptance length was not the synthetic one that it was given.
func (a *Aggregate) CheckAcceptance(target float64) {
	if a.acceptance > 0 && target > 0 && math.Abs(a.acceptance/target-1) > acceptanceSlack {
		a.Warnings = append(a.Warnings, fmt.Sprintf("the server accepted %.2f tokens a step, not the %.2f that it was told to", a.acceptance, target))
	}
}

// SetPoolTokens records the capacity of the GPUs' KV cache, if it is known.
func (a *Aggregate) SetPoolTokens(tokens int64) {
	if tokens > 0 {
		a.PoolTokens, a.Server.KVCache.GPUTotalTokens = &tokens, &tokens
	}
}

// Summary returns the figures that tables and charts show.
func (a *Aggregate) Summary() job.Summary {
	latency := a.Requests.Latency
	return job.Summary{
		ThroughputPerGPU: float64(a.Requests.Throughput.PerGPU.Total),
		OutputPerGPU:     float64(a.Requests.Throughput.PerGPU.Output),
		Interactivity:    latency.Interactivity.median(),
		TTFT:             latency.TTFT.median(),
		ITL:              latency.ITL.median(),
		CacheHitRate:     (*float64)(a.Server.Cache.OverallHitRate),
		Requests:         a.Successful,
		JoulesPerToken:   cmp.Or(a.Power, new(Power)).PerOutputToken,
	}
}
