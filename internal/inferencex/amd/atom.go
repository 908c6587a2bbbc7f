package amd

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"gpusweep/internal/inferencex/repo"
	"gpusweep/internal/job"
	"gpusweep/internal/plan"
)

const (
	atomPrefillPort       = 8010
	atomDecodePort        = 8020
	atomHandshakePort     = 6301
	atomRouterMetricsPort = 29100

	atomWorkerTimeout = 2500 * time.Second
	atomRouterTimeout = 5 * time.Minute
)

// atom adds the workers and the router of an ATOM row.
func (r *reading) atom(files *repo.Reader) error {
	if r.point.Scenario != job.FixedSeqLen {
		return errors.New("AMD's ATOM script runs only at fixed lengths")
	}
	model, err := readEntry[atomModel](r, files, "models_atom.yaml", r.name)
	if err != nil {
		return err
	}
	r.spec.Load.Telemetry = &plan.ATOMTelemetry
	if len(model.MTPFlags) == 0 {
		r.draftSteps = 0
	}
	for _, w := range r.workers {
		env := r.atomEnvironment(&model, w.member)
		argv, err := r.atomCommand(&model, w, env)
		if err != nil {
			return err
		}
		r.addWorker(w, argv, env, atomPort(w.role), atomWorkerTimeout)
	}
	router := slices.Concat(
		[]string{"/usr/local/bin/atomesh", "launch", "--host", "0.0.0.0"},
		[]string{"--port", strconv.Itoa(routerPort), "--pd-disaggregation"},
		r.workerURLs(),
		strings.Fields("--policy random --backend atom --log-level info --disable-health-check --disable-circuit-breaker"),
		[]string{"--prometheus-port", strconv.Itoa(atomRouterMetricsPort)},
	)
	r.addRouter(router, r.atomEnvironment(&model, 0), "/v1/models", atomRouterTimeout, atomRouterMetricsPort)
	return nil
}

func atomPort(role job.Role) int {
	if role == job.RolePrefill {
		return atomPrefillPort
	}
	return atomDecodePort
}

// atomEnvironment returns a host's variables. Every host gets those of both roles' parallelism.
func (r *reading) atomEnvironment(model *atomModel, member int) *environment {
	var assignments []string
	for _, side := range []*job.Workers{r.point.Prefill, r.point.Decode} {
		switch {
		case side.DPAttn && side.EP > 1:
			assignments = append(assignments, model.EPEnv...)
		case side.DPAttn:
			assignments = append(assignments, model.TPEnv...)
		}
	}
	env := r.hostEnvironment(member)
	for _, assignment := range append(assignments, model.Env...) {
		name, value, _ := strings.Cut(assignment, "=")
		env.variables[name] = value
	}
	return env
}

func (r *reading) atomCommand(model *atomModel, w worker, env *environment) ([]string, error) {
	// A model's own value wins over the row's.
	setting := func(own, variable string) string { return cmp.Or(plan.Literal(own), env.variables[variable]) }
	kvRole := "kv_producer"
	sequences := setting(model.MaxSequences, "MAX_NUM_SEQS")
	if w.role == job.RoleDecode {
		kvRole = "kv_consumer"
		sequences = strconv.Itoa(r.point.MaxConc)
	}

	argv := []string{
		"python3", "-m", "atom.entrypoints.openai_server", "--model", r.modelDir,
		"--host", "0.0.0.0", "--server-port", strconv.Itoa(atomPort(w.role)), "--trust-remote-code",
		"-tp", strconv.Itoa(w.TP),
	}
	argv = append(argv, model.parallelFlags(w)...)
	if r.draftSteps > 0 {
		argv = slices.Concat(argv, model.MTPFlags, []string{strconv.Itoa(r.draftSteps)})
	}
	argv = append(argv, model.KVCacheFlags...)
	add := func(flag, value string) {
		if value != "" {
			argv = append(argv, flag, value)
		}
	}
	add("--block-size", setting(model.BlockSize, "BLOCK_SIZE"))
	add("--gpu-memory-utilization", setting(model.MemoryFraction, "MEM_FRAC_STATIC"))
	add("--max-num-seqs", sequences)
	add("--max-model-len", cmp.Or(plan.Literal(model.MaxModelLen), strconv.Itoa(r.point.MaxModelLen)))
	add("--max-num-batched-tokens", setting(model.MaxBatchTokens, "MAX_NUM_BATCHED_TOKENS"))
	add("--scheduler-delay-factor", plan.Literal(model.DelayFactor))
	argv = append(argv, "--no-enable_prefix_caching")
	quantization := model.Quantization
	if r.point.Prefill.DPAttn {
		quantization = cmp.Or(model.DPQuantization, quantization)
	}
	add("--online_quant_config", plan.Literal(quantization))
	add("--kv-transfer-config", fmt.Sprintf(`{"kv_role":%q,"kv_connector":"mooncake","proxy_ip":%q,"handshake_port":%d}`,
		kvRole, r.spec.Hosts[w.member].Address, atomHandshakePort))
	if w.role == job.RoleDecode {
		add("--cudagraph-capture-sizes", atomGraphSizes())
	}

	extra, err := splitWords(env.variables["EXTRA_SERVER_ARGS"])
	if err != nil {
		return nil, fmt.Errorf("EXTRA_SERVER_ARGS: %w", err)
	}
	return append(argv, extra...), nil
}

// parallelFlags returns the flags of a worker's data-parallel attention: its role's own, or else the common ones.
func (m *atomModel) parallelFlags(w worker) words {
	prefill := w.role == job.RolePrefill
	switch {
	case !w.DPAttn:
		return nil
	case w.expertParallel() && prefill:
		return *cmp.Or(m.PrefillEPFlags, &m.EPFlags)
	case w.expertParallel():
		return *cmp.Or(m.DecodeEPFlags, &m.EPFlags)
	case prefill:
		return *cmp.Or(m.PrefillTPFlags, &m.TPFlags)
	}
	return *cmp.Or(m.DecodeTPFlags, &m.TPFlags)
}

// atomGraphSizes lists 1, 2 and 4, and then every multiple of 8 up to 256.
func atomGraphSizes() string {
	sizes := []string{"1", "2", "4"}
	for size := 8; size <= 256; size += 8 {
		sizes = append(sizes, strconv.Itoa(size))
	}
	return "[" + strings.Join(sizes, ",") + "]"
}
