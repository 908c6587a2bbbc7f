package recipes

import (
	"math"

	"gpusweep/internal/job"
	"gpusweep/internal/launch/engine"
	"gpusweep/internal/plan"
)

// trtllmFile holds TensorRT-LLM's settings. The recipe writes it under files, and the engine's entry adds to it.
const trtllmFile = "trtllm.yaml"

// trtllmEngine is TensorRT-LLM. Its server answers to any model name, so it is given none.
var trtllmEngine = &engineEntry{
	launch:          launchTRTLLM,
	speculate:       speculateTRTLLM,
	speculationKeys: []string{"extra"},
	connectors:      map[string]connector{"host-cache": {connect: connectHostCache}},
	healthPath:      "/health",
	program:         engine.TRTLLM,
	lint:            lintTRTLLM,
}

// trtllmDerivedSettings are the keys of the file that a recipe may not write, with what sets each.
var trtllmDerivedSettings = map[string]string{
	"enable_attention_dp": "the config's dp-attn",
	"speculative_config":  "the speculation section",
}

func launchTRTLLM(g *rendering) []string {
	writeTRTLLMSettings(g)
	// The server spawns its ranks through MPI, so it has to be an MPI process itself.
	return g.withSizes([]string{
		"mpirun", "-n", "1", "--oversubscribe", "--allow-run-as-root", "trtllm-serve", plan.ModelPath,
		"--host", loopbackHost, "--port", g.enginePort(), "--tp_size", "1", "--ep_size", "1",
		"--config", plan.ResultDir + "/" + trtllmFile,
	})
}

// writeTRTLLMSettings adds what follows from the point to the recipe's own settings.
func writeTRTLLMSettings(g *rendering) {
	pos := g.recipe.file.At("files")
	own := g.files.get(trtllmFile)
	if own != nil && !own.isObject() {
		g.failf(pos, "%s must be a mapping, so that the point's settings can be added to it", trtllmFile)
	}
	settings := own.object()
	for _, setting := range settings {
		if setter, reserved := trtllmDerivedSettings[setting.key]; reserved {
			g.failf(pos, "%s cannot be set in %s: it comes from %s", setting.key, trtllmFile, setter)
		}
	}
	settings.set("enable_attention_dp", toDatum(g.point.DPAttn))
	settings.set("speculative_config", g.settings.get("speculative_config"))

	cache := settings.get("kv_cache_config").object()
	if cache.get("host_cache_size") != nil {
		g.failf(pos, "host_cache_size cannot be set in %s: it comes from the offload section", trtllmFile)
	}
	if size := g.settings.get("host_cache_size"); size != nil {
		if string(cache.get("enable_block_reuse")) == "false" {
			g.report(pos, "engine-constraints", "the host cache does nothing without block reuse; remove enable_block_reuse: false")
		}
		cache.set("host_cache_size", size)
		settings.set("kv_cache_config", cache.datum())
	}
	g.files.set(trtllmFile, settings.datum())
}

func speculateTRTLLM(g *rendering, d drafting) {
	config := object{{"decoding_type", toDatum(d.Method)}, {"max_draft_len", toDatum(d.tokens)}}
	config.set("speculative_model", d.model)
	for _, extra := range d.Extra {
		if config.get(extra.Key) != nil {
			g.failf(extra.Pos, "%s is not an extra: it follows from method, draft and tokens", extra.Key)
		}
	}
	g.merge(&config, d.Extra)
	g.settings.set("speculative_config", config.datum())

	const forced = "TLLM_SPEC_DECODE_FORCE_NUM_ACCEPTED_TOKENS"
	if d.acceptance == 0 {
		g.unsetVariable(forced) // one left in the image or on the host would spoil an eval
		return
	}
	// The variable counts only the drafted tokens. The rounding undoes the subtraction's binary error.
	g.env.set(forced, toDatum(math.Round((d.acceptance-1)*1e6)/1e6))
}

// connectHostCache gives each rank its share, in bytes.
func connectHostCache(g *rendering, o *offload) {
	g.settings.set("host_cache_size", toDatum(g.share(o, g.point.GPUs(), 1)))
}

func lintTRTLLM(g *rendering) {
	if g.point.Scenario != job.Agentic {
		return
	}
	if !g.final.Has("--tool_parser") {
		g.reportMissingParser("--tool_parser")
	}
	settings := g.files.get(trtllmFile).object()
	if !g.final.Has("--reasoning_parser") && !settings.isSet("reasoning_parser") {
		g.reportMissingParser("--reasoning_parser")
	}
}
