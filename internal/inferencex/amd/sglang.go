package amd

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"gpusweep/internal/inferencex/repo"
	"gpusweep/internal/job"
	"gpusweep/internal/launch/engine"
	"gpusweep/internal/plan"
)

const sglangPort = 8000

// installTransformersForGLM is for images whose transformers is too old to know GLM-5.
var installTransformersForGLM = plan.Step{
	Name: "install transformers for GLM-5",
	Unless: []string{
		"python3", "-c",
		"import transformers; transformers.AutoConfig.from_pretrained('zai-org/GLM-5-FP8', trust_remote_code=True)",
	},
	Commands: [][]string{plan.PipInstall("--upgrade",
		"git+https://github.com/huggingface/transformers.git@6ed9ee36f608fd145168377345bfc4a5de12e1e2")},
	Timeout: plan.In(30 * time.Minute),
	Online:  true,
}

// sglang adds the workers and the router of an SGLang row.
func (r *reading) sglang(files *repo.Reader) error {
	agentic := r.point.Scenario == job.Agentic
	variant := r.name + "-DI"
	if agentic {
		variant = r.name + "-AgentX"
	}
	model, err := readEntry[sglangModel](r, files, "models.yaml", variant, r.name)
	if err != nil {
		return err
	}
	r.spec.Load.Telemetry = &plan.SGLangTelemetry
	timeout := 30 * time.Minute
	if strings.Contains(r.name, "DeepSeek-V4") {
		timeout = 50 * time.Minute
	}

	if strings.Contains(r.name, "GLM") {
		r.spec.Prepare = append(r.spec.Prepare, installTransformersForGLM)
	}

	layers := layersOf(r.point)
	for _, w := range r.workers {
		env := r.sglangEnvironment(w.member)
		argv, err := r.sglangCommand(&model, w, env)
		if err != nil {
			return err
		}
		if w.role == job.RolePrefill {
			env = env.with(layers.Prefill)
		} else {
			env = env.with(layers.Decode)
			r.spec.Load.Acceptance, _ = strconv.ParseFloat(env.variables["SGLANG_SIMULATE_ACC_LEN"], 64) // or 0
		}
		if slices.Contains(argv, twoBatchOverlap) && w.role == job.RolePrefill {
			env.variables["MORI_ENABLE_SDMA"] = "true"
		}
		r.addWorker(w, argv, env, sglangPort, timeout)
		if agentic {
			r.spec.Head.Flush = append(r.spec.Head.Flush, r.spec.URL(w.member, sglangPort)+"/flush_cache")
		}
	}

	env := r.sglangEnvironment(0).with(layers.Router)
	policy := "--policy random --prefill-policy random --decode-policy random " +
		"--cb-timeout-duration-secs 15 --retry-max-retries 3"
	if agentic {
		// A long prefill can hold up a worker's health check, which must not take the worker out.
		policy = "--policy " + env.variables["PREFILL_ROUTER_POLICY"] + " --dp-aware --cache-threshold 0.3 " +
			"--balance-abs-threshold 2 --balance-rel-threshold 1.1 --disable-circuit-breaker " +
			"--health-failure-threshold 100 --health-check-timeout-secs 600 --health-check-interval-secs 30"
	}
	router := []string{"python", "-m", "sglang_router.launch_router", "--pd-disaggregation"}
	router = append(router, "--port", strconv.Itoa(routerPort))
	r.addRouter(slices.Concat(router, strings.Fields(policy), r.workerURLs()), env, "/readiness", timeout)
	return nil
}

// sglangEnvironment returns a host's variables, with MoRI's dispatch sizes fitted to the row.
func (r *reading) sglangEnvironment(member int) *environment {
	env := r.hostEnvironment(member)
	const dispatch = "MORI_MAX_DISPATCH_TOKENS_DECODE"
	tokens := env.number(dispatch)
	if decode := r.point.Decode; decode.DPAttn && decode.EP > 1 {
		tokens = r.point.MaxConc / decode.TP
		env.setNumber("SGLANG_MORI_DISPATCH_INTER_KERNEL_SWITCH_THRESHOLD", 2*tokens)
	}
	env.setNumber(dispatch, tokens*(r.draftSteps+1))

	if host := env.host; host.NoDropDSCP > 0 {
		for _, prefix := range []string{"MORI_RDMA", "MORI_IO"} {
			env.setNumber(prefix+"_TC", 4*host.NoDropDSCP) // the DSCP is the top six bits of a traffic class
			env.setNumber(prefix+"_SL", host.NoDropPriority)
		}
	}
	return env
}

