package recipes

import (
	"strconv"

	"gpusweep/internal/job"
	"gpusweep/internal/plan"
)

// vllmOwned lists the flags that a recipe may not write, and what sets each.
// A result is labelled from its point, so these must follow from the point.
var vllmOwned = map[string]string{
	"--host":                          "the node",
	"--port":                          "the node",
	"--served-model-name":             "the config's model",
	"--tensor-parallel-size":          "the config's tp",
	"-tp":                             "the config's tp",
	"--decode-context-parallel-size":  "the config's dcp-size",
	"-dcp":                            "the config's dcp-size",
	"--prefill-context-parallel-size": "the config's pcp-size",
	"--enable-expert-parallel":        "the config's ep",
	"--speculative-config":            "the speculation section",
	"--kv-transfer-config":            "the offload section",
	"--kv-offloading-size":            "the offload section",
}

const defaultRouterVersion = "0.1.14"

// vllm returns the start of the command and sets the flags of the topology.
func (g *rendering) vllm() []string {
	p := g.point
	g.flags.set("--served-model-name", toDatum(plan.Literal(p.Model)))
	g.flags.set("--host", toDatum("127.0.0.1"))
	g.flags.set("--port", toDatum(g.enginePort()))
	g.flags.set("--tensor-parallel-size", toDatum(p.TP/g.engines()))
	g.sizeFlag("--data-parallel-size", g.engines())
	g.sizeFlag("--pipeline-parallel-size", p.PP)
	g.sizeFlag("--decode-context-parallel-size", p.DCP)
	g.sizeFlag("--prefill-context-parallel-size", p.PCP)
	g.flags.set("--enable-expert-parallel", toDatum(p.EP > 1))
	if p.TP/g.engines()%p.DCP != 0 {
		g.failf(g.recipe.file.At("engine"), "dcp-size %d must divide the tensor-parallel size %d", p.DCP, p.TP/g.engines())
	}
	if g.routed() {
		g.router()
	}
	return []string{"vllm", "serve", plan.ModelPath}
}

func (g *rendering) sizeFlag(name string, size int) {
	if size > 1 {
		g.flags.set(name, toDatum(size))
	}
}

// engines is the number of data-parallel engines: DP attention gives each GPU its own.
func (g *rendering) engines() int {
	if g.point.DPAttn {
		return g.point.TP
	}
	return 1
}

// routed reports whether a router stands in front, to keep each conversation
// on the engine that has its prefix.
func (g *rendering) routed() bool {
	return g.recipe.file.Engine == "vllm" && g.point.DPAttn && g.point.Scenario == job.Agentic
}

func (g *rendering) enginePort() string {
	if g.routed() {
		return plan.NamedPort("engine")
	}
	return plan.Port
}

func (g *rendering) router() {
	version := defaultRouterVersion
	if r := g.point.Router; r != nil && r.Name == "vllm-router" {
		version = plan.Literal(r.Version)
	}
	g.pip([]string{"vllm-router==" + version}, nil)
	g.out.Sidecars = append(g.out.Sidecars, plan.Process{
		Name: "vllm-router", AfterServer: true,
		Argv: []string{
			"vllm-router", "--worker-urls", loopback(g.enginePort()), "--policy", "consistent_hash",
			"--intra-node-data-parallel-size", strconv.Itoa(g.engines()), "--host", "127.0.0.1", "--port", plan.Port,
			"--prometheus-host", "127.0.0.1", "--prometheus-port", plan.NamedPort("router-metrics"),
			"--request-timeout-secs", "14400", "--disable-retries",
		},
		Ready: plan.Readiness{URL: loopback(plan.Port) + "/health", Timeout: plan.In(sidecarTimeout)},
	})
}
