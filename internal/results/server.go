package results

import (
	"bufio"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A Series is one of the server's Prometheus series over the measured phase.
type Series struct {
	Name     string // without a counter's _total
	Endpoint string
	Engine   string // the engine and source labels, if any
	Source   string
	// Value is a counter's increase, or a gauge's maximum.
	Value float64
}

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

type seriesSet []Series

func (set seriesSet) where(keep func(Series) bool) seriesSet {
	return slices.DeleteFunc(slices.Clone(set), func(s Series) bool { return !keep(s) })
}

func (set seriesSet) fold(combine func(a, b Number) Number, names ...string) (result *Number) {
	for _, s := range set {
		if slices.Contains(names, s.Name) {
			result = new(combine(orZero(result), Number(s.Value)))
		}
	}
	return result
}

func (set seriesSet) sum(names ...string) *Number {
	return set.fold(func(a, b Number) Number { return a + b }, names...)
}

func (set seriesSet) peak(names ...string) *Number {
	return set.fold(func(a, b Number) Number { return max(a, b) }, names...)
}

func (set seriesSet) kvUsage() *Number {
	return set.peak("vllm:kv_cache_usage_perc", "vllm:gpu_cache_usage_perc")
}

func (set seriesSet) distinct(of func(Series) string) []string {
	values := make([]string, len(set))
	for i, s := range set {
		values[i] = of(s)
	}
	slices.Sort(values)
	return slices.Compact(values)
}

func orZero(n *Number) Number {
	if n == nil {
		return 0
	}
	return *n
}

func serverMetrics(set seriesSet, measured []Record) ServerMetrics {
	m := ServerMetrics{Present: len(set) > 0, Adapter: "none", Sources: []EngineMetrics{}}
	m.Count, m.Tokens.Completed = len(set.distinct(func(s Series) string { return s.Name })), len(measured)
	m.Cache.BySource, m.Tokens.BySource.Raw = map[string]Number{}, map[string]Number{}
	if vllm := set.where(func(s Series) bool { return strings.HasPrefix(s.Name, "vllm:") }); len(vllm) > 0 {
		m.fromVLLM(vllm)
	}
	// Other servers report their cache hits in each response's usage.
	if c := &m.Cache; c.OverallHitRate == nil && slices.ContainsFunc(measured, func(r Record) bool { return r.CachedTokens != nil }) {
		c.FrontendInput = total(measured, func(r *Record) int { return r.InputTokens })
		c.FrontendCached = total(measured, func(r *Record) int {
			if r.CachedTokens == nil {
				return 0
			}
			return *r.CachedTokens
		})
		c.FrontendHitRate = ratio(c.FrontendCached, c.FrontendInput)
		c.OverallHitRate = c.FrontendHitRate
	}
	return m
}

func (m *ServerMetrics) fromVLLM(set seriesSet) {
	m.Adapter = "vllm"
	m.Tokens.Prompt, m.Tokens.Generation = set.sum("vllm:prompt_tokens"), set.sum("vllm:generation_tokens")
	m.KVCache.GPUUsage, m.KVCache.CPUUsage = set.kvUsage(), set.peak("vllm:cpu_kv_cache_usage_perc")

	c := &m.Cache
	c.Hits, c.Queries = set.sum("vllm:prefix_cache_hits"), set.sum("vllm:prefix_cache_queries")
	c.ExternalHits, c.ExternalQueries = set.sum("vllm:external_prefix_cache_hits"), set.sum("vllm:external_prefix_cache_queries")
	c.GPUHitRate, c.ExternalHitRate = ratio(c.Hits, c.Queries), ratio(c.ExternalHits, c.ExternalQueries)
	c.OverallHitRate = c.GPUHitRate

	const bySource = "vllm:prompt_tokens_by_source"
	if all := set.sum(bySource); orZero(all) > 0 {
		from := func(source string) *Number {
			return set.where(func(s Series) bool { return s.Source == source }).sum(bySource)
		}
		t := &m.Tokens.BySource
		t.GPU, t.External, t.Computed = from("local_cache_hit"), from("external_kv_transfer"), from("local_compute")
		for _, s := range set.where(func(s Series) bool { return s.Name == bySource }) {
			t.Raw[s.Source] += Number(s.Value)
		}
		c.GPUHitRate, c.ExternalHitRate = ratio(t.GPU, all), ratio(t.External, all)
		c.OverallHitRate = ratio(new(orZero(t.GPU)+orZero(t.External)), all)
	}
	c.CPUHitRate = c.ExternalHitRate

	o := &m.Offload
	o.BytesOut, o.TimeOut = set.sum("vllm:kv_offload_bytes_gpu_to_cpu"), set.sum("vllm:kv_offload_time_gpu_to_cpu")
	o.BytesIn, o.TimeIn = set.sum("vllm:kv_offload_bytes_cpu_to_gpu"), set.sum("vllm:kv_offload_time_cpu_to_gpu")
	o.BandwidthOut, o.BandwidthIn = ratio(o.BytesOut, o.TimeOut), ratio(o.BytesIn, o.TimeIn)

	id := func(s Series) string { return "combined|" + s.Endpoint + "|engine=" + s.Engine }
	for _, name := range set.where(func(s Series) bool { return s.Name == "vllm:prompt_tokens" }).distinct(id) {
		engine := set.where(func(s Series) bool { return id(s) == name })
		m.Sources = append(m.Sources, EngineMetrics{
			ID: name, Role: "combined", Prompt: engine.sum("vllm:prompt_tokens"), Generation: engine.sum("vllm:generation_tokens"),
			HitRate: ratio(engine.sum("vllm:prefix_cache_hits"), engine.sum("vllm:prefix_cache_queries")), KVUsage: engine.kvUsage(),
		})
	}
}

// AcceptanceLength is the mean number of tokens per speculative step, or 0.
func AcceptanceLength(series []Series) Number {
	set := seriesSet(series)
	if perDraft := ratio(set.sum("vllm:spec_decode_num_accepted_tokens"), set.sum("vllm:spec_decode_num_drafts")); perDraft != nil {
		return 1 + *perDraft
	}
	return 0
}

var poolSize = regexp.MustCompile(`(?:\((EngineCore\w*) +pid=.*)?GPU KV cache size: *([\d,]+) *tokens`)

// PoolTokens sums the KV cache capacity that a vLLM log reports for each engine.
func PoolTokens(log io.Reader) (tokens int64) {
	perEngine := map[string]int64{}
	lines := bufio.NewScanner(log)
	lines.Buffer(nil, 16<<20) // progress bars redraw without a newline
	for lines.Scan() {
		if !strings.Contains(lines.Text(), "GPU KV cache size") {
			continue
		}
		if m := poolSize.FindStringSubmatch(lines.Text()); m != nil {
			perEngine[m[1]], _ = strconv.ParseInt(strings.ReplaceAll(m[2], ",", ""), 10, 64)
		}
	}
	for _, n := range perEngine {
		tokens += n
	}
	return tokens
}
