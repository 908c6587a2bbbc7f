package recipes

import (
	"strconv"

	"gpusweep/internal/job"
	"gpusweep/internal/plan"
)

const defaultRouterVersion = "0.1.14"

// vllm returns the start of the command and the flags of the topology.
func (g *rendering) vllm() ([]string, object) {
	p := g.point
	flags := g.address()
	flags.set("--tensor-parallel-size", toDatum(p.TP/g.engines()))
	for _, size := range []struct {
		flag string
		n    int
	}{
		{"--data-parallel-size", g.engines()}, {"--pipeline-parallel-size", p.PP},
		{"--decode-context-parallel-size", p.DCP}, {"--prefill-context-parallel-size", p.PCP},
	} {
		// A recipe may spell out a default of 1, but may not contradict the point.
		if written := g.flags.get(size.flag); written != nil && string(written) != "1" {
			g.failf(g.recipe.file.At("flags"), "label-mismatch: %s follows from the config; a recipe may only write 1", size.flag)
		}
		if size.n > 1 {
			flags.set(size.flag, toDatum(size.n))
			g.flags.set(size.flag, nil)
		}
	}
	flags.set("--enable-expert-parallel", toDatum(p.EP > 1))
	if p.TP/g.engines()%p.DCP != 0 {
		g.failf(g.recipe.file.At("engine"), "engine-constraints: dcp-size %d must divide the tensor-parallel size %d", p.DCP, p.TP/g.engines())
	}
	if g.routed() {
		g.router()
	}
	return []string{"vllm", "serve", plan.ModelPath}, flags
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
	return g.recipe.file.Engine == vllm && g.point.DPAttn && g.point.Scenario == job.Agentic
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
	g.installs = append(g.installs, pip([]string{"vllm-router==" + version}, nil))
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
