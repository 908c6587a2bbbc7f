package recipes

import (
	"strconv"

	"gpusweep/internal/job"
	"gpusweep/internal/launch/engine"
	"gpusweep/internal/plan"
)

var vllmEngine = &engineEntry{
	launch: launchVLLM,
	// The router keeps each conversation on the data-parallel engine that has its prefix.
	routed:          func(p job.Point) bool { return p.DPAttn && p.Scenario == job.Agentic },
	speculate:       speculateVLLM,
	speculationKeys: []string{"extra", "verify"},
	connectors:      vllmConnectors,
	healthPath:      "/health",
	program:         engine.VLLM,
	// AIPerf keeps idle connections for 300 s, and a reset aborts its warm-up.
	aiperfEnv: map[string]string{"VLLM_HTTP_TIMEOUT_KEEP_ALIVE": "900"},
	lint:      lintVLLM,
}

// vllmReplicas is the number of data-parallel engines: DP attention gives each GPU its own.
func vllmReplicas(p job.Point) int {
	if p.DPAttn {
		return p.TP
	}
	return max(p.DP, 1)
}

// vllmTP is the tensor-parallel size of each data-parallel engine.
func vllmTP(p job.Point) int {
	if p.DPAttn {
		return 1
	}
	return p.TP
}

func launchVLLM(g *rendering) []string {
	if p := g.point; vllmTP(p)%p.DCP != 0 {
		g.failf(g.recipe.file.At("engine"), "engine-constraints: dcp-size %d must divide the tensor-parallel size %d",
			p.DCP, vllmTP(p))
	}
	if g.routed() {
		addVLLMRouter(g)
	}
	reserveOffloadingPool(g)
	return g.withSizes(g.serve("--port", "vllm", "serve", plan.ModelPath))
}

const defaultRouterVersion = "0.1.14"

func addVLLMRouter(g *rendering) {
	version := defaultRouterVersion
	if router := g.point.Router; router != nil && router.Name == "vllm-router" {
		version = plan.Literal(router.Version)
	}
	g.installs = append(g.installs, pip([]string{"vllm-router==" + version}, nil))
	g.routers = append(g.routers, plan.Process{
		Name: "vllm-router",
		Role: job.RoleRouter,
		Argv: []string{
			"vllm-router", "--worker-urls", loopback(g.enginePort()), "--policy", "consistent_hash",
			"--intra-node-data-parallel-size", strconv.Itoa(vllmReplicas(g.point)),
			"--host", loopbackHost, "--port", plan.Port,
			"--prometheus-host", loopbackHost, "--prometheus-port", plan.NamedPort("router-metrics"),
			"--request-timeout-secs", "14400", "--disable-retries",
		},
		Ready: answers(loopback(plan.Port)+"/health", sidecarTimeout),
	})
}

func speculateVLLM(g *rendering, d drafting) {
	config := make(object, 0, 8)
	config.set("method", toDatum(d.Method))
	config.set("model", d.model)
	config.set("num_speculative_tokens", toDatum(d.tokens))
	g.merge(&config, d.Extra)
	switch {
	case d.acceptance > 0:
		config.set("rejection_sample_method", toDatum("synthetic"))
		config.set("synthetic_acceptance_length", toDatum(d.acceptance))
	case d.Verify != "":
		config.set("rejection_sample_method", toDatum(d.Verify))
	}
	draftTP := config.get("draft_tensor_parallel_size").String()
	if draftTP != "" && draftTP != "1" && draftTP != strconv.Itoa(vllmTP(g.point)) {
		g.report(d.Pos, "engine-constraints", "draft_tensor_parallel_size is %s; make it 1 or the target's", draftTP)
	}
	g.flags.set("--speculative-config", config.datum())
}

func lintVLLM(g *rendering) {
	lintParserFlags(g)
	lintDCPBackend(g)
	callsTools := g.out.Eval != nil && g.out.Eval.Format == plan.SWEBench
	if callsTools && !g.final.Has("--enable-auto-tool-choice") {
		g.report(g.recipe.file.At("flags"), "auto-tool-choice",
			"the eval calls tools, which vLLM would refuse; set --enable-auto-tool-choice")
	}
}

func lintDCPBackend(g *rendering) {
	if g.final.Value("--dcp-comm-backend") == "a2a" && g.point.DCP == 1 {
		g.report(g.recipe.file.At("flags"), "engine-constraints", "--dcp-comm-backend a2a needs DCP; set it under when: dcp > 1")
	}
}
