package e2e

import (
	"fmt"
	"path/filepath"
	"testing"

	"gpusweep/internal/testrig"
)

// engineSweep returns the arguments that run one point of a model on a GPU type, for a few seconds.
func (c *cluster) engineSweep(prefix, gpu, framework, scenarios string) []string {
	runner := map[string]string{"b300": "cluster:b300-nv", "mi355x": "cluster:mi355x-amds"}[gpu]
	master := fmt.Sprintf(`test: {image: engine, model: org/M, model-prefix: %s, precision: fp4, framework: %s,
  runner: %q, multinode: false, scenarios: {%s}}`, prefix, framework, runner, scenarios)
	args := []string{
		"submit", "--watch", "--no-evals",
		"--config-files", writeFile(c.t, filepath.Join(c.t.TempDir(), "master.yaml"), master),
	}
	if scenarios == shortFixedLengths {
		return args
	}
	return append(args, "--duration", "2", "--warmup-requests-per-lane", "1")
}

func replayOffloadingTo(backend string, conc int) string {
	return fmt.Sprintf(`agentic-coding: [{dram-utilization: 0.5, search-space: [
  {tp: 8, spec-decoding: mtp, kv-offloading: dram, kv-offload-backend: {name: %s}, conc-list: [%d]}]}]`, backend, conc)
}

const shortFixedLengths = "fixed-seq-len: [{isl: 256, osl: 16, search-space: [{tp: 4, spec-decoding: mtp, " +
	"conc-list: [2]}]}]"

func TestTensorRTLLMAndATOMRunTheirBuiltInRecipes(t *testing.T) {
	for _, tc := range []struct {
		recipe, prefix, gpu, framework, scenarios string
		metrics                                   []string
	}{
		{"minimaxm3-b300-trtllm", "minimaxm3", "b300", "trt", replayOffloadingTo("native", 2), nil},
		{"dsv4-b300-trtllm-fixed-mtp", "dsv4", "b300", "trt", shortFixedLengths, nil},
		{"kimik3-mi355x-atom", "kimik3", "mi355x", "atom", replayOffloadingTo("lmcache", 4), []string{`"atom"`}},
		{"dsv4-mi355x-atom-fixed-mtp", "dsv4", "mi355x", "atom", shortFixedLengths, nil},
	} {
		t.Run(tc.recipe, func(t *testing.T) {
			c := newCluster(t)
			c.addHost("a", tc.gpu)
			c.run(c.engineSweep(tc.prefix, tc.gpu, tc.framework, tc.scenarios)...).wants(0)
			result := c.onlyResult()
			if result.Recipe != tc.recipe || result.Summary.ThroughputPerGPU == 0 {
				t.Errorf("the result is %+v", result)
			}
			testrig.WantText(t, string(result.Metrics), tc.metrics...)
		})
	}
}

func TestTensorRTLLMGivesMetricsOnceTheyAreTurnedOn(t *testing.T) {
	c := newCluster(t)
	c.addHost("a", "b300")
	c.run(c.withRecipe(c.engineSweep("m", "b300", "trt", replayOffloadingTo("native", 2)), `engine: trtllm
flags: {--tool_parser: p, --reasoning_parser: p}
files: {trtllm.yaml: {return_perf_metrics: true}}
speculation: {method: MTP, tokens: 3, curve: dsv4-mtp}
offload: {native: {connector: host-cache}}`)...).wants(0)
	result := c.onlyResult()
	testrig.WantText(t, string(result.Metrics), `"trtllm"`)
	if rate := result.Summary.CacheHitRate; rate == nil || *rate == 0 {
		t.Errorf("the cache hit rate is %v", rate)
	}
}

// Slurm sets both variables to all of an allocation's GPUs, and the job uses four.
func TestVLLMOnAMDStartsUnderSlurmsVariables(t *testing.T) {
	c := newCluster(t)
	c.addHost("a", "mi355x", "ROCR_VISIBLE_DEVICES=0,1,2,3,4,5,6,7", "CUDA_VISIBLE_DEVICES=0,1,2,3,4,5,6,7")
	c.run(c.engineSweep("dsv4", "mi355x", "vllm", shortFixedLengths)...).wants(0)
	testrig.WantText(t, fmt.Sprint(c.onlyResult().Environment.Commands), "HIP_VISIBLE_DEVICES=0,1,2,3 ")
}
