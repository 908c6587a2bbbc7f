package recipes

import (
	"cmp"
	"fmt"
	"time"

	"gpusweep/internal/job"
	"gpusweep/internal/plan"
)

// scriptTimeout is the longest allocation that InferenceX's launchers ask Slurm for.
const scriptTimeout = 500 * time.Minute

// script sets the plan up to run InferenceX's own script for the point, with
// the environment of its benchmark workflow.
func (g *rendering) script() {
	const result = "result"
	p, agentic := g.point, g.point.Scenario == job.Agentic
	subdir, bit := "fixed_seq_len/", map[bool]string{false: "0", true: "1"}
	if agentic {
		subdir = "agentic/"
	}
	var backend job.Component
	if p.Backend != nil {
		backend = *p.Backend
	}
	env := map[string]string{
		"MODEL": p.Model, "MODEL_PREFIX": p.ModelPrefix, "IMAGE": p.Image, "FRAMEWORK": p.Framework, "PRECISION": p.Precision,
		"EXP_NAME": p.ModelPrefix, "RUNNER_TYPE": p.Runner, "RUNNER_NAME": p.GPUType() + "_0", "SPEC_DECODING": p.SpecDecoding, "DISAGG": "false",
		"TP": fmt.Sprint(p.TP), "PP_SIZE": fmt.Sprint(p.PP), "DCP_SIZE": fmt.Sprint(p.DCP), "PCP_SIZE": fmt.Sprint(p.PCP), "EP_SIZE": fmt.Sprint(p.EP),
		"DP_ATTENTION": fmt.Sprint(p.DPAttn), "CONC": fmt.Sprint(p.Conc), "GPU_COUNT": fmt.Sprint(p.GPUs()),
		"ISL": fmt.Sprint(p.ISL), "OSL": fmt.Sprint(p.OSL), "MAX_MODEL_LEN": fmt.Sprint(p.MaxModelLen), "RANDOM_RANGE_RATIO": "0.8",
		"SCENARIO_TYPE": string(p.Scenario), "SCENARIO_SUBDIR": subdir, "IS_AGENTIC": bit[agentic], "DURATION": fmt.Sprint(cmp.Or(p.Duration, officialDuration)),
		"KV_OFFLOADING": p.KVOffloading, "KV_OFFLOAD_BACKEND": backend.Name, "TOTAL_CPU_DRAM_GB": fmt.Sprint(p.DRAMGB),
		"KV_OFFLOAD_BACKEND_METADATA": string(toDatum(p.Backend)), "ROUTER_METADATA": string(toDatum(p.Router)), "KV_P2P_TRANSFER": "",
		"RUN_EVAL": fmt.Sprint(p.RunEval || p.EvalOnly), "EVAL_ONLY": fmt.Sprint(p.EvalOnly), "EVAL_LIMIT": "", "SWEBENCH_USE_MODAL": "true",
		"AIPERF_EXPERIMENTAL_FAST": bit[g.out.Workload.Warmup < officialWarmup], "AIPERF_FAILED_REQUEST_THRESHOLD": "0.10", "REQUIRE_POWER": "0",
		"RESULT_FILENAME": result, "RECIPE_FINGERPRINT": "", "PYTHONDONTWRITEBYTECODE": "1", "PYTHONPYCACHEPREFIX": "/tmp/inferencex-pycache",
	}
	if g.EvalLimit > 0 {
		env["EVAL_LIMIT"] = fmt.Sprint(g.EvalLimit)
	}
	for name, text := range env {
		env[name] = plan.Literal(text)
	}
	env["PORT"], env["MODEL_PATH"], env["RESULT_DIR"] = plan.Port, plan.ModelPath, plan.Workspace+"/results"
	env["GITHUB_WORKSPACE"], env["INFMAX_CONTAINER_WORKSPACE"] = plan.Workspace, plan.Workspace
	for _, m := range g.env {
		env[m.key] = m.value.String()
	}
	if len(g.flags) > 0 {
		g.failf(g.recipe.file.At("engine"), "dead-setting: a script takes no flags, only environment variables")
	}

	// The launchers try the name with the framework in it, and then the older one.
	base := fmt.Sprintf("benchmarks/single_node/%s%s_%s_%s", subdir, p.ModelPrefix, p.Precision, p.GPUType())
	suffix := map[bool]string{false: ".sh", true: "_mtp.sh"}[p.SpecDecoding == "mtp"]
	candidates := []string{base + "_" + p.Framework + suffix}
	if p.Framework != "trt" && p.Framework != "atom" {
		candidates = append(candidates, base+suffix)
	}
	g.out.Driver, g.out.Workload.Kind = job.DriverScript, plan.Script
	g.out.Workload.Script = &plan.ScriptRun{Candidates: candidates, Env: env, Result: result + ".json", Timeout: plan.In(scriptTimeout)}
}
