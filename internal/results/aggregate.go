// Package results reduces a run's requests and server metrics to the aggregate
// form that InferenceX publishes, checks that the work done was the work asked
// for, and compares and exports results.
package results

import (
	"cmp"
	"encoding/json"
	"strconv"

	"gpusweep/internal/job"
)

// An Aggregate is the result of an agentic run. Its keys are InferenceX's, apart from Notes.Run.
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
	Notes
	*Power

	span span
	// original is a script's own file, which is stored as it is.
	original json.RawMessage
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
	PP           int            `json:"pp,omitempty"`
	DCP          int            `json:"dcp_size,omitempty"`
	PCP          int            `json:"pcp_size,omitempty"`
	EP           int            `json:"ep"`
	DPAttention  string         `json:"dp_attention"`
	Router       *job.Component `json:"router,omitempty"`
	// Workers is set on a multi-node result, which has no pp, dcp_size or pcp_size of its own.
	*Workers
}

func identify(p job.Point) Identity {
	id := Identity{
		Hardware:     p.Runner,
		Conc:         p.Conc,
		Image:        p.Image,
		Model:        p.Model,
		ModelPrefix:  p.ModelPrefix,
		Framework:    p.Framework,
		Precision:    p.Precision,
		SpecDecoding: cmp.Or(p.SpecDecoding, "none"),
		TP:           p.TP,
		PP:           p.PP,
		DCP:          p.DCP,
		PCP:          p.PCP,
		EP:           p.EP,
		DPAttention:  strconv.FormatBool(p.DPAttn),
		Router:       p.Router,
	}
	if p.Multinode() {
		id.describeWorkers(p)
	}
	return id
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

// Observed is what a client saw of a run.
type Observed struct {
	// Records has every request, with those of the warm-up and those that failed.
	Records []Record
	// CutOff counts the requests that were still being served when the time was up. They have no record.
	CutOff int
	Server Readings
}

// New aggregates an agentic run of a point.
func New(p job.Point, seen Observed) *Aggregate {
	measured := successes(seen.Records)
	a := &Aggregate{
		Identity:     identify(p),
		Scenario:     job.Agentic,
		KVOffloading: cmp.Or(p.KVOffloading, "none"),
		Backend:      p.Backend,
		DRAMGB:       p.DRAMGB,
		Total:        len(seen.Records),
		Successful:   len(measured),
		Accounting:   account(seen.Records, len(measured)),
		Requests:     requestMetrics(measured, p.GPUs()),
		Server:       serverMetrics(seen.Server, measured),
		span:         spanOf(p, measured),
	}
	a.PoolTokens = a.Server.KVCache.GPUTotalTokens
	a.evidence = evidenceOf(p, seen, measured)
	return a
}

func account(records []Record, successful int) Accounting {
	a := Accounting{
		Total:    len(records),
		Profiled: successful,
		Dropped:  len(records) - successful,
		Kinds:    map[string]int{},
	}
	for _, r := range records {
		if r.Warmup {
			a.Warmup++
		}
		if r.Error != nil {
			a.Errors++
			a.Kinds[r.Error.kind()]++
		}
	}
	return a
}

// SetPoolTokens records the capacity of the GPUs' KV cache, if it is known.
func (a *Aggregate) SetPoolTokens(tokens int64) {
	if tokens > 0 {
		a.PoolTokens = &tokens
		a.Server.KVCache.GPUTotalTokens = &tokens
	}
}

// Summary returns the figures that tables and charts show.
func (a *Aggregate) Summary() job.Summary {
	latency := a.Requests.Latency
	s := job.Summary{
		ThroughputPerGPU: float64(a.Requests.Throughput.PerGPU.Total),
		OutputPerGPU:     float64(a.Requests.Throughput.PerGPU.Output),
		Interactivity:    latency.Interactivity.median(),
		TTFT:             latency.TTFT.median(),
		ITL:              latency.ITL.median(),
		CacheHitRate:     (*float64)(a.Server.Cache.OverallHitRate),
		Requests:         a.Successful,
		Work:             a.work,
	}
	if a.Power != nil {
		s.JoulesPerToken = a.PerOutputToken
	}
	return s
}

func (a *Aggregate) metrics() (json.RawMessage, error) {
	if a.original != nil {
		return a.original, nil
	}
	return json.Marshal(a)
}

func (a *Aggregate) check(c *checker) {
	c.serverFigures(&a.Server)
	c.hitRate("a theoretical cache hit rate", a.Requests.Cache.Theoretical)
	c.concurrency(a.Conc)
	c.duration(float64(a.Requests.Throughput.Duration))
	c.silentEnding(&a.Requests)
}
