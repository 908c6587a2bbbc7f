package measure

import (
	"cmp"
	"encoding/json"
	"strconv"

	"gpusweep/internal/job"
)

// An Aggregate is the result of an agentic run. Its keys are InferenceX's, apart from Notes.Run.
type Aggregate struct {
	Identity
	Scenario     job.Scenario   `json:"scenario_type" doc:"The kind of load, which is agentic-coding"`
	KVOffloading string         `json:"kv_offloading" doc:"Where KV was offloaded to, or none"`
	Backend      *job.Component `json:"kv_offload_backend" doc:"What offloaded the KV, or null"`
	DRAMGB       int            `json:"allocated_cpu_dram_gb" doc:"Host memory for offloaded KV, in decimal GB"`
	Dataset      Dataset        `json:"dataset" doc:"The corpus that was replayed"`
	Total        int            `json:"num_requests_total" doc:"How many requests have a record"`
	Successful   int            `json:"num_requests_successful" doc:"How many measured requests succeeded"`
	Accounting   Accounting     `json:"request_accounting" doc:"What became of every request"`
	Requests     RequestMetrics `json:"request_metrics" doc:"What the client saw of the measured requests that succeeded"`
	Server       ServerMetrics  `json:"server_metrics" doc:"What the server reported of itself; a figure that it did not report is null"`
	PoolTokens   *int64         `json:"kv_cache_pool_tokens" doc:"How many tokens the KV cache on the GPUs holds, or null"`
	Common

	// original is a script's own file, which is stored as it is.
	original json.RawMessage
}

// Identity says what was measured.
type Identity struct {
	Hardware     string         `json:"hw" doc:"The runner label"`
	Conc         int            `json:"conc" doc:"The concurrency"`
	Image        string         `json:"image" doc:"The container image"`
	Fingerprint  string         `json:"recipe_fingerprint" doc:"InferenceX's identifier of the recipe; it may be empty"`
	Model        string         `json:"model" doc:"The model, as its Hugging Face repository or its path"`
	ModelPrefix  string         `json:"infmax_model_prefix" doc:"The short name of the model"`
	Framework    string         `json:"framework" doc:"The serving framework"`
	Precision    string         `json:"precision" doc:"The precision of the weights"`
	SpecDecoding string         `json:"spec_decoding" doc:"The kind of speculative decoding, or none"`
	Disagg       bool           `json:"disagg" doc:"Prefill and decode ran on separate workers"`
	Multinode    bool           `json:"is_multinode" doc:"The point is a multi-node one"`
	TP           int            `json:"tp" doc:"The tensor-parallel size"`
	PP           int            `json:"pp,omitempty" doc:"The pipeline-parallel size"`
	DCP          int            `json:"dcp_size,omitempty" doc:"The decode context-parallel size"`
	PCP          int            `json:"pcp_size,omitempty" doc:"The prefill context-parallel size"`
	EP           int            `json:"ep" doc:"The expert-parallel size"`
	DPAttention  string         `json:"dp_attention" doc:"Whether attention was data-parallel, as the text true or false"`
	Router       *job.Component `json:"router,omitempty" doc:"The router in front of the engines, if there was one"`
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
	SourceType string `json:"source_type" doc:"Where the corpus came from"`
	Loader     string `json:"loader,omitempty" doc:"The name of the loader that read it"`
	Name       string `json:"hf_dataset_name,omitempty" doc:"Its dataset on Hugging Face"`
	Split      string `json:"hf_split,omitempty" doc:"Its split of that dataset"`
	Path       string `json:"path,omitempty" doc:"Its path on the node"`
	Entries    int    `json:"num_dataset_entries" doc:"How many traces it has"`
}

// Accounting says what became of every request.
type Accounting struct {
	Total    int            `json:"records_total" doc:"How many requests have a record"`
	Profiled int            `json:"records_profiled" doc:"How many of them the figures are computed over"`
	Dropped  int            `json:"records_dropped_total" doc:"How many of them were left out"`
	Warmup   int            `json:"records_warmup_dropped" doc:"How many were left out as part of the warm-up"`
	Errors   int            `json:"records_error_dropped" doc:"How many were left out because they failed"`
	Kinds    map[string]int `json:"error_categories" doc:"How many requests failed with each kind of error"`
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
		Common:       Common{span: spanOf(p, measured)},
	}
	a.PoolTokens = a.Server.KVCache.GPUTotalTokens
	a.evidence = evidenceOf(p, seen, measured)
	a.evidence.seconds = float64(a.Requests.Throughput.Duration)
	a.served = servedOf(p, seen.Records, a.evidence.seconds)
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
	perGPU := a.Requests.Throughput.PerGPU
	s := a.summary(float64(perGPU.Total), float64(perGPU.Output), a.latency())
	s.CacheHitRate = (*float64)(a.Server.Cache.OverallHitRate)
	return s
}

func (a *Aggregate) latency() job.Latency {
	l := &a.Requests.Latency
	return job.Latency{
		TTFT:              l.TTFT.statistics(),
		E2EL:              l.E2EL.statistics(),
		TPOT:              l.ITL.statistics(), // in this form the two are the same, and a script may give only ITL
		ITL:               l.ITL.statistics(),
		Interactivity:     l.Interactivity.statistics(),
		E2EInteractivity:  l.E2EInteractivity.statistics(),
		FullITL:           l.FullITL.statistics(),
		FullInteractivity: l.FullInteractivity.statistics(),
	}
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
	c.duration()
	c.silentEnding(&a.Requests)
}
