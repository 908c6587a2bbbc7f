package recipes

import (
	"gpusweep/internal/launch/engine"
	"gpusweep/internal/plan"
)

// atomEngine is AMD's ATOM. Its --port is for the engine's own traffic, and --server-port for clients.
var atomEngine = &engineEntry{
	launch:     launchATOM,
	speculate:  speculateATOM,
	connectors: map[string]connector{"lmcache": {reads: []string{"config"}, connect: connectATOMLMCache}},
	healthPath: "/health",
	program:    engine.ATOM,
}

func launchATOM(g *rendering) []string {
	return g.withSizes(g.serve("--server-port", "python3", "-m", "atom.entrypoints.openai_server", "--model", plan.ModelPath))
}

func speculateATOM(g *rendering, d drafting) {
	g.flags.set("--method", toDatum(d.Method))
	g.flags.set("--draft-model", d.model)
	g.flags.set("--num-speculative-tokens", toDatum(d.tokens))
	g.flags.set("--spec-decode-acceptance-length", d.acceptanceLength())
}

// connectATOMLMCache runs LMCache inside the engine. Each rank allocates its own pool, whose size is in GiB.
func connectATOMLMCache(g *rendering, o *offload) {
	const sizeVariable = "LMCACHE_MAX_LOCAL_CPU_SIZE"
	if g.env.get(sizeVariable) != nil {
		g.failf(o.Pos, "%s is not a recipe's to set: it comes from the config's dram-utilization", sizeVariable)
	}
	g.env.set("LMCACHE_LOCAL_CPU", toDatum("True"))
	g.env.set(sizeVariable, toDatum(g.share(o, g.point.GPUs(), gib)))
	config := object{{"kv_connector", toDatum("lmcache_offload")}, {"kv_role", toDatum("offload")}}
	g.merge(&config, o.Config)
	g.flags.set("--kv-transfer-config", config.datum())
}
