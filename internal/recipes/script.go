package recipes

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"strconv"
	"time"

	"gpusweep/internal/job"
	"gpusweep/internal/plan"
)

// ScriptRecipe is the name of the recipe that runs InferenceX's own script for a point.
const ScriptRecipe = "script"

const (
	// scriptTimeout is the longest allocation that InferenceX's launchers ask Slurm for.
	scriptTimeout = 500 * time.Minute
	// scriptReadyTimeout is the longest that InferenceX's scripts allow an engine to start in.
	scriptReadyTimeout = 3 * time.Hour
	// scriptResult is what the script is told to call its result, without ".json".
	scriptResult = "result"
	// workspaceVariable tells InferenceX's library where the checkout is.
	workspaceVariable = "INFMAX_CONTAINER_WORKSPACE"
)

// installsInWorkspace matches the images that have SGLang under /workspace, where
// the checkout would hide it. InferenceX's launchers mount it at /ix for these.
var installsInWorkspace = regexp.MustCompile(`deepseek-v4-(blackwell|bw-ultra|b300|hopper)|sglang-b300`)

// ScriptCandidates returns the paths at which InferenceX's launchers look for a point's script, in order.
func ScriptCandidates(p job.Point) []string {
	stem := fmt.Sprintf("benchmarks/single_node/%s%s_%s_%s", scriptSubdir(p), p.ModelPrefix, p.Precision, p.GPUType())
	ending := ".sh"
	if p.SpecDecoding == "mtp" {
		ending = "_mtp.sh"
	}
	candidates := []string{stem + "_" + p.Framework + ending}
	// Older scripts leave the framework out of their names, except for these two.
	if p.Framework != "trt" && p.Framework != "atom" {
		candidates = append(candidates, stem+ending)
	}
	return candidates
}

func scriptSubdir(p job.Point) string {
	if p.Scenario == job.Agentic {
		return "agentic/"
	}
	return "fixed_seq_len/"
}

// script sets the plan up to run InferenceX's own script for the point.
func (g *rendering) script() {
	if len(g.flags) > 0 {
		g.failf(g.recipe.file.At("engine"), "dead-setting: a script takes no flags, only environment variables")
	}
	env := g.workflowEnv()
	for name, text := range env {
		env[name] = plan.Literal(text)
	}
	env["PORT"] = plan.Port
	env["MODEL_PATH"] = plan.ModelPath
	env["RESULT_DIR"] = plan.Workspace + "/results"
	env["GITHUB_WORKSPACE"] = plan.Workspace
	env[workspaceVariable] = plan.Workspace
	for _, m := range g.env {
		env[m.key] = m.value.String()
	}

	run := &plan.ScriptRun{
		Candidates: ScriptCandidates(g.point),
		Env:        env,
		Result:     scriptResult + ".json",
		Timeout:    plan.In(scriptTimeout),
	}
	if path.IsAbs(env[workspaceVariable]) {
		run.Mount = path.Clean(env[workspaceVariable])
	} else if installsInWorkspace.MatchString(g.point.Image) {
		run.Mount = "/ix"
	}
	run.ReadyTimeout = plan.In(cmp.Or(g.recipe.file.Timeout.Ready, scriptReadyTimeout))
	g.out.Driver = job.DriverScript
	g.out.Workload.Kind = plan.Script
	g.out.Workload.Script = run
}

// workflowEnv returns the variables that InferenceX's benchmark workflow would set for the point.
func (g *rendering) workflowEnv() map[string]string {
	// InferenceX's fast mode overrides both the duration and the warm-up with these.
	const fastDuration, fastWarmup = 1200, 1
	p := g.point
	duration := cmp.Or(p.Duration, officialDuration)
	warmup := g.out.Workload.Warmup
	env := map[string]string{
		"MODEL":           p.Model,
		"MODEL_PREFIX":    p.ModelPrefix,
		"EXP_NAME":        p.ModelPrefix,
		"IMAGE":           p.Image,
		"FRAMEWORK":       p.Framework,
		"PRECISION":       p.Precision,
		"RUNNER_TYPE":     p.Runner,
		"RUNNER_NAME":     p.GPUType() + "_0",
		"SPEC_DECODING":   p.SpecDecoding,
		"DISAGG":          "false",
		"ROUTER_METADATA": string(toDatum(p.Router)),

		"TP":           strconv.Itoa(p.TP),
		"PP_SIZE":      strconv.Itoa(p.PP),
		"DCP_SIZE":     strconv.Itoa(p.DCP),
		"PCP_SIZE":     strconv.Itoa(p.PCP),
		"EP_SIZE":      strconv.Itoa(p.EP),
		"DP_ATTENTION": strconv.FormatBool(p.DPAttn),
		"GPU_COUNT":    strconv.Itoa(p.GPUs()),

		"CONC":                            strconv.Itoa(p.Conc),
		"SCENARIO_TYPE":                   string(p.Scenario),
		"SCENARIO_SUBDIR":                 scriptSubdir(p),
		"IS_AGENTIC":                      bit(p.Scenario == job.Agentic),
		"ISL":                             strconv.Itoa(p.ISL),
		"OSL":                             strconv.Itoa(p.OSL),
		"MAX_MODEL_LEN":                   strconv.Itoa(p.MaxModelLen),
		"RANDOM_RANGE_RATIO":              "0.8",
		"DURATION":                        strconv.Itoa(duration),
		"AIPERF_EXPERIMENTAL_FAST":        bit(duration == fastDuration && warmup == fastWarmup),
		"AIPERF_FAILED_REQUEST_THRESHOLD": "0.10",

		"KV_OFFLOADING":               p.KVOffloading,
		"KV_OFFLOAD_BACKEND":          "",
		"KV_OFFLOAD_BACKEND_METADATA": string(toDatum(p.Backend)),
		"TOTAL_CPU_DRAM_GB":           strconv.Itoa(p.DRAMGB),
		"KV_P2P_TRANSFER":             "",

		"RUN_EVAL":           strconv.FormatBool(p.RunEval || p.EvalOnly),
		"EVAL_ONLY":          strconv.FormatBool(p.EvalOnly),
		"EVAL_LIMIT":         "",
		"SWEBENCH_USE_MODAL": "true",

		"REQUIRE_POWER":           "0",
		"RESULT_FILENAME":         scriptResult,
		"RECIPE_FINGERPRINT":      "",
		"PYTHONDONTWRITEBYTECODE": "1",
		"PYTHONPYCACHEPREFIX":     "/tmp/inferencex-pycache",
	}
	if p.Backend != nil {
		env["KV_OFFLOAD_BACKEND"] = p.Backend.Name
	}
	if g.EvalLimit > 0 {
		env["EVAL_LIMIT"] = strconv.Itoa(g.EvalLimit)
	}
	if warmup != officialWarmup {
		env["AIPERF_WARMUP_REQUESTS_PER_LANE"] = strconv.Itoa(warmup)
	}
	return env
}

func bit(set bool) string {
	if set {
		return "1"
	}
	return "0"
}
