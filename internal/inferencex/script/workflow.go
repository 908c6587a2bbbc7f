package script

import (
	"cmp"
	"encoding/json"
	"strconv"

	"gpusweep/internal/job"
)

// WorkflowEnv returns the variables that InferenceX's benchmark workflow would set for the point.
func WorkflowEnv(p job.Point, warmup, evalLimit int) map[string]string {
	// InferenceX's fast mode overrides both the duration and the warm-up with these.
	const fastDuration, fastWarmup = 1200, 1
	const officialDuration, officialWarmup = 3600, 10
	duration := cmp.Or(p.Duration, officialDuration)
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
		"ROUTER_METADATA": metadata(p.Router),

		"TP":           strconv.Itoa(p.TP),
		"PP_SIZE":      strconv.Itoa(p.PP),
		"DCP_SIZE":     strconv.Itoa(p.DCP),
		"PCP_SIZE":     strconv.Itoa(p.PCP),
		"EP_SIZE":      strconv.Itoa(p.EP),
		"DP_ATTENTION": strconv.FormatBool(p.DPAttn),
		"GPU_COUNT":    strconv.Itoa(p.GPUs()),

		"CONC":                            strconv.Itoa(p.Conc),
		"SCENARIO_TYPE":                   string(p.Scenario),
		"SCENARIO_SUBDIR":                 subdirectory(p),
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
		"KV_OFFLOAD_BACKEND_METADATA": metadata(p.Backend),
		"TOTAL_CPU_DRAM_GB":           strconv.Itoa(p.DRAMGB),
		"KV_P2P_TRANSFER":             "",

		"RUN_EVAL":           strconv.FormatBool(p.RunEval || p.EvalOnly),
		"EVAL_ONLY":          strconv.FormatBool(p.EvalOnly),
		"EVAL_LIMIT":         "",
		"SWEBENCH_USE_MODAL": "true",

		"REQUIRE_POWER":           "0",
		"RESULT_FILENAME":         resultName,
		"RECIPE_FINGERPRINT":      "",
		"PYTHONDONTWRITEBYTECODE": "1",
		"PYTHONPYCACHEPREFIX":     "/tmp/inferencex-pycache",
	}
	if p.Multinode() {
		describeWorkers(env, p)
	}
	if p.Backend != nil {
		env["KV_OFFLOAD_BACKEND"] = p.Backend.Name
	}
	if evalLimit > 0 {
		env["EVAL_LIMIT"] = strconv.Itoa(evalLimit)
	}
	if warmup != officialWarmup {
		env["AIPERF_WARMUP_REQUESTS_PER_LANE"] = strconv.Itoa(warmup)
	}
	return env
}

// describeWorkers makes the variables those of the multi-node workflow, which has the sizes of each side.
func describeWorkers(env map[string]string, p job.Point) {
	for _, name := range []string{"TP", "PP_SIZE", "DCP_SIZE", "PCP_SIZE", "EP_SIZE", "DP_ATTENTION", "GPU_COUNT"} {
		delete(env, name)
	}
	env["DISAGG"] = strconv.FormatBool(p.Disagg)
	env["KV_P2P_TRANSFER"] = p.KVTransfer
	env["PREFILL_DWDP_SIZE"] = strconv.Itoa(max(p.Prefill.DWDP, 1))
	for side, w := range map[string]*job.Workers{"PREFILL_": p.Prefill, "DECODE_": p.Decode} {
		env[side+"NUM_WORKERS"] = strconv.Itoa(w.Count)
		env[side+"TP"] = strconv.Itoa(w.TP)
		env[side+"PP_SIZE"] = strconv.Itoa(w.PP)
		env[side+"DCP_SIZE"] = strconv.Itoa(w.DCP)
		env[side+"PCP_SIZE"] = strconv.Itoa(w.PCP)
		env[side+"EP"] = strconv.Itoa(w.EP)
		env[side+"DP_ATTN"] = strconv.FormatBool(w.DPAttn)
		env[side+"HARDWARE"] = w.Hardware
	}
}

func bit(set bool) string {
	if set {
		return "1"
	}
	return "0"
}

func metadata(c *job.Component) string {
	if c == nil {
		return ""
	}
	encoded, _ := json.Marshal(c) // two strings always marshal
	return string(encoded)
}

// labelVariables tell a script what the result will be labelled with, so nothing but the point may set them.
var labelVariables = []string{
	"MODEL", "FRAMEWORK", "PRECISION", "SPEC_DECODING", "KV_OFFLOADING", "KV_OFFLOAD_BACKEND", "TOTAL_CPU_DRAM_GB",
	"TP", "PP_SIZE", "DCP_SIZE", "PCP_SIZE", "EP_SIZE", "DP_ATTENTION", "GPU_COUNT", "CONC", "ISL", "OSL",
}
