package recipes

import (
	"maps"
	"slices"
	"strings"

	"gpusweep/internal/job"
	"gpusweep/internal/launch"
	"gpusweep/internal/launch/engine"
	"gpusweep/internal/node"
	"gpusweep/internal/plan"
	"gpusweep/internal/request"
)

// ClientRecipe names the recipe that has the load and the eval of the launches that srt-slurm's or AMD's files describe.
const ClientRecipe = "multi-node"

// noEngine is for a recipe that starts no server, and only says what is run against one.
var noEngine = &engineEntry{}

// AddClient gives a launch that another reader has rendered the recipe's load and eval.
func (r *Recipe) AddClient(spec *launch.Spec, tweaks request.Tweaks) {
	spec.Client = func(conc int) (*plan.Plan, error) { return r.renderClient(spec, conc, tweaks) }
}

// renderClient returns the plan of what the head does once the servers are ready: the load, or
// the eval, at one concurrency. It adds its findings to the launch's. Its error is a yamlfile.Problems.
func (r *Recipe) renderClient(spec *launch.Spec, conc int, tweaks request.Tweaks) (*plan.Plan, error) {
	load := &spec.Load
	// The client sees one server under its served name, with no offload of its own to set up.
	seen := sideOf(spec.Point, &spec.Point.Roles()[0].Workers).Without(job.KVOffload)
	seen.Conc = conc
	seen.Model = plan.Unliteral(load.Model)
	g := r.newRendering(seen, node.Facts{}, tweaks)
	defer g.release()
	g.engine = noEngine
	g.telemetry = load.Telemetry
	g.defineVariables()
	g.selectLayers()
	g.scope.provideDrafting(drafting{})
	g.load = loadOf(load)
	for _, selected := range g.layers {
		if selected.Load != nil {
			g.load.override(selected.Load)
		}
	}
	g.workload()
	g.evaluate()
	g.prepare()
	if g.err != nil {
		return nil, g.err
	}

	aimAt(g.out, spec, conc)
	spec.Merge(g.findings)
	if g.out.Workload.Kind == plan.Replay && len(load.AIPerfArgs) > 0 {
		spec.Warnings.Notef("client-differs: the recipe has AIPerf run with %s, which the native client "+
			"does not do; submit with --driver aiperf", strings.Join(load.AIPerfArgs, " "))
	}
	return g.out, nil
}

// loadOf returns what a launch says of the workload, as a recipe would have said it.
func loadOf(l *launch.Load) loadSection {
	own := loadSection{Chat: l.Chat}
	if l.Corpus != "" {
		own.Corpus = &value{literal: toDatum(l.Corpus)}
	}
	return own
}

// aimAt points a plan's workload and eval at a launch's frontend, in place of a lone server.
func aimAt(p *plan.Plan, spec *launch.Spec, conc int) {
	load := &spec.Load
	w := &p.Workload
	w.URL = load.URL
	w.EngineURL = load.EngineURL
	w.Acceptance = load.Acceptance
	w.RequirePower = load.RequirePower && w.Kind != plan.NoLoad
	switch w.Kind {
	case plan.Fixed:
		w.Fixed = load.Requests.At(conc)
	case plan.Replay, plan.AIPerf:
		w.SessionHeader = load.SessionHeader
	}

	var commands [][]string
	if w.Client != nil {
		argv := append(engine.Args(w.Client.Argv).Without("--server-metrics"), "--server-metrics")
		for _, endpoint := range spec.Head.Metrics {
			argv = append(argv, endpoint.URL)
		}
		argv = append(argv, load.AIPerfArgs...)
		w.Client.Argv = argv
		maps.Copy(w.Client.Env, load.AIPerfEnv)
		commands = append(commands, w.Client.Argv)
	}
	if p.Eval != nil {
		commands = slices.Concat(commands, p.Eval.Commands)
	}
	retarget := strings.NewReplacer(loopback(plan.Port), load.URL)
	for _, argv := range commands {
		for i := range argv {
			argv[i] = retarget.Replace(argv[i])
		}
	}
	for name, content := range p.Files {
		p.Files[name] = retarget.Replace(content)
	}
}

// sideOf returns a multi-node point as if one worker of a side were all of it.
func sideOf(p job.Point, side *job.Workers) job.Point {
	p.Prefill = nil
	p.Decode = nil
	return p.WithRole(job.RoleWorkers{Role: job.RoleAgg, Workers: *side})
}
