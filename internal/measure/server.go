package measure

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// ServerMetrics is what the server said about the measured phase. Null means
// that it did not say.
type ServerMetrics struct {
	Present bool   `json:"present" doc:"The server's metrics could be read"`
	Adapter string `json:"adapter" doc:"The engine whose metric names were used"`
	Count   int    `json:"metric_count" doc:"How many metrics the server had"`
	Cache   struct {
		GPUHitRate          *Number           `json:"gpu_cache_hit_rate" doc:"The share of tokens found in the GPUs' prefix cache"`
		CPUHitRate          *Number           `json:"cpu_cache_hit_rate" doc:"The share of tokens found in the host's memory"`
		ExternalHitRate     *Number           `json:"external_cache_hit_rate" doc:"The share of tokens found in an offload tier"`
		OverallHitRate      *Number           `json:"overall_cache_hit_rate" doc:"The share of tokens found in any tier"`
		Hits                *Number           `json:"prefix_cache_hits" doc:"The tokens found in the GPUs' prefix cache"`
		Queries             *Number           `json:"prefix_cache_queries" doc:"The tokens looked for in the GPUs' prefix cache"`
		ExternalHits        *Number           `json:"external_prefix_cache_hits" doc:"The tokens found in an offload tier"`
		ExternalQueries     *Number           `json:"external_prefix_cache_queries" doc:"The tokens looked for in an offload tier"`
		BySource            map[string]Number `json:"cached_tokens_by_source" doc:"The cached tokens, by the engine's name for their source"`
		FrontendHitRate     *Number           `json:"frontend_cache_hit_rate" doc:"The share of input tokens that the frontend reported as cached"`
		RouterHitRate       *Number           `json:"router_kv_hit_rate" doc:"The hit rate that a router reported"`
		RouterSharedHitRate *Number           `json:"router_shared_cache_hit_rate" doc:"The hit rate that a router reported of a shared cache"`
		FrontendCached      *Number           `json:"frontend_cached_tokens" doc:"The input tokens that the frontend reported as cached"`
		FrontendInput       *Number           `json:"frontend_input_tokens" doc:"The input tokens that the frontend reported"`
	} `json:"cache" doc:"How the prefix caches did; rates are from 0 to 1"`
	KVCache struct {
		GPUUsage       *Number `json:"gpu_usage_pct" doc:"The highest share in use on the GPUs, from 0 to 1"`
		GPUTotalTokens *int64  `json:"gpu_total_tokens" doc:"How many tokens the GPUs hold"`
		CPUUsage       *Number `json:"cpu_usage_pct" doc:"The highest share in use in the host's memory, from 0 to 1"`
		CPUUsedTokens  *Number `json:"cpu_used_tokens" doc:"The most tokens that were in the host's memory"`
		CPUTotalTokens *Number `json:"cpu_total_tokens" doc:"How many tokens the host's memory holds"`
	} `json:"kv_cache" doc:"How full the KV cache was"`
	Offload struct {
		BytesOut     *Number `json:"bytes_gpu_to_cpu" doc:"The bytes copied to the offload tier"`
		BytesIn      *Number `json:"bytes_cpu_to_gpu" doc:"The bytes copied back to the GPUs"`
		TimeOut      *Number `json:"time_gpu_to_cpu" doc:"The seconds spent copying to the offload tier"`
		TimeIn       *Number `json:"time_cpu_to_gpu" doc:"The seconds spent copying back to the GPUs"`
		BandwidthOut *Number `json:"bandwidth_gpu_to_cpu_bytes_per_second" doc:"The bytes copied to the offload tier, over the time that took"`
		BandwidthIn  *Number `json:"bandwidth_cpu_to_gpu_bytes_per_second" doc:"The bytes copied back to the GPUs, over the time that took"`
	} `json:"kv_offload" doc:"The traffic to and from an offload tier"`
	Tokens struct {
		Prompt     *Number `json:"prompt_total" doc:"The prompt tokens"`
		Generation *Number `json:"generation_total" doc:"The generated tokens"`
		Completed  int     `json:"requests_completed" doc:"The completed requests"`
		BySource   struct {
			GPU      *Number           `json:"gpu_cache_hit" doc:"The tokens whose KV was on the GPUs"`
			External *Number           `json:"cpu_or_external_cache_hit" doc:"The tokens whose KV was in an offload tier"`
			Computed *Number           `json:"computed" doc:"The tokens whose KV had to be computed"`
			Raw      map[string]Number `json:"raw" doc:"The tokens by the engine's own name for their source"`
		} `json:"prompt_by_source" doc:"The prompt tokens, by where their KV came from"`
	} `json:"tokens" doc:"What the server counted over the run"`
	Sources []EngineMetrics `json:"sources" doc:"The share of each data-parallel engine"`
}

// EngineMetrics is one data-parallel engine's share.
type EngineMetrics struct {
	ID         string  `json:"id" doc:"What tells the engine from the others"`
	Role       string  `json:"role" doc:"The role of its worker"`
	Prompt     *Number `json:"prompt_tokens" doc:"The prompt tokens that it served"`
	Generation *Number `json:"generation_tokens" doc:"The tokens that it generated"`
	HitRate    *Number `json:"prefix_cache_hit_rate" doc:"Its prefix cache's hit rate, from 0 to 1"`
	KVUsage    *Number `json:"gpu_kv_cache_usage_pct" doc:"The highest share in use of its KV cache, from 0 to 1"`
}

