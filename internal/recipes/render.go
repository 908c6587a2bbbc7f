package recipes

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"gpusweep/internal/job"
	"gpusweep/internal/node"
	"gpusweep/internal/plan"
	"gpusweep/internal/yamlfile"
)

// A Rendered plan comes with what it still lacks to be run.
type Rendered struct {
	plan.Plan
	// Missing names the patch files that the library does not hold. The plan
	// can be read without them, but not run.
	Missing yamlfile.Problems `json:"-"`
}

// A rendering collects the settings of the layers that apply to a point.
type rendering struct {
	evaluator
	recipe *Recipe
	point  job.Point
	out    Rendered

	flags, env  object
	unset       []string
	speculation speculation
	replay      replay
	installs    []plan.Step
	imports     []string
}

// Render returns the plan for a point on a host. Its error is a
// yamlfile.Problems that points into the recipe.
func (r *Recipe) Render(p job.Point, host node.Facts) (*Rendered, error) {
	g := &rendering{evaluator: evaluator{programs: r.programs, scope: newScope(p, host)}, recipe: r, point: p}
	g.out.Plan = plan.Plan{
		Recipe: r.Name, Point: p, Files: map[string]string{},
		Downloads: []plan.Download{}, Prepare: []plan.Step{}, Sidecars: []plan.Process{},
		Needs: job.Needs{GPUs: *cmp.Or(r.file.Needs.GPUs, new(p.GPUs())), DRAM: int64(p.DRAMGB) * 1e9},
	}
	if !slices.Contains(host.Models, path.Base(p.Model)) && !path.IsAbs(p.Model) {
		g.download(p.Model, "model", plan.ModelPath)
	}
	for _, part := range r.parts {
		for i := range part.Vars {
			g.define(part.Vars[i].Key, &part.Vars[i].Value)
		}
	}
	command := g.command()
	for _, part := range r.parts {
		g.apply(&part.layer)
	}
	backend := g.backend()
	g.speculate()
	g.offload(backend)
	g.serve(command)
	g.prepare()
	g.workload()
	if g.err != nil {
		return nil, g.err
	}
	return &g.out, nil
}

func (g *rendering) command() []string {
	if g.recipe.file.Engine == "vllm" {
		return g.vllm()
	}
	return g.texts(g.recipe.file.Command)
}

func (g *rendering) apply(l *layer) {
	for _, guard := range l.Require {
		if !g.holds(guard.That) {
			g.failf(guard.That.pos, "the recipe requires %s, because %s", guard.That.text, guard.Because)
		}
	}
	g.merge(&g.env, l.Env)
	g.merge(&g.flags, l.Flags)
	for _, name := range l.Unset {
		g.env.set(name, nil)
		g.unset = append(g.unset, name)
	}
	if l.Speculation != nil {
		g.speculation.override(l.Speculation)
	}
	if l.Replay != nil {
		g.replay = replay{cmp.Or(l.Replay.Corpus, g.replay.Corpus), cmp.Or(l.Replay.MaxContext, g.replay.MaxContext)}
	}
	for i := range l.Patches {
		g.patch(&l.Patches[i])
	}
	for _, i := range l.Install {
		g.pip(g.texts(i.Pip), g.texts(i.Options))
	}
	g.imports = append(g.imports, l.Imports...)
	for i := range l.When {
		if w := &l.When[i]; g.holds(w.If) {
			g.apply(&w.layer)
		} else if w.Else != nil {
			g.apply(w.Else)
		}
	}
}

// serve completes the server and its sidecars, which share its environment.
func (g *rendering) serve(command []string) {
	g.out.Server = plan.Process{
		Name: "server", Argv: append(command, g.flags.argv()...), Env: g.env.environment(), Unset: g.unset,
		Ready: plan.Readiness{
			URL:     loopback(g.enginePort()) + "/health",
			Timeout: plan.In(cmp.Or(g.recipe.file.Timeout.Ready, defaultReadyTimeout)),
		},
	}
	for i := range g.out.Sidecars {
		g.out.Sidecars[i].Env, g.out.Sidecars[i].Unset = g.out.Server.Env, g.unset
	}
}

func loopback(port string) string { return "http://127.0.0.1:" + port }

func (g *rendering) workload() {
	w := plan.Workload{
		Kind: plan.Replay, URL: loopback(plan.Port), EngineURL: loopback(g.enginePort()),
		Corpus: cmp.Or(g.text(g.replay.Corpus), defaultCorpus), MaxContext: g.count(g.replay.MaxContext),
		Duration: plan.Seconds(g.point.Duration), Warmup: OfficialWarmup,
		StallTimeout: plan.In(cmp.Or(g.recipe.file.Timeout.Stall, defaultStallTimeout)),
	}
	if g.routed() {
		w.SessionHeader = "X-Session-ID"
	}
	if g.point.EvalOnly {
		w.Kind = plan.Eval
	}
	if w.Traces = w.Corpus; !path.IsAbs(w.Corpus) && !strings.HasPrefix(w.Corpus, "${") {
		w.Traces = plan.DatasetsDir + "/" + path.Base(w.Corpus)
		g.download(w.Corpus, "dataset", w.Traces)
	}
	g.out.Workload = w
}
