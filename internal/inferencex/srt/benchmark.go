package srt

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"gpusweep/internal/job"
	"gpusweep/internal/recipes/gang"
	"gpusweep/internal/recipes/roles"
)

const (
	// agenticCommand is the one custom benchmark that is understood: InferenceX's usual replay.
	agenticCommand = "bash /infmax-workspace/" + agenticScript
	agenticScript  = "benchmarks/multi_node/agentic_srt.sh"
	// defaultWarmupRate is in requests a second.
	defaultWarmupRate = 250
)

// readBenchmark says what load the recipe asks for. The agent's own client sends it.
func (r *reading) readBenchmark() {
	b := &r.Benchmark
	if b.Has("aiperf_server_metrics") {
		r.warnf(b.At("aiperf_server_metrics"), "rejected-upstream",
			"srt-slurm %s rejects benchmark.aiperf_server_metrics, so InferenceX cannot run this recipe; here it is ignored",
			r.ref)
	}
	scenario := r.launch.Point.Scenario
	switch {
	case b.Type == "sa-bench" && scenario == job.FixedSeqLen:
		r.readFixed()
	case b.Type == "custom" && strings.TrimSpace(b.Command) != agenticCommand:
		r.problems.Addf(b.At("command"), "the benchmark command %q is not supported; the only one is %q",
			b.Command, agenticCommand)
	case b.Type == "custom" && scenario == job.Agentic:
		r.readAgentic()
	case b.Type == "sa-bench" || b.Type == "custom":
		r.problems.Addf(b.At("type"), "the row is %s, which a benchmark of type %s does not run", scenario, b.Type)
	default:
		r.problems.Addf(b.At("type"), "benchmark.type %q is not supported; it can be sa-bench or custom", b.Type)
	}
}

func (r *reading) readFixed() {
	b := &r.Benchmark
	requests := gang.Requests{
		WarmupPerLane:   or(b.Warmups, gang.DefaultRequests.WarmupPerLane),
		MeasuredPerLane: or(b.Prompts, gang.DefaultRequests.MeasuredPerLane),
		WarmupRate:      float64(or(b.WarmupRate, defaultWarmupRate)),
		Rate:            float64(b.Rate),
		RangeRatio:      or(b.RangeRatio, gang.DefaultRequests.RangeRatio),
	}
	switch {
	case b.ISL < 1 || b.OSL < 1 || len(b.Concs) == 0:
		r.problems.Addf(b.Pos, "sa-bench needs isl, osl and concurrencies")
	case requests.WarmupPerLane < 0 || requests.MeasuredPerLane < 1:
		r.problems.Addf(b.Pos, "num_prompts_mult must be at least 1, and num_warmup_mult at least 0")
	case requests.RangeRatio <= 0 || requests.RangeRatio > 1:
		r.problems.Addf(b.At("random_range_ratio"), "random_range_ratio must be above 0 and at most 1")
	}
	r.launch.Load.Requests = requests
	r.launch.Load.Chat = or(b.ChatTemplate, true)
	for _, conc := range b.Concs {
		if !slices.Contains(r.launch.Concs, conc) {
			r.launch.Concs = append(r.launch.Concs, conc)
		}
	}

	point := &r.launch.Point
	if b.ISL != point.ISL || b.OSL != point.OSL {
		r.warnf(b.At("isl"), "length-mismatch",
			"the row is labelled %d/%d, but the recipe's lengths %d/%d are what run, and the results say so",
			point.ISL, point.OSL, b.ISL, b.OSL)
		point.MaxModelLen += b.ISL + b.OSL - point.ISL - point.OSL
		point.ISL = b.ISL
		point.OSL = b.OSL
	}
}

// datedLoader matches the names that AIPerf has for the published corpora.
var datedLoader = regexp.MustCompile(`^semianalysis_(cc_traces_weka_(?:with_subagents_)?\d{6}(?:_256k)?)$`)

// readAgentic reads the variables by which a recipe tunes InferenceX's replay script.
func (r *reading) readAgentic() {
	env := environment(r.Benchmark.Env, &r.problems)
	pos := r.Benchmark.At("env")
	load := &r.launch.Load

	load.Corpus = gang.DefaultCorpus(r.launch.Point)
	if loader := env["WEKA_LOADER_OVERRIDE"]; loader != "" {
		match := datedLoader.FindStringSubmatch(loader)
		if match == nil {
			r.problems.Addf(pos, "WEKA_LOADER_OVERRIDE %q does not name a dated corpus", loader)
			return
		}
		load.Corpus = "semianalysisai/" + strings.ReplaceAll(match[1], "_", "-")
	}

	// AIPerf always sends a session's id as X-Correlation-ID, and can repeat it in Dynamo's header.
	load.SessionHeader = "X-Correlation-ID"
	dynamoHeader := env["AIPERF_HTTP_X_DYNAMO_SESSION_ID_FROM_CORRELATION_ID"] == "true"
	if dynamoHeader {
		load.SessionHeader = roles.SessionHeader
	}

	if inputs := env["AIPERF_EXTRA_INPUTS"]; inputs != "" {
		load.AIPerfArgs = append([]string{"--extra-inputs"}, strings.Fields(inputs)...)
	}
	behindDynamo := strings.HasPrefix(r.launch.Point.Framework, "dynamo-")
	if behindDynamo && !dynamoHeader && env["AIPERF_USE_DYNAMO_CONV_AWARE_ROUTING"] != "0" {
		load.AIPerfArgs = append(load.AIPerfArgs, "--use-dynamo-conv-aware-routing",
			"--dynamo-session-timeout-seconds", cmp.Or(env["AIPERF_DYNAMO_SESSION_TIMEOUT_SECONDS"], "3600"))
	}
	load.AIPerfEnv = map[string]string{}
	for name, value := range env {
		if strings.HasPrefix(name, "AIPERF_HTTP_") {
			load.AIPerfEnv[name] = value
		}
	}
}
