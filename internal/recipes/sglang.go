package recipes

import (
	"gpusweep/internal/launch/engine"
	"gpusweep/internal/plan"
)

var sglangEngine = &engineEntry{
	launch:     launchSGLang,
	speculate:  speculateSGLang,
	connectors: map[string]connector{"hicache": {reads: []string{"size-gb"}, connect: connectHiCache}},
	healthPath: "/health",
	program:    engine.SGLang,
	lint:       lintParserFlags,
}

// launchSGLang writes three of the sizes whatever they are, and spells them, as InferenceX's scripts do.
func launchSGLang(g *rendering) []string {
	argv := g.serve("--port", "python3", "-m", "sglang.launch_server", "--model-path", plan.ModelPath)
	return g.withSizes(append(argv, "--tp", "1", "--dp", "1", "--ep-size", "1"))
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
