package vllm

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
)

// config is what the flags mean to the stand-in.
type config struct {
	model, servedName, addr string
	tp, pp, dp, dcp         int
	utilization             float64
	maxLen, maxSeqs         int
	maxBatch, blockSize     int
	streamInterval          int
	fp8, prefixCaching      bool
	reportCached, reasoning bool

	drafts     int // tokens per speculative step
	synthetic  bool
	acceptance float64 // tokens gained per step

	offloadBytes float64
	lmcache      []string // addresses of the servers that hold the offload tier
}

func invalid(class, format string, args ...any) error {
	return fmt.Errorf("pydantic_core._pydantic_core.ValidationError: 1 validation error for %s\n  Value error, %s", class, fmt.Sprintf(format, args...))
}

func configure(args []string) (*config, error) {
	model, f, err := parseFlags(args)
	if err != nil {
		return nil, err
	}
	c := &config{
		model: model, servedName: cmp.Or(f["served-model-name"], model),
		addr: cmp.Or(f["host"], "127.0.0.1") + ":" + cmp.Or(f["port"], "8000"),
		tp:   f.count("tensor-parallel-size", 1), pp: f.count("pipeline-parallel-size", 1),
		dp: f.count("data-parallel-size", 1), dcp: f.count("decode-context-parallel-size", 1),
		utilization: f.number("gpu-memory-utilization", 0.9), maxLen: f.count("max-model-len", 1<<20),
		maxSeqs: f.count("max-num-seqs", 1024), maxBatch: f.count("max-num-batched-tokens", 8192),
		blockSize: f.count("block-size", 16), streamInterval: f.count("stream-interval", 1),
		fp8: strings.HasPrefix(f["kv-cache-dtype"], "fp8"), prefixCaching: f["enable-prefix-caching"] != "false",
		reportCached: f["enable-prompt-tokens-details"] == "true", reasoning: f["reasoning-parser"] != "",
		acceptance: 1, offloadBytes: f.number("kv-offloading-size", 0) * (1 << 30),
	}
	switch {
	case min(c.tp, c.pp, c.dp, c.dcp, c.maxLen, c.maxSeqs, c.maxBatch, c.blockSize, c.streamInterval) < 1:
		return nil, invalid("VllmConfig", "sizes must be greater than or equal to 1")
	case c.utilization <= 0 || c.utilization > 1:
		return nil, invalid("CacheConfig", "gpu_memory_utilization must be greater than 0 and at most 1")
	case c.tp%c.dcp != 0:
		return nil, invalid("ParallelConfig", "tp_size=%d must be divisible by dcp_size=%d.", c.tp, c.dcp)
	case f["dcp-comm-backend"] == "a2a" && c.dcp == 1:
		return nil, invalid("ParallelConfig", "dcp_comm_backend='a2a' requires decode_context_parallel_size > 1.")
	case f["enable-auto-tool-choice"] == "true" && f["tool-call-parser"] == "":
		return nil, errors.New("TypeError: Error: --enable-auto-tool-choice requires --tool-call-parser")
	}
	return c, errors.Join(c.speculate(f["speculative-config"]), c.connect(f["kv-transfer-config"]))
}

func decodeStrictly[T any](class, text string) (v T, err error) {
	dec := json.NewDecoder(strings.NewReader(text))
	dec.DisallowUnknownFields()
	if err := dec.Decode(&v); err != nil {
		return v, invalid(class, "%v", err)
	}
	return v, nil
}

