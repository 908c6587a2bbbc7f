package recipes

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"gpusweep/internal/job"
	"gpusweep/internal/node"
	"gpusweep/internal/plan"
	"gpusweep/internal/yamlfile"
)

// A Rendered plan comes with what lint found. One with Errors can be read, but not submitted.
type Rendered struct {
	plan.Plan
	Errors, Warnings yamlfile.Problems `json:"-"`
}

// Tweaks are one submission's departures from its recipes.
type Tweaks struct {
	Env       map[string]string `json:"env,omitempty" doc:"Variables to set for the server"`
	Flags     map[string]string `json:"flags,omitempty" doc:"Flags to set: true is a switch, and false removes one"`
	Warmup    *int              `json:"warmup_requests_per_lane,omitempty" minimum:"0" maximum:"1000" doc:"Send this many requests on each lane before measuring, in place of 10"`
	Driver    job.Driver        `json:"driver,omitempty" enum:"native,aiperf" doc:"What replays agentic traces"`
	EvalLimit int               `json:"eval_limit,omitempty" minimum:"1" doc:"Evaluate only this many problems"`
	Traces    string            `json:"traces,omitempty" maxLength:"1000" doc:"Replay this Hugging Face dataset, or this absolute path on the node"`
}

// A rendering is the work of turning one point into its plan.
type rendering struct {
	evaluator
	Tweaks
	recipe *Recipe
	engine *engine
	point  job.Point
	out    *Rendered

	// These say which of the recipe's settings apply to the point.
	layers      []selectedLayer
	backend     *offload
	speculation speculation
	// servesAsPath says that the recipe leaves out --served-model-name, so the model's path is its name.
	servesAsPath bool

	// These collect the settings, and go into the plan at the end.
	flags    object
	env      object
	unset    []string
	files    object
	load     load
	installs []plan.Step
	imports  []string
	// settings is what speculation and offload leave for the launch of an engine that reads a file.
	settings object
	// sidecars start before the server, and routers once it is ready.
	sidecars, routers []plan.Process
}

// Render returns the plan for a point on a host. Its error is a
// yamlfile.Problems that points into the recipe.
func (r *Recipe) Render(p job.Point, host node.Facts, tweaks Tweaks) (*Rendered, error) {
	if r.HasRoles() || r.engine == noEngine {
		return nil, r.file.Pos.Errorf("the recipe %s is for multi-node points", r.Name)
	}
	g := r.newRendering(p, host, tweaks)
	staged := path.IsAbs(p.Model) || slices.Contains(host.Models, path.Base(p.Model))
	if !staged {
		g.download(p.Model, "model", plan.ModelPath)
	}

	g.defineVariables()
	g.selectLayers()
	if g.engine == scriptEngine {
		g.renderScript()
	} else {
		g.renderServer()
	}
	g.evaluate()
	g.prepare()
	g.lint()
	if g.err != nil {
		return nil, g.err
	}
	g.out.Needs.Inputs = g.out.Inputs()
	return g.out, nil
}

func (r *Recipe) newRendering(p job.Point, host node.Facts, tweaks Tweaks) *rendering {
	g := &rendering{
		Tweaks: tweaks,
		recipe: r,
		engine: r.engine,
		point:  p,
		out:    &Rendered{Plan: emptyPlan(r.Name, p)},
		flags:  make(object, 0, 24), // enough for most recipes
	}
	inputs := scopeInputs{point: &g.point, evalLimit: tweaks.EvalLimit, mecFirmware: host.MECFirmware, rdma: host.RDMA}
	g.evaluator = newEvaluator(r.programs, newScope(r.builtIns, inputs))
	g.out.Experimental = len(tweaks.Env) > 0 || len(tweaks.Flags) > 0
	return g
}

// ReadsHost reports whether the recipe's commands can differ from one host to another.
func (r *Recipe) ReadsHost() bool { return slices.Contains(r.builtIns, "host") }

