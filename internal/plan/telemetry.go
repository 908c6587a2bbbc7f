package plan

// Telemetry says how to ask an engine about itself: where its version and its
// Prometheus metrics are, and what the metrics are called. It travels in the
// plan, so that a new engine needs no new agent.
type Telemetry struct {
	Adapter      string   `json:"adapter" doc:"The engine's name in a result's server metrics"`
	Prefixes     []string `json:"prefixes" doc:"What the names of the engine's metrics start with"`
	MetricsPath  string   `json:"metrics_path"`
	VersionPaths []string `json:"version_paths,omitempty" doc:"Asked in turn for JSON that has version or build_info"`
	Metrics      Metrics  `json:"metrics"`
	// RankLabels tell data-parallel engines apart. With them, a result lists each engine's share.
	RankLabels []string `json:"rank_labels,omitempty"`
	// PoolLog is a regular expression for the log line that gives the KV cache's capacity. Its
	// group "tokens" is the capacity, and its optional group "rank" tells engines apart.
	PoolLog string `json:"pool_log,omitempty"`
}

// A Metric lists the series in which the releases of an engine report one
// quantity. The first that a server has is used. Each is a name without a
// counter's _total, and may select one label, as in name{label="value"}.
type Metric []string

// Metrics names the series behind each quantity. All are optional. Counters
// are summed over their series, and so are Running, Waiting and PoolTokens.
// Of the other gauges, the highest series counts unless it says otherwise.
type Metrics struct {
	Running     Metric `json:"running,omitempty"`
	Waiting     Metric `json:"waiting,omitempty"`
	Preemptions Metric `json:"preemptions,omitempty"`

	PromptTokens    Metric `json:"prompt_tokens,omitempty"`
	GeneratedTokens Metric `json:"generated_tokens,omitempty"`

	// These count the tokens found in the GPUs' prefix cache and in an offload tier, and those looked for.
	Hits            Metric `json:"hits,omitempty"`
	Queries         Metric `json:"queries,omitempty"`
	ExternalHits    Metric `json:"external_hits,omitempty"`
	ExternalQueries Metric `json:"external_queries,omitempty"`
	// Sources, where the server reports them, give the hit rates in place of those four.
	Sources TokenSources `json:"sources,omitzero"`

	// KVUsage and HostUsage are the shares in use of the KV cache on the GPUs and in the host's memory.
	KVUsage        Metric `json:"kv_usage,omitempty"`
	HostUsage      Metric `json:"host_usage,omitempty"`
	PoolTokens     Metric `json:"pool_tokens,omitempty"`
	HostUsedTokens Metric `json:"host_used_tokens,omitempty"`
	HostPoolTokens Metric `json:"host_pool_tokens,omitempty"`

	// A store copies KV from the GPUs to an offload tier, and a load copies it back.
	StoreBytes   Metric `json:"store_bytes,omitempty"`
	StoreSeconds Metric `json:"store_seconds,omitempty"`
	LoadBytes    Metric `json:"load_bytes,omitempty"`
	LoadSeconds  Metric `json:"load_seconds,omitempty"`

	// DraftSteps counts speculative steps, and AcceptedTokens the drafted tokens that they kept.
	DraftSteps     Metric `json:"draft_steps,omitempty"`
	AcceptedTokens Metric `json:"accepted_tokens,omitempty"`
	// AcceptanceLength is a gauge of tokens per step, for an engine without those two. It is averaged.
	AcceptanceLength Metric `json:"acceptance_length,omitempty"`
}

// TokenSources describes a counter of prompt tokens with a label for where their KV came from.
type TokenSources struct {
	Tokens   Metric `json:"tokens"`
	Label    string `json:"label"`
	GPU      string `json:"gpu" doc:"The label's value for the GPUs' own cache"`
	External string `json:"external" doc:"The label's value for an offload tier"`
	// CachedOnly says that the counter leaves out the tokens that had to be computed.
	CachedOnly bool   `json:"cached_only,omitempty"`
	Computed   Metric `json:"computed,omitempty"`
}
