package recipes

import (
	"math"

	"gpusweep/internal/job"
	"gpusweep/internal/plan"
)

// trtllmFile holds TensorRT-LLM's settings. The recipe writes it under files, and the engine's entry adds to it.
const trtllmFile = "trtllm.yaml"

// trtllmEngine is TensorRT-LLM. Its server answers to any model name, so it is given none.
var trtllmEngine = &engine{
	launch: launchTRTLLM,
	reserved: map[string]string{
		"--host":                     setByNode,
		"--port":                     setByNode,
		servedNameFlag:               setByModel,
		"--tp-size":                  setByTP,
		"--tensor-parallel-size":     setByTP,
		"--pp-size":                  setByPP,
		"--pipeline-parallel-size":   setByPP,
		"--ep-size":                  setByEP,
		"--moe-expert-parallel-size": setByEP,
		"--cp-size":                  setByPCP,
		"--context-parallel-size":    setByPCP,
		"--enable-attention-dp":      setByDPAttention,
		"--config":                   trtllmFile + " under files",
		"--extra-llm-api-options":    trtllmFile + " under files",
	},
	speculate:       speculateTRTLLM,
	speculationKeys: []string{"extra"},
	connectors:      map[string]connector{"host-cache": {connect: connectHostCache}},
	healthPath:      "/health",
	telemetry:       &plan.TRTLLMTelemetry,
	lint:            lintTRTLLM,
}

// trtllmReservedSettings are the keys of the file that a recipe may not write. They would win over the flags.
var trtllmReservedSettings = map[string]string{
	"tensor_parallel_size":     setByTP,
	"pipeline_parallel_size":   setByPP,
	"moe_expert_parallel_size": setByEP,
	"context_parallel_size":    setByPCP,
	"enable_attention_dp":      setByDPAttention,
	"speculative_config":       setBySpeculation,
}

func launchTRTLLM(g *rendering) ([]string, object) {
	p := g.point
	if p.DCP > 1 || p.PCP > 1 {
		g.refuseTopology("tp, pp, ep and dp-attn")
	}
	writeTRTLLMSettings(g)
	flags := object{
		{"--host", toDatum(loopbackHost)},
		{"--port", toDatum(g.enginePort())},
		{"--tp_size", toDatum(p.TP)},
		{"--ep_size", toDatum(p.EP)},
		{"--config", toDatum(plan.ResultDir + "/" + trtllmFile)},
	}
	if p.PP > 1 {
		flags.set("--pp_size", toDatum(p.PP))
	}
	// The server spawns its ranks through MPI, so it has to be an MPI process itself.
	return []string{"mpirun", "-n", "1", "--oversubscribe", "--allow-run-as-root", "trtllm-serve", plan.ModelPath}, flags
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
		if setter, reserved := trtllmReservedSettings[setting.key]; reserved {
			g.failf(pos, "%s cannot be set in %s: it comes from %s", setting.key, trtllmFile, setter)
		}
	}
	settings.set("enable_attention_dp", toDatum(g.point.DPAttn))
	settings.set("speculative_config", g.settings.get("speculative_config"))

	cache := settings.get("kv_cache_config").object()
	if cache.get("host_cache_size") != nil {
		g.failf(pos, "host_cache_size cannot be set in %s: it comes from %s", trtllmFile, setByOffload)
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
	if !g.flags.isSet("--tool_parser") {
		g.reportMissingParser("--tool_parser")
	}
	settings := g.files.get(trtllmFile).object()
	if !g.flags.isSet("--reasoning_parser") && !settings.isSet("reasoning_parser") {
		g.reportMissingParser("--reasoning_parser")
	}
}