// emptyPlan has empty lists where a nil one would be written as null.
func emptyPlan(recipe string, p job.Point) plan.Plan {
	return plan.Plan{
		Provenance: job.Provenance{Recipe: recipe, Driver: job.DriverNative, Patches: map[string]string{}},
		Point:      p,
		Needs:      job.Needs{GPUs: p.GPUs(), DRAM: int64(p.DRAMGB) * gb},
		Downloads:  []plan.Download{},
		Files:      map[string]string{},
		Prepare:    []plan.Step{},
		Member:     plan.Member{Hosts: []plan.Host{plan.Loopback}, Head: &plan.Head{Ready: []plan.Check{}}, Processes: []plan.Process{}},
	}
}

func (g *rendering) defineVariables() {
	for _, part := range g.recipe.parts {
		for i := range part.Vars {
			g.define(part.Vars[i].Key, &part.Vars[i].Value)
		}
	}
}

func (g *rendering) renderScript() {
	g.scope.provideDrafting(drafting{})
	g.applyLayers()
	g.workload()
	g.applyTweaks()
	g.script()
}

func (g *rendering) renderServer() {
	drafts := g.resolveSpeculation(g.speculation)
	g.scope.provideDrafting(drafts)
	g.applyLayers()
	if drafts.tokens > 0 {
		g.engine.speculate(g, drafts)
		g.out.Workload.Acceptance = drafts.acceptance
	}
	if g.backend != nil {
		g.engine.connectors[g.backend.Connector].connect(g, g.backend)
	}
	g.applyTweaks()
	g.launch()
	g.workload()
}

// applyTweaks applies the submission's own flags and variables, last of all.
func (g *rendering) applyTweaks() {
	if len(g.Env) == 0 && len(g.Flags) == 0 {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(g.Env)) {
		if !identifier.MatchString(name) {
			g.failf(yamlfile.Pos{}, "%q is not the name of an environment variable", name)
		}
		g.env.set(name, toDatum(plan.Literal(g.Env[name])))
	}
	for _, name := range slices.Sorted(maps.Keys(g.Flags)) {
		flag := name
		if !strings.HasPrefix(flag, "-") {
			flag = "--" + flag
		}
		if err := g.engine.checkFlag(flag); err != nil {
			g.failf(yamlfile.Pos{}, "%v", err)
		}
		switch text := g.Flags[name]; text {
		case "true", "false":
			g.flags.set(flag, datum(text))
		default:
			g.flags.set(flag, toDatum(plan.Literal(text)))
		}
	}
}

// launch completes the server and its sidecars, which share its environment.
func (g *rendering) launch() {
	// Slurm sets CUDA_VISIBLE_DEVICES on AMD hosts too, to all of the allocation's
	// GPUs, and vLLM will not start if that differs from HIP_VISIBLE_DEVICES.
	if g.env.get("HIP_VISIBLE_DEVICES") != nil && g.env.get("CUDA_VISIBLE_DEVICES") == nil {
		g.unsetVariable("CUDA_VISIBLE_DEVICES")
	}
	command, ownFlags := g.engine.launch(g)
	server := plan.Process{Name: "server", Role: job.RoleAgg, Argv: commandLine(command, ownFlags, g.flags)}
	for gpu := range g.out.Needs.GPUs {
		server.GPUs = append(server.GPUs, gpu)
	}
	server.Ready = answers(loopback(g.enginePort())+g.engine.healthPath, cmp.Or(g.recipe.file.Timeout.Ready, defaultReadyTimeout))
	env := g.env.texts()
	member := &g.out.Member
	for _, group := range [][]plan.Process{g.sidecars, {server}, g.routers} {
		after := slices.Clone(member.Head.Ready)
		for _, p := range group {
			p.Env, p.Unset, p.After = env, g.unset, after
			p.Ready[0].Process = p.Name
			member.Head.Ready = append(member.Head.Ready, p.Ready...)
			member.Processes = append(member.Processes, p)
		}
	}
}

func answers(url string, within time.Duration) []plan.Check {
	return []plan.Check{{Kind: plan.CheckHTTP, Target: url, Timeout: plan.In(within)}}
}
