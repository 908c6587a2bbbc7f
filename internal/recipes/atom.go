package recipes

import (
	"gpusweep/internal/plan"
)

// atomEngine is AMD's ATOM. Its --port is for the engine's own traffic, and --server-port for clients.
var atomEngine = &engine{
	launch: launchATOM,
	reserved: map[string]string{
		"--host":                          setByNode,
		"--server-port":                   setByNode,
		"--model":                         setByModel,
		servedNameFlag:                    setByModel,
		"--tensor-parallel-size":          setByTP,
		"-tp":                             setByTP,
		"--pipeline-parallel-size":        setByPP,
		"-pp":                             setByPP,
		"--decode-context-parallel-size":  setByDCP,
		"-dcp":                            setByDCP,
		"--prefill-context-parallel-size": setByPCP,
		"-pcp":                            setByPCP,
		"--data-parallel-size":            setByDPAttention,
		"-dp":                             setByDPAttention,
		"--enable-dp-attention":           setByDPAttention,
		"--enable-expert-parallel":        setByEP,
		"--method":                        setBySpeculation,
		"--draft-model":                   setBySpeculation,
		"--num-speculative-tokens":        setBySpeculation,
		"--spec-decode-acceptance-length": setBySpeculation,
		"--spec-decode-acceptance-rate":   setBySpeculation,
		"--kv-transfer-config":            setByOffload,
	},
	speculate:  speculateATOM,
	connectors: map[string]connector{"lmcache": {reads: []string{"config"}, connect: connectATOMLMCache}},
	healthPath: "/health",
	telemetry:  &plan.ATOMTelemetry,
}

func launchATOM(g *rendering) ([]string, object) {
	p := g.point
	flags := g.address("--server-port")
	flags.set("--tensor-parallel-size", toDatum(p.TP))
	if p.PP > 1 {
		flags.set("--pipeline-parallel-size", toDatum(p.PP))
	}
	if p.DCP > 1 {
		flags.set("--decode-context-parallel-size", toDatum(p.DCP))
	}
	if p.PCP > 1 {
		flags.set("--prefill-context-parallel-size", toDatum(p.PCP))
	}
	flags.set("--enable-dp-attention", toDatum(p.DPAttn))
	flags.set("--enable-expert-parallel", toDatum(p.EP > 1))
	return []string{"python3", "-m", "atom.entrypoints.openai_server", "--model", plan.ModelPath}, flags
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
