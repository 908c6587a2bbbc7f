package recipes

import (
	"slices"
	"sync"

	"gpusweep/internal/job"
	"gpusweep/internal/launch"
	"gpusweep/internal/launch/engine"
	"gpusweep/internal/node"
	"gpusweep/internal/plan"
	"gpusweep/internal/request"
	"gpusweep/internal/yamlfile"
)

// A rendering is the work of evaluating a recipe for one point, or for one role of it.
type rendering struct {
	evaluator
	request.Tweaks
	recipe *Recipe
	engine *engineEntry
	// point is what expressions read, and label is what the launch turns out to be.
	point, label job.Point
	telemetry    *plan.Telemetry
	// out collects the setup, the workload and the eval.
	out      *plan.Plan
	findings launch.Findings

	// These say which of the recipe's settings apply to the point.
	layers      []selectedLayer
	backend     *offload
	speculation speculation
	// servesAsPath says that the recipe leaves out --served-model-name, so the model's path is its name.
	servesAsPath bool

	// These collect the settings, and go into the launch at the end.
	gpus     int
	flags    object
	env      object
	unset    []string
	files    object
	load     loadSection
	installs []plan.Step
	imports  []string
	// settings is what speculation and offload leave for the launch of an engine that reads a file.
	settings object
	// sidecars start before the server, and routers once it is ready.
	sidecars, routers []plan.Process

	// final is the server's command as it will be with the submitter's flags, which is what lint checks.
	final engine.Args
}

// Reader returns the reader of the recipe. Its errors are yamlfile.Problems that point into the recipe.
func (r *Recipe) Reader(tweaks request.Tweaks) launch.Reader {
	return func(req launch.Request) (*launch.Spec, error) {
		switch multinode := req.Point.Multinode(); {
		case multinode && r.HasRoles():
			return r.readRoles(req, tweaks)
		case multinode:
			return nil, r.file.Pos.Errorf("the recipe %s has no roles, so it cannot run a multi-node point", r.Name)
		case r.HasRoles() || r.engine == noEngine:
			return nil, r.file.Pos.Errorf("the recipe %s is for multi-node points", r.Name)
		}
		return r.readServer(req, tweaks)
	}
}

// spareRenderings have been released. A submission makes a rendering of several kilobytes for every point.
var spareRenderings = sync.Pool{New: func() any { return &rendering{evaluator: evaluator{scope: scope{}}} }}

// release lets a later rendering use the memory of this one, of its scope and of its flags.
// What it has rendered stays valid.
func (g *rendering) release() {
	clear(g.scope)
	clear(g.flags)
	*g = rendering{evaluator: evaluator{scope: g.scope}, flags: g.flags[:0]}
	spareRenderings.Put(g)
}

func (r *Recipe) newRendering(p job.Point, host node.Facts, tweaks request.Tweaks) *rendering {
	g := spareRenderings.Get().(*rendering)
	*g = rendering{
		evaluator: newEvaluator(r.programs, g.scope),
		Tweaks:    tweaks,
		recipe:    r,
		engine:    r.engine,
		point:     p,
		label:     p,
		gpus:      p.GPUs(),
		out: &plan.Plan{
			Provenance: job.Provenance{Driver: job.DriverNative, Patches: map[string]string{}},
			Files:      map[string]string{},
		},
		flags: g.flags,
	}
	if r.engine.program != nil {
		g.telemetry = r.engine.program.Telemetry
	}
	inputs := scopeInputs{point: &g.point, evalLimit: tweaks.EvalLimit, mecFirmware: host.MECFirmware, rdma: host.RDMA}
	g.scope.provide(r.builtIns, inputs)
	return g
}

// RunsScript reports whether the recipe stands for InferenceX's own script.
func (r *Recipe) RunsScript() bool { return r.engine == scriptEngine }

// ReadsHost reports whether the recipe's commands can differ from one host to another.
func (r *Recipe) ReadsHost() bool { return slices.Contains(r.builtIns, "host") }

func (g *rendering) defineVariables() {
	for _, part := range g.recipe.parts {
		for i := range part.Vars {
			g.define(part.Vars[i].Key, &part.Vars[i].Value)
		}
	}
}

// configure evaluates the settings of one engine, with its speculation and its offload.
func (g *rendering) configure() {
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
}

// variable returns what the server will have in a variable, with the submitter's own applied.
func (g *rendering) variable(name string) string {
	if value, overridden := g.Env[name]; overridden {
		return value
	}
	return g.env.get(name).String()
}

// workersPos is where the recipe says how its server is started.
func (r *Recipe) workersPos() yamlfile.Pos {
	for _, key := range []string{"roles", "command", "flags"} {
		if r.file.Has(key) {
			return r.file.At(key)
		}
	}
	return r.file.At("engine")
}
