package recipes

import "gpusweep/internal/plan"

var sglangEngine = &engine{
	launch: launchSGLang,
	reserved: map[string]string{
		"--host":                  setByNode,
		"--port":                  setByNode,
		servedNameFlag:            setByModel,
		"--model-path":            setByModel,
		"--tp":                    setByTP,
		"--tp-size":               setByTP,
		"--dp":                    setByDPAttention,
		"--dp-size":               setByDPAttention,
		"--ep-size":               setByEP,
		"--speculative-algorithm": setBySpeculation,
		"--speculative-num-steps": setBySpeculation,
		"--hicache-size":          setByOffload,
	},
	speculate:  speculateSGLang,
	connectors: map[string]connector{"hicache": {reads: []string{"size-gb"}, connect: connectHiCache}},
	healthPath: "/health",
	telemetry:  &plan.SGLangTelemetry,
	lint:       lintParserFlags,
}

func launchSGLang(g *rendering) ([]string, object) {
	p := g.point
	if p.DPAttn || p.PP > 1 || p.DCP > 1 || p.PCP > 1 {
		g.refuseTopology("tp and ep")
	}
	flags := g.address("--port")
	flags.set("--tp", toDatum(p.TP))
	flags.set("--dp", toDatum(1))
	flags.set("--ep-size", toDatum(p.EP))
	return []string{"python3", "-m", "sglang.launch_server", "--model-path", plan.ModelPath}, flags
}

func speculateSGLang(g *rendering, d drafting) {
	g.flags.set("--speculative-algorithm", toDatum(d.Method))
	g.flags.set("--speculative-draft-model-path", d.model)
	g.flags.set("--speculative-num-steps", toDatum(d.tokens))
	g.flags.set("--speculative-eagle-topk", toDatum(1))
	g.flags.set("--speculative-num-draft-tokens", toDatum(d.tokens+1))
	g.env.set("SGLANG_SIMULATE_ACC_LEN", d.acceptanceLength())
	if d.acceptance > 0 {
		g.env.set("SGLANG_SIMULATE_ACC_METHOD", toDatum("match-expected"))
		g.env.set("SGLANG_SIMULATE_ACC_TOKEN_MODE", toDatum("real-draft-token"))
	}
}

// connectHiCache gives each rank its share, in decimal GB.
func connectHiCache(g *rendering, o *offload) {
	size := g.share(o, g.point.GPUs(), gb)
	if o.SizeGB != nil {
		own := int64(g.count(o.SizeGB))
		if own < 1 || own > size {
			g.failf(o.SizeGB.pos, "gb-as-gib: %d GB for each rank is not within the budget of %d", own, size)
		}
		size = own
	}
	g.flags.set("--enable-hierarchical-cache", toDatum(true))
	g.flags.set("--hicache-size", toDatum(size))
}
