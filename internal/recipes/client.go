package recipes

import (
	"maps"
	"slices"
	"strings"

	"gpusweep/internal/job"
	"gpusweep/internal/node"
	"gpusweep/internal/plan"
	"gpusweep/internal/recipes/gang"
)

// GangClientRecipe names the recipe that has the eval of the gangs that srt-slurm's or AMD's files describe.
const GangClientRecipe = "multi-node"

// noEngine is for a recipe that starts no server, and only says what is run against one.
var noEngine = &engine{}

// RenderClient returns the plan of what a gang's head does once the servers are ready: the load, or
// the eval, at one concurrency. Its error is a yamlfile.Problems.
func (r *Recipe) RenderClient(launch *gang.Launch, conc int, tweaks Tweaks) (*Rendered, error) {
	point := launch.Point
	point.Conc = conc
	load := &launch.Load

	// The client sees one server under its served name, with no offload of its own to set up.
	seen := sideOf(point, point.Prefill).Without(job.KVOffload)
	seen.Model = plan.Unliteral(load.Model)
	g := r.newRendering(seen, node.Facts{}, tweaks)
	g.engine = &engine{telemetry: load.Telemetry}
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

	out := g.out
	out.Point = point
	out.Recipe = launch.Recipe
	out.ChangedScripts = launch.ChangedScripts
	maps.Copy(out.Patches, launch.Patches)
	aimAt(&out.Plan, launch)
	if out.Workload.Kind == plan.Replay && len(load.AIPerfArgs) > 0 {
		out.Warnings.Notef("client-differs: the recipe has AIPerf run with %s, which the native client "+
			"does not do; submit with --driver aiperf", strings.Join(load.AIPerfArgs, " "))
	}
	return out, nil
}

// loadOf returns what a launch says of the workload, as a recipe would have said it.
func loadOf(l *gang.Load) load {
	own := load{Chat: l.Chat}
	if l.Corpus != "" {
		own.Corpus = &value{literal: toDatum(l.Corpus)}
	}
	return own
}

// aimAt points a plan's workload and eval at a gang, in place of a server on loopback.
func aimAt(p *plan.Plan, launch *gang.Launch) {
	load := &launch.Load
	w := &p.Workload
	w.URL = load.URL
	w.EngineURL = load.EngineURL
	w.Acceptance = load.Acceptance
	switch w.Kind {
	case plan.Fixed:
		w.Fixed = load.Requests.At(p.Point.Conc)
	case plan.Replay, plan.AIPerf:
		w.SessionHeader = load.SessionHeader
	}

	var commands [][]string
	if w.Client != nil {
		argv := append(gang.WithoutFlag(w.Client.Argv, "--server-metrics"), "--server-metrics")
		for _, endpoint := range launch.Head.Metrics {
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
	p.TP = side.TP
	p.PP = side.PP
	p.DCP = side.DCP
	p.PCP = side.PCP
	p.EP = side.EP
	p.DPAttn = side.DPAttn
	return p
}
