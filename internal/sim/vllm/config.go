package vllm

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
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

// invalid words an error as vLLM does for a bad value in one of its config classes.
func invalid(class, format string, args ...any) error {
	return fmt.Errorf("pydantic_core._pydantic_core.ValidationError: 1 validation error for %s\n  Value error, %s",
		class, fmt.Sprintf(format, args...))
}

func configure(args []string) (*config, error) {
	model, f, err := parseFlags(args)
	if err != nil {
		return nil, err
	}
	c := &config{
		model:          model,
		servedName:     cmp.Or(f["served-model-name"], model),
		addr:           cmp.Or(f["host"], "127.0.0.1") + ":" + cmp.Or(f["port"], "8000"),
		tp:             f.count("tensor-parallel-size", 1),
		pp:             f.count("pipeline-parallel-size", 1),
		dp:             f.count("data-parallel-size", 1),
		dcp:            f.count("decode-context-parallel-size", 1),
		utilization:    f.number("gpu-memory-utilization", 0.9),
		maxLen:         f.count("max-model-len", 1<<20),
		maxSeqs:        f.count("max-num-seqs", 1024),
		maxBatch:       f.count("max-num-batched-tokens", 8192),
		blockSize:      f.count("block-size", 16),
		streamInterval: f.count("stream-interval", 1),
		fp8:            strings.HasPrefix(f["kv-cache-dtype"], "fp8"),
		prefixCaching:  f["enable-prefix-caching"] != "false",
		reportCached:   f["enable-prompt-tokens-details"] == "true",
		reasoning:      f["reasoning-parser"] != "",
		acceptance:     1,
		offloadBytes:   f.number("kv-offloading-size", 0) * (1 << 30),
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

func (c *config) offloads() bool { return c.offloadBytes > 0 || c.lmcache != nil }
