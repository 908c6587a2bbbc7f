package vllm

import (
	"fmt"
	"strings"
	"time"
)

// The cost model. These are round guesses, picked so that the trade-offs point
// the right way. None is a measurement.
const (
	gpuBytes       = 288e9
	kvBytesFP8     = 35e3 // per token, on each GPU that holds it
	stepSeconds    = 0.008
	draftSeconds   = 0.0004 // per draft token per step
	decodeSeconds  = 0.0002 // per token verified, on one GPU
	prefillSeconds = 25e-6  // per token, on one GPU
	attendSeconds  = 2e-9   // per token of context; DCP divides it
	reloadSeconds  = 0.7e-6 // per token brought back from the offload tier
)

func (c *config) weightBytes() float64 {
	switch name := strings.ToLower(c.servedName); {
	case strings.Contains(name, "kimi-k3"):
		return 1450e9
	case strings.Contains(name, "kimi-k2"):
		return 560e9
	}
	return 16e9
}

// capacity returns how many tokens of KV fit on the GPUs and in host memory.
// Every tensor-parallel rank holds a full copy, unless DCP shards it.
func (c *config) capacity() (gpu, host int, err error) {
	perToken := kvBytesFP8
	if !c.fp8 {
		perToken *= 2
	}
	weights := c.weightBytes() / float64(c.tp*c.pp*c.dp)
	if weights > gpuBytes {
		return 0, 0, errOutOfMemory
	}
	perEngine := max(gpuBytes*c.utilization-weights, 0) / perToken * float64(c.dcp*c.pp)
	if perEngine < float64(c.maxLen) {
		return 0, 0, fmt.Errorf("ValueError: To serve at least one request with the model's max seq len (%d), "+
			"%.2f GiB KV cache is needed, which is larger than the available KV cache memory",
			c.maxLen, float64(c.maxLen)*perToken/(1<<30))
	}
	return int(perEngine) * c.dp, int(c.offloadBytes / perToken / float64(c.tp/c.dcp)), nil
}

// work is what one step does, in tokens.
type work struct{ prefill, reload, decoding, context int }

// cost is how long a step takes when each token of context weighs as much as scale real ones.
func (c *config) cost(w work, scale int) time.Duration {
	gpus := float64(c.tp * c.pp * c.dp)
	prompt := float64(w.prefill)*prefillSeconds/gpus + float64(w.reload)*reloadSeconds
	attention := float64(w.context*scale) * attendSeconds / float64(c.dcp*c.dp)
	decode := float64(c.drafts)*draftSeconds + float64(w.decoding*(c.drafts+1))*decodeSeconds/gpus
	return time.Duration((stepSeconds + decode + prompt + attention) * float64(time.Second))
}
