package vllm

import (
	"io"
	"strings"
	"testing"
	"time"

	"gpusweep/internal/testrig"
)

func TestRefusesWhatVLLMWould(t *testing.T) {
	for args, want := range map[string]string{
		"--tensor-parallel 2 --bogus":   "unrecognized arguments: --tensor-parallel 2 --bogus",
		"--max-num-seqs many":           "argument --max-num-seqs: invalid value",
		"--kv-cache-dtype fp7":          "argument --kv-cache-dtype: invalid value",
		"--attention-config {broken":    "argument --attention-config: invalid value",
		"--port":                        "expected one argument",
		"-tp 4 -dcp 3":                  "must be divisible by dcp_size",
		"--dcp-comm-backend a2a":        "requires decode_context_parallel_size > 1",
		"--enable-auto-tool-choice":     "requires --tool-call-parser",
		"--served-model-name Kimi-K2.6": "out of memory",
		"--gpu-memory-utilization 0.1":  "larger than the available KV cache memory",
		`--kv-transfer-config {"kv_connector":"SimpleCPUOffloadConnector"}`: "specify kv_role",
		`--speculative-config {"method":"mtp","num_speculative_tokens":2,` +
			`"synthetic_acceptance_length":2}`: "goes with rejection_sample_method",
		`--speculative-config {"method":"mtp","num_speculative_tokens":2,` +
			`"rejection_sample_method":"synthetic","synthetic_acceptance_length":3.5}`: "must be in [1, 3]",
		`--speculative-config {"method":"mtp","num_spec_tokens":2}`: "unknown field",
	} {
		t.Run(args, func(t *testing.T) {
			testrig.WantError(t, Serve(t.Context(), strings.Fields("m "+args), Options{Log: io.Discard}), want)
		})
	}
}

// newEngine returns an engine that the test steps by hand.
func newEngine(t *testing.T, args string, gpuBlocks, hostBlocks int) *engine {
	c, err := configure(strings.Fields("m " + args))
	testrig.Check(t, err)
	return &engine{
		config: c, scale: 1, metrics: newMetrics("m"), gpu: newBlockCache(gpuBlocks), host: newBlockCache(hostBlocks),
	}
}

// ask runs a request of ten blocks and returns its cached tokens and its cost.
func ask(e *engine, conversation, maxTokens int) (cached int, took time.Duration) {
	ids := make([]int, 10*e.blockSize+1)
	ids[0] = conversation
	s := e.submit(ids, maxTokens)
	for w, busy := e.begin(); busy; w, busy = e.begin() {
		took += e.cost(w, 1)
		e.complete()
	}
	return s.cached, took
}

func TestCacheTiers(t *testing.T) {
	afterEviction := func(gpuBlocks, hostBlocks int) (int, time.Duration) {
		e := newEngine(t, "", gpuBlocks, hostBlocks)
		ask(e, 1, 1)
		ask(e, 2, 1)
		return ask(e, 1, 1)
	}
	resident, residentCost := afterEviction(30, 0)
	reloaded, reloadCost := afterEviction(11, 30)
	evicted, evictedCost := afterEviction(11, 0)
	if resident != 160 || reloaded != 160 || evicted != 0 {
		t.Errorf("cached tokens: %d resident, %d offloaded, %d evicted; want 160, 160, 0", resident, reloaded, evicted)
	}
	if residentCost >= reloadCost || reloadCost >= evictedCost {
		t.Errorf("costs %v, %v, %v do not rise from a GPU hit to a reload to a miss",
			residentCost, reloadCost, evictedCost)
	}
}

func TestSpeculationSavesSteps(t *testing.T) {
	_, plain := ask(newEngine(t, "", 99, 0), 1, 300)
	_, fast := ask(newEngine(t, `--speculative-config {"method":"mtp","num_speculative_tokens":3,`+
		`"rejection_sample_method":"synthetic","synthetic_acceptance_length":2.88}`, 99, 0), 1, 300)
	if gain := float64(plain) / float64(fast); gain < 2 || gain > 2.88 {
		t.Errorf("speculation is %.2f times as fast; want the acceptance length less its overhead", gain)
	}
}