func serverMetrics(r Readings, measured []Record) ServerMetrics {
	names := r.engine.Metrics
	m := ServerMetrics{
		Present: len(r.series) > 0,
		Adapter: cmp.Or(r.engine.Adapter, "none"),
		Count:   countNames(r.series),
		Sources: engineShares(r),
	}
	m.Tokens.Completed = len(measured)
	m.Tokens.Prompt = r.sum(names.PromptTokens)
	m.Tokens.Generation = r.sum(names.GeneratedTokens)
	m.readKVCache(r)
	m.readOffload(r)
	m.readHits(r)
	m.readSources(r)
	m.Cache.CPUHitRate = m.Cache.ExternalHitRate
	if m.Cache.OverallHitRate == nil {
		m.readHitsFromReplies(measured)
	}
	return m
}

func countNames(series []Series) int {
	names := map[string]bool{}
	for _, s := range series {
		names[s.Name] = true
	}
	return len(names)
}

func (m *ServerMetrics) readKVCache(r Readings) {
	names := r.engine.Metrics
	kv := &m.KVCache
	kv.GPUUsage = r.KVUsage()
	if tokens := orZero(r.sum(names.PoolTokens)); tokens > 0 {
		kv.GPUTotalTokens = new(int64(tokens))
	}
	kv.CPUUsedTokens = r.peak(names.HostUsedTokens)
	kv.CPUTotalTokens = r.peak(names.HostPoolTokens)
	kv.CPUUsage = cmp.Or(r.peakShare(names.HostUsage), ratio(kv.CPUUsedTokens, kv.CPUTotalTokens))
}

func (m *ServerMetrics) readOffload(r Readings) {
	names := r.engine.Metrics
	o := &m.Offload
	o.BytesOut = r.sum(names.StoreBytes)
	o.TimeOut = r.sum(names.StoreSeconds)
	o.BandwidthOut = ratio(o.BytesOut, o.TimeOut)
	o.BytesIn = r.sum(names.LoadBytes)
	o.TimeIn = r.sum(names.LoadSeconds)
	o.BandwidthIn = ratio(o.BytesIn, o.TimeIn)
}

// readHits takes the hit rates from the counters of hits and queries.
func (m *ServerMetrics) readHits(r Readings) {
	names := r.engine.Metrics
	c := &m.Cache
	c.Hits = r.sum(names.Hits)
	c.Queries = r.sum(names.Queries)
	c.GPUHitRate = ratio(c.Hits, c.Queries)
	c.ExternalHits = r.sum(names.ExternalHits)
	c.ExternalQueries = r.sum(names.ExternalQueries)
	c.ExternalHitRate = ratio(c.ExternalHits, c.ExternalQueries)
	c.OverallHitRate = c.GPUHitRate
}

// readSources replaces the hit rates with shares of all prompt tokens, if the server says where those came from.
func (m *ServerMetrics) readSources(r Readings) {
	sources := r.engine.Metrics.Sources
	t := &m.Tokens.BySource
	t.Raw = r.bySource()
	t.GPU = lookUp(t.Raw, sources.GPU)
	t.External = lookUp(t.Raw, sources.External)
	t.Computed = r.sum(sources.Computed)

	c := &m.Cache
	c.BySource = map[string]Number{}
	all := r.sum(sources.Tokens)
	cached := new(orZero(t.GPU) + orZero(t.External))
	if sources.CachedOnly {
		c.BySource = t.Raw
		cached = all
		all = m.Tokens.Prompt
	}
	c.GPUHitRate = cmp.Or(ratio(t.GPU, all), c.GPUHitRate)
	c.ExternalHitRate = cmp.Or(ratio(t.External, all), c.ExternalHitRate)
	c.OverallHitRate = cmp.Or(ratio(cached, all), c.OverallHitRate)
}

// readHitsFromReplies is for a server that reports its cache hits only in each reply's usage.
func (m *ServerMetrics) readHitsFromReplies(measured []Record) {
	var cached *Number
	var input Number
	for i := range measured {
		r := &measured[i]
		input += Number(r.InputTokens)
		if r.CachedTokens != nil {
			cached = new(orZero(cached) + Number(*r.CachedTokens))
		}
	}
	if cached == nil {
		return
	}
	c := &m.Cache
	c.FrontendCached = cached
	c.FrontendInput = &input
	c.FrontendHitRate = ratio(cached, &input)
	c.OverallHitRate = c.FrontendHitRate
}

func lookUp(tokens map[string]Number, source string) *Number {
	if n, ok := tokens[source]; ok {
		return &n
	}
	return nil
}

// engineShares lists the data-parallel engines, if the description tells them apart.
func engineShares(r Readings) []EngineMetrics {
	shares := []EngineMetrics{}
	if len(r.engine.RankLabels) == 0 {
		return shares
	}
	idOf := func(s Series) string {
		parts := []string{roleOf(s), s.Endpoint}
		for _, label := range r.engine.RankLabels {
			if value, ok := s.Labels[label]; ok {
				parts = append(parts, label+"="+value)
			}
		}
		return strings.Join(parts, "|")
	}
	names := r.engine.Metrics
	ids := map[string]bool{}
	for _, s := range r.find(names.PromptTokens) {
		ids[idOf(s)] = true
	}
	for _, id := range slices.Sorted(maps.Keys(ids)) {
		engine := r.where(func(s Series) bool { return idOf(s) == id })
		shares = append(shares, EngineMetrics{
			ID:         id,
			Role:       roleOf(engine.series[0]),
			Prompt:     engine.sum(names.PromptTokens),
			Generation: engine.sum(names.GeneratedTokens),
			HitRate:    ratio(engine.sum(names.Hits), engine.sum(names.Queries)),
			KVUsage:    engine.KVUsage(),
		})
	}
	return shares
}
