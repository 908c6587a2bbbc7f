package srt

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"gpusweep/internal/job"
	"gpusweep/internal/launch/engine"
	"gpusweep/internal/launch/layout"
	"gpusweep/internal/plan"
	"gpusweep/internal/yamlfile"
)

// srt-slurm's defaults.
const (
	defaultGPUsPerNode         = 4
	defaultAdditionalFrontends = 9
	defaultReadyAttempts       = 180
	defaultReadyInterval       = 10 // seconds
)

// maxNATSPayloadMiB is the most that a NATS server accepts without more being set.
const maxNATSPayloadMiB = 64

// A section is what a recipe says of one role, which it spreads over several keys.
type section struct {
	role     job.Role
	key      string // the role's name in the recipe
	workers  int
	settings *settings
	env      *yamlfile.Map[string]
}

// engine returns the recipe's engine, or SGLang if it names none or one that checkChoices refuses.
func (r *recipe) engine() *engine.Engine { return cmp.Or(engine.Named(r.Backend.Type), engine.SGLang) }

// sections returns the three roles, whether or not they have workers.
func (r *recipe) sections() []section {
	config := &r.Backend.SGLang
	switch r.engine() {
	case engine.VLLM:
		config = &r.Backend.VLLM
	case engine.TRTLLM:
		config = &r.Backend.TRTLLM
	}
	return []section{
		{job.RolePrefill, "prefill", r.Resources.PrefillWorkers, &config.Prefill, &r.Backend.PrefillEnv},
		{job.RoleDecode, "decode", r.Resources.DecodeWorkers, &config.Decode, &r.Backend.DecodeEnv},
		{job.RoleAgg, "aggregated", r.Resources.AggWorkers, &config.Agg, &r.Backend.AggEnv},
	}
}

// topology turns the recipe into roles.
func (r *reading) topology() *layout.Topology {
	r.checkChoices()
	dialect := layout.DialectNamed(r.release.Dialect)
	attempts := cmp.Or(r.HealthCheck.MaxAttempts, defaultReadyAttempts)
	interval := cmp.Or(r.HealthCheck.Interval, defaultReadyInterval)
	topology := &layout.Topology{
		Engine:         r.engine(),
		Dialect:        dialect,
		GPUsPerHost:    or(r.Resources.GPUsPerNode, defaultGPUsPerNode),
		Spread:         r.Resources.SpreadWorkers,
		Env:            r.sharedEnv(),
		Frontend:       r.frontend(),
		Client:         layout.Placement(r.Benchmark.Placement),
		DedicatedInfra: r.Infra.Dedicated,
		NATSPayloadMiB: r.Infra.NATSPayloadMiB,
		RequestPlane:   r.Dynamo.RequestPlane,
		EventPlane:     r.Dynamo.EventPlane,
		DPLaunchMode:   r.Backend.DPLaunchMode,
		HideGPUs:       r.Backend.HideGPUs,
		BindMemory:     r.Resources.GPUType == "gb200" || r.Resources.GPUType == "gb300",
		PublishEvents:  or(r.Backend.PublishEvents, dialect.PublishEvents),
		ReadyTimeout:   time.Duration(attempts) * time.Duration(interval) * time.Second,
	}
	r.nameModel(topology)
	for _, s := range r.sections() {
		if s.workers > 0 {
			topology.Roles = append(topology.Roles, r.role(s, topology))
		}
	}
	r.countHosts(topology)
	if store := r.Backend.Mooncake; store != nil {
		topology.Mooncake = &layout.Mooncake{Env: environment(store.Env, &r.problems), Config: store.Config.mapping().object()}
		for _, arg := range store.MasterArgs {
			topology.Mooncake.MasterArgs = append(topology.Mooncake.MasterArgs, plan.Literal(arg))
		}
	}
	return topology
}