func (r *reading) sglangCommand(model *sglangModel, w worker, env *environment) ([]string, error) {
	tp := strconv.Itoa(w.TP)
	argv := []string{
		"python3", "-m", "sglang.launch_server", "--model-path", r.modelDir,
		"--disaggregation-mode", string(w.role), "--disaggregation-ib-device", env.variables["IBDEVICES"],
		"--host", "0.0.0.0", "--port", strconv.Itoa(sglangPort), "--trust-remote-code", "--tp-size", tp,
	}
	if w.expertParallel() {
		argv = append(argv, "--ep-size", tp)
	}
	if w.DPAttn {
		argv = append(argv, "--dp-size", tp)
	}
	argv = append(argv, model.BaseFlags...)
	if w.expertParallel() {
		argv = append(argv, model.EPFlags...)
	}
	if r.draftSteps > 0 {
		argv = append(argv, model.MTPFlags...)
		argv = append(argv, "--speculative-num-steps", strconv.Itoa(r.draftSteps),
			"--speculative-num-draft-tokens", strconv.Itoa(r.draftSteps+1))
	}
	if w.DPAttn {
		argv = append(argv, model.DPFlags...)
	}

	if w.role == job.RolePrefill {
		sizes, err := r.prefillArgs(model, env)
		if err != nil {
			return nil, err
		}
		argv = append(argv, sizes...)
	} else {
		argv = append(argv, r.decodeArgs(model)...)
	}

	if r.point.Scenario == job.Agentic && !slices.Contains(argv, "--enable-metrics") {
		argv = append(argv, "--enable-metrics")
	}
	if r.point.Offload() == "hicache" {
		argv = append(engine.Args(argv).Without("--disable-radix-cache"), hicacheArgs(w.role, env)...)
	}
	// Fake dispatch sends tokens to the wrong experts, which evens out the load but ruins the answers.
	dispatch := slices.Index(argv, "--ep-dispatch-algorithm")
	if r.point.EvalOnly && dispatch >= 0 && slices.Index(argv[dispatch:], "fake") == 1 {
		argv = slices.Delete(argv, dispatch, dispatch+2)
	}
	return argv, nil
}

const twoBatchOverlap = "--enable-two-batch-overlap"

func (r *reading) prefillArgs(model *sglangModel, env *environment) ([]string, error) {
	side := r.point.Prefill
	sizes := model.prefillSizes(side)
	running := cmp.Or(sizes.MaxRunning, 128)
	graphs := sizes.GraphRange.upTo(128)
	if side.DPAttn {
		running = cmp.Or(sizes.MaxRunning, 24)
		graphs = strings.Fields(plan.Literal(cmp.Or(sizes.Graphs, "1 2 3")))
	}
	if side.DPAttn && side.EP > 1 {
		running = r.point.MaxConc
	}
	chunk, err := sizes.chunk(map[string]int{
		"PREFILL_TP_SIZE":                  side.TP,
		"DECODE_TP_SIZE":                   r.point.Decode.TP,
		"MORI_MAX_DISPATCH_TOKENS_PREFILL": env.number("MORI_MAX_DISPATCH_TOKENS_PREFILL"),
	})
	if err != nil {
		return nil, err
	}

	args := []string{
		"--mem-fraction-static", fmt.Sprint(cmp.Or(model.Prefill.MemoryFraction, 0.8)),
		"--max-running-requests", strconv.Itoa(running),
		"--chunked-prefill-size", strconv.Itoa(chunk),
	}
	if model.Prefill.NoGraphs {
		args = append(args, "--disable-cuda-graph")
	} else {
		args = slices.Concat(args, []string{"--cuda-graph-bs"}, graphs)
	}
	if isOnByDefault(model.Prefill.NoRadixCache) && r.point.Scenario != job.Agentic {
		args = append(args, "--disable-radix-cache")
	}
	if sizes.Context > 0 {
		args = append(args, "--context-length", strconv.Itoa(sizes.Context))
	}
	if sizes.MaxTokens > 0 {
		args = append(args, "--max-total-tokens", strconv.Itoa(sizes.MaxTokens))
	}
	if sizes.TwoBatchOverlap && side.DPAttn {
		args = append(args, twoBatchOverlap)
	}
	return args, nil
}

func (r *reading) decodeArgs(model *sglangModel) []string {
	side := r.point.Decode
	var sizes *sglangSizes
	var graphs []string
	var running int
	switch {
	case side.DPAttn:
		sizes = &model.Decode.DP
		graphs = sizes.GraphRange.upTo(160)
		running = cmp.Or(sizes.GraphRange.last, 160) * side.TP
		if side.EP > 1 {
			running = r.point.MaxConc
		}
	case side.EP > 1:
		sizes = &model.Decode.EPOnly
		graphs = sizes.GraphRange.upTo(256)
		running = cmp.Or(sizes.MaxRunning, 256)
	default:
		sizes = &model.Decode.NoDP
		graphs = sizes.GraphRange.upTo(128)
		running = cmp.Or(sizes.MaxRunning, 128)
	}

	args := append([]string{
		"--mem-fraction-static", fmt.Sprint(cmp.Or(model.Decode.MemoryFraction, 0.85)),
		"--max-running-requests", strconv.Itoa(running),
		"--cuda-graph-bs",
	}, graphs...)
	if isOnByDefault(model.Decode.RoundRobin) {
		args = append(args, "--prefill-round-robin-balance")
	}
	// If prefill refused a request that decode accepted, decode would wait for it for ever.
	if context := cmp.Or(sizes.Context, model.prefillSizes(r.point.Prefill).Context); context > 0 {
		args = append(args, "--context-length", strconv.Itoa(context))
	}
	if model.Decode.RadixCache {
		args = append(args, "--disaggregation-decode-enable-radix-cache")
	}
	return args
}

// hicacheArgs gives prefill a cache in host memory. Decode only has to agree on the page size.
func hicacheArgs(role job.Role, env *environment) []string {
	args := []string{"--page-size", env.variables["HICACHE_PAGE_SIZE"]}
	if role == job.RoleDecode {
		return args
	}
	return append(args, "--enable-hierarchical-cache",
		"--hicache-ratio", env.variables["HICACHE_RATIO"],
		"--hicache-io-backend", env.variables["HICACHE_IO_BACKEND"],
		"--hicache-mem-layout", env.variables["HICACHE_MEM_LAYOUT"],
		"--hicache-write-policy", env.variables["HICACHE_WRITE_POLICY"],
		"--hicache-storage-prefetch-policy", env.variables["HICACHE_PREFETCH_POLICY"])
}
