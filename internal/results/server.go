package results

import (
	"cmp"
	"maps"
	"slices"
)

// ServerMetrics is what the server said about the measured phase. Null means
// that it did not say.
type ServerMetrics struct {
	Present bool   `json:"present"`
	Adapter string `json:"adapter"`
	Count   int    `json:"metric_count"`
	Cache   struct {
		GPUHitRate          *Number           `json:"gpu_cache_hit_rate"`
		CPUHitRate          *Number           `json:"cpu_cache_hit_rate"`
		ExternalHitRate     *Number           `json:"external_cache_hit_rate"`
		OverallHitRate      *Number           `json:"overall_cache_hit_rate"`
		Hits                *Number           `json:"prefix_cache_hits"`
		Queries             *Number           `json:"prefix_cache_queries"`
		ExternalHits        *Number           `json:"external_prefix_cache_hits"`
		ExternalQueries     *Number           `json:"external_prefix_cache_queries"`
		BySource            map[string]Number `json:"cached_tokens_by_source"`
		FrontendHitRate     *Number           `json:"frontend_cache_hit_rate"`
		RouterHitRate       *Number           `json:"router_kv_hit_rate"`
		RouterSharedHitRate *Number           `json:"router_shared_cache_hit_rate"`
		FrontendCached      *Number           `json:"frontend_cached_tokens"`
		FrontendInput       *Number           `json:"frontend_input_tokens"`
	} `json:"cache"`
	KVCache struct {
		GPUUsage       *Number `json:"gpu_usage_pct"`
		GPUTotalTokens *int64  `json:"gpu_total_tokens"`
		CPUUsage       *Number `json:"cpu_usage_pct"`
		CPUUsedTokens  *Number `json:"cpu_used_tokens"`
		CPUTotalTokens *Number `json:"cpu_total_tokens"`
	} `json:"kv_cache"`
	Offload struct {
		BytesOut     *Number `json:"bytes_gpu_to_cpu"`
		BytesIn      *Number `json:"bytes_cpu_to_gpu"`
		TimeOut      *Number `json:"time_gpu_to_cpu"`
		TimeIn       *Number `json:"time_cpu_to_gpu"`
		BandwidthOut *Number `json:"bandwidth_gpu_to_cpu_bytes_per_second"`
		BandwidthIn  *Number `json:"bandwidth_cpu_to_gpu_bytes_per_second"`
	} `json:"kv_offload"`
	Tokens struct {
		Prompt     *Number `json:"prompt_total"`
		Generation *Number `json:"generation_total"`
		Completed  int     `json:"requests_completed"`
		BySource   struct {
			GPU      *Number           `json:"gpu_cache_hit"`
			External *Number           `json:"cpu_or_external_cache_hit"`
			Computed *Number           `json:"computed"`
			Raw      map[string]Number `json:"raw"`
		} `json:"prompt_by_source"`
	} `json:"tokens"`
	Sources []EngineMetrics `json:"sources"`
}

// EngineMetrics is one data-parallel engine's share.
type EngineMetrics struct {
	ID         string  `json:"id"`
	Role       string  `json:"role"`
	Prompt     *Number `json:"prompt_tokens"`
	Generation *Number `json:"generation_tokens"`
	HitRate    *Number `json:"prefix_cache_hit_rate"`
	KVUsage    *Number `json:"gpu_kv_cache_usage_pct"`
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

// readHitsFromReplies serves for a server that reports its cache hits only in each reply's usage.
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
		id := roleOf(s) + "|" + s.Endpoint
		for _, label := range r.engine.RankLabels {
			if value, ok := s.Labels[label]; ok {
				id += "|" + label + "=" + value
			}
		}
		return id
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