// checkChoices refuses the values that srt-slurm does not know, and those that are not supported here.
func (r *reading) checkChoices() {
	oneOf := func(pos yamlfile.Pos, field, value string, choices ...string) {
		if value != "" && !slices.Contains(choices, value) {
			r.problems.Addf(pos, "%s %q is not supported; it can be %s", field, value, strings.Join(choices, ", "))
		}
	}
	oneOf(r.Backend.At("type"), "backend.type", r.Backend.Type, "sglang", "vllm", "trtllm")
	oneOf(r.At("frontend"), "frontend.type", r.Frontend.Type, "dynamo", "sglang", "vllm")
	oneOf(r.Backend.At("dp_launch_mode"), "backend.dp_launch_mode", r.Backend.DPLaunchMode, "per_gpu", "per_node")
	oneOf(r.Dynamo.At("request_plane"), "dynamo.request_plane", r.Dynamo.RequestPlane, "nats", "tcp", "http")
	oneOf(r.Dynamo.At("event_plane"), "dynamo.event_plane", r.Dynamo.EventPlane, "nats", "zmq")
	oneOf(r.At("profiling"), "profiling.type", r.Profiling.Type, "none")

	for _, other := range []*engine.Engine{engine.SGLang, engine.VLLM, engine.TRTLLM} {
		if key := other.Name + "_config"; other != r.engine() && r.Backend.Has(key) {
			r.problems.Addf(r.Backend.At(key), "%s has no effect, because backend.type is %s", key, r.engine().Name)
		}
	}
	if r.Resources.HetJobs {
		r.problems.Addf(r.Resources.At("het_jobs"), "het_jobs is not supported, since it changes which hosts workers get")
	}
	if mib := r.Infra.NATSPayloadMiB; mib < 0 || mib > maxNATSPayloadMiB {
		r.problems.Addf(r.Infra.At("nats_max_payload_mb"), "NATS carries messages of 1 to %d MiB", maxNATSPayloadMiB)
	}
	if health := r.HealthCheck; min(health.MaxAttempts, health.Interval) < 0 ||
		health.MaxAttempts*health.Interval > 7*24*3600 {
		r.problems.Addf(r.At("health_check"), "the health check must last from one second to a week")
	}
}

// sharedEnv returns the variables that reach every role.
func (r *reading) sharedEnv() map[string]string {
	env := map[string]string{}
	if wheel := r.Dynamo.Wheel; wheel != "" {
		env["DYNAMO_VERSION"] = plan.Literal(wheel)
		env["DYNAMO_WHEEL_NAME"] = plan.Literal("ai_dynamo-" + wheel + "-py3-none-any.whl")
	}
	maps.Copy(env, environment(r.Environment, &r.problems))
	return env
}

// nameModel says what the engines load, and what they call it.
func (r *reading) nameModel(topology *layout.Topology) {
	topology.Model = layout.ModelDir
	topology.ServedName = plan.Literal(r.launcher.weightsName(r.spec.Point))
	if id, onHub := strings.CutPrefix(r.Model.Path, "hf:"); onHub {
		topology.Model = plan.Literal(id)
		topology.ServedName = path.Base(topology.Model)
		r.chooseModel(id)
		r.spec.ServeByID()
	}
	if topology.Engine == engine.TRTLLM {
		return
	}
	sections := r.sections()
	for _, s := range []section{sections[0], sections[2], sections[1]} { // prefill, aggregated, decode
		if entry := s.settings.find("served-model-name"); entry != nil && !entry.Value.isNull() {
			topology.ServedName = plan.Literal(entry.Value.String())
			return
		}
	}
}

func (r *reading) frontend() layout.Frontend {
	f := r.Frontend
	frontend := layout.Frontend{
		Kind:      cmp.Or(layout.FrontendKind(f.Type), layout.Dynamo),
		Env:       environment(f.Env, &r.problems),
		Placement: layout.Placement(f.Placement),
	}
	if or(f.Multiple, true) {
		frontend.Replicas = or(f.Additional, defaultAdditionalFrontends) + 1
	}
	if f.Affinity {
		frontend.HashHeader = cmp.Or(f.AffinityHeader, layout.SessionHeader)
	}
	for _, entry := range f.Args { // these keep the file's order and spelling
		frontend.Args = append(frontend.Args, r.flag(entry.Key, entry)...)
	}
	return frontend
}