func (c *config) speculate(text string) error {
	if text == "" {
		return nil
	}
	const class = "SpeculativeConfig"
	s, err := decodeStrictly[struct {
		Method, Model string
		Tokens        int       `json:"num_speculative_tokens"`
		Rejection     string    `json:"rejection_sample_method"`
		Length        *float64  `json:"synthetic_acceptance_length"`
		Rates         []float64 `json:"synthetic_acceptance_rates"`
		Sampling      string    `json:"draft_sample_method"`
		Attention     string    `json:"attention_backend"`
		KVType        string    `json:"kv_cache_dtype"`
		DraftTP       int       `json:"draft_tensor_parallel_size"`
	}](class, text)
	switch synthetic := s.Rejection == "synthetic"; {
	case err != nil:
		return err
	case s.Method == "" && s.Model == "":
		return invalid(class, "num_speculative_tokens was provided but without speculative model.")
	case s.Tokens < 1:
		return invalid(class, "num_speculative_tokens must be greater than 0")
	case !slices.Contains([]string{"", "standard", "synthetic", "block"}, s.Rejection), !slices.Contains([]string{"", "greedy", "probabilistic"}, s.Sampling):
		return invalid(class, "unknown rejection_sample_method or draft_sample_method")
	case s.DraftTP > 1 && s.DraftTP != c.tp:
		return invalid(class, "draft_tensor_parallel_size must be 1 or the target's")
	case synthetic && (s.Length == nil) == (s.Rates == nil), !synthetic && (s.Length != nil || s.Rates != nil):
		return invalid(class, "exactly one of synthetic_acceptance_length and synthetic_acceptance_rates goes with rejection_sample_method='synthetic'")
	case s.Length != nil && (*s.Length < 1 || *s.Length > float64(s.Tokens+1)):
		return invalid(class, "synthetic_acceptance_length must be in [1, %d]", s.Tokens+1)
	case s.Rates != nil && len(s.Rates) != s.Tokens:
		return invalid(class, "synthetic_acceptance_rates needs %d values", s.Tokens)
	}
	c.synthetic = s.Rejection == "synthetic"
	c.drafts, c.acceptance = s.Tokens, 1+0.4*float64(s.Tokens) // real drafts: a guess
	if s.Length != nil {
		c.acceptance = *s.Length
	} else if s.Rates != nil {
		c.acceptance = 1
	}
	for i, rate := range s.Rates {
		if rate < 0 || rate > 1 || i > 0 && rate > s.Rates[i-1] {
			return invalid(class, "synthetic_acceptance_rates must be in [0, 1] and non-increasing")
		}
		c.acceptance += rate
	}
	return nil
}

func (c *config) connect(text string) error {
	if text == "" {
		return nil
	}
	const class = "KVTransferConfig"
	t, err := decodeStrictly[struct {
		Connector string          `json:"kv_connector"`
		Module    string          `json:"kv_connector_module_path"`
		Role      string          `json:"kv_role"`
		OnFailure string          `json:"kv_load_failure_policy"`
		Extra     json.RawMessage `json:"kv_connector_extra_config"`
	}](class, text)
	if err != nil {
		return err
	}
	var extra struct {
		Bytes   float64 `json:"cpu_bytes_to_use"`
		PerRank float64 `json:"cpu_bytes_to_use_per_rank"`
		Port    int     `json:"lmcache.mp.port"`
		URLs    string  `json:"lmcache.mp.server_urls"`
	}
	if t.Extra != nil {
		if err := json.Unmarshal(t.Extra, &extra); err != nil {
			return invalid(class, "%v", err)
		}
	}
	if !slices.Contains([]string{"kv_both", "kv_producer", "kv_consumer"}, t.Role) {
		return invalid(class, "Please specify kv_role when kv_connector is set")
	}
	switch t.Connector {
	case "SimpleCPUOffloadConnector", "OffloadingConnector":
		c.offloadBytes = cmp.Or(extra.PerRank*float64(c.tp*c.pp), extra.Bytes, 8<<30) * float64(c.dp)
	case "LMCacheMPConnector":
		urls := cmp.Or(extra.URLs, fmt.Sprintf("127.0.0.1:%d", cmp.Or(extra.Port, 5555)))
		c.lmcache = strings.Split(strings.ReplaceAll(urls, "tcp://", ""), ",")
	case "MooncakeStoreConnector":
		return c.readMooncake()
	default:
		return invalid(class, "Unsupported connector type: %s", t.Connector)
	}
	return nil
}

func (c *config) readMooncake() error {
	var store struct {
		Segment string `json:"global_segment_size"`
	}
	text, err := os.ReadFile(os.Getenv("MOONCAKE_CONFIG_PATH"))
	if err == nil {
		err = json.Unmarshal(text, &store)
	}
	if _, scanErr := fmt.Sscanf(store.Segment, "%fGB", &c.offloadBytes); err != nil || scanErr != nil {
		return fmt.Errorf("ValueError: MOONCAKE_CONFIG_PATH must name a file with a global_segment_size: %w", cmp.Or(err, scanErr))
	}
	c.offloadBytes *= float64(c.tp*c.dp) * (1 << 30)
	return nil
}

func (c *config) offloads() bool { return c.offloadBytes > 0 || c.lmcache != nil }
