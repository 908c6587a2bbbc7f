package recipes

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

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
	Warmup    *int              `json:"warmup_requests_per_lane,omitempty" minimum:"0" maximum:"1000"`
	Driver    job.Driver        `json:"driver,omitempty" enum:"native,aiperf" doc:"What replays agentic traces"`
	EvalLimit int               `json:"eval_limit,omitempty" minimum:"1" doc:"Evaluate only this many problems"`
}

// A rendering collects the settings of the layers that apply to a point.
type rendering struct {
	evaluator
	Tweaks
	recipe *Recipe
	point  job.Point
	out    Rendered

	flags, env  object
	unnamed     bool // the recipe leaves out --served-model-name
	unset       []string
	speculation speculation
	load        load
	installs    []plan.Step
	imports     []string
}

// Render returns the plan for a point on a host. Its error is a
// yamlfile.Problems that points into the recipe.
func (r *Recipe) Render(p job.Point, host node.Facts, tweaks Tweaks) (*Rendered, error) {
	g := &rendering{evaluator: evaluator{programs: r.programs, scope: newScope(p, host)}, Tweaks: tweaks, recipe: r, point: p}
	g.out.Plan = plan.Plan{
		Provenance: job.Provenance{Recipe: r.Name, Driver: job.DriverNative, Patches: map[string]string{}, Experimental: len(tweaks.Env)+len(tweaks.Flags) > 0},
		Point:      p, Files: map[string]string{}, Downloads: []plan.Download{}, Prepare: []plan.Step{}, Sidecars: []plan.Process{},
		Needs: job.Needs{GPUs: p.GPUs(), DRAM: int64(p.DRAMGB) * 1e9},
	}
	if !slices.Contains(host.Models, path.Base(p.Model)) && !path.IsAbs(p.Model) {
		g.download(p.Model, "model", plan.ModelPath)
	}
	g.scope["eval_limit"], g.scope["served_name"] = tweaks.EvalLimit, g.servedName()
	for _, part := range r.parts {
		for i := range part.Vars {
			g.define(part.Vars[i].Key, &part.Vars[i].Value)
		}
	}
	for _, part := range r.parts {
		g.apply(&part.layer)
	}
	g.scope["served_name"] = g.servedName()
	if r.file.Engine == script {
		g.workload()
		g.tweak()
		g.script()
	} else {
		backend := g.backend()
		g.speculate()
		g.offload(backend)
		g.tweak()
		g.serve()
		g.workload()
	}
	g.evaluate()
	g.prepare()
	g.out.Needs.Inputs = g.out.Inputs()
	if g.lint(); g.err != nil {
		return nil, g.err
	}
	return &g.out, nil
}

func (g *rendering) apply(l *layer) {
	for _, guard := range l.Require {
		if !g.holds(guard.That) {
			g.failf(guard.That.pos, "the recipe requires %s, because %s", guard.That.text, guard.Because)
		}
	}
	if n := l.Needs; n != nil {
		g.out.Needs.GPUs, g.out.Needs.RDMA = *cmp.Or(n.GPUs, &g.out.Needs.GPUs), g.out.Needs.RDMA || n.RDMA
	}
	if dcp := g.count(l.DCP); dcp > 0 && dcp != g.point.DCP {
		g.point.DCP, g.out.Point.DCP, g.scope["dcp"] = dcp, dcp, dcp
		g.report(l.DCP.pos, "label-mismatch", "some points are launched with another dcp-size than the config's, and their results say so; write it in the config")
	}
	g.merge(&g.env, l.Env)
	g.merge(&g.flags, l.Flags)
	g.unnamed = g.unnamed || g.recipe.file.Engine != "" && slices.Contains(l.Flags.Keys(), servedNameFlag)
	for _, name := range l.Unset {
		g.env.set(name, nil)
		g.unset = append(g.unset, name)
	}
	if l.Speculation != nil {
		g.speculation.override(l.Speculation)
	}
	if o := l.Load; o != nil {
		g.load = load{cmp.Or(o.Corpus, g.load.Corpus), cmp.Or(o.MaxContext, g.load.MaxContext), o.Chat || g.load.Chat}
	}
	for i := range l.Patches {
		g.patch(&l.Patches[i])
	}
	g.install(l.Install)
	g.imports = append(g.imports, l.Imports...)
	for i := range l.When {
		if w := &l.When[i]; g.holds(w.If) {
			g.apply(&w.layer)
		} else if w.Else != nil {
			g.apply(w.Else)
		}
	}
}

// tweak applies the submission's own flags and variables, last of all.
func (g *rendering) tweak() {
	for _, name := range slices.Sorted(maps.Keys(g.Env)) {
		if !identifier.MatchString(name) {
			g.failf(yamlfile.Pos{}, "%q is not the name of an environment variable", name)
		}
		g.env.set(name, toDatum(plan.Literal(g.Env[name])))
	}
	for _, name := range slices.Sorted(maps.Keys(g.Flags)) {
		flag, value := name, datum(g.Flags[name])
		if !strings.HasPrefix(flag, "-") {
			flag = "--" + flag
		}
		if err := checkOwner(g.recipe.file.Engine, flag); err != nil {
			g.failf(yamlfile.Pos{}, "%v", err)
		}
		if text := string(value); text != "true" && text != "false" {
			value = toDatum(plan.Literal(text))
		}
		g.flags.set(flag, value)
	}
}

// serve completes the server and its sidecars, which share its environment.
func (g *rendering) serve() {
	g.out.Server = plan.Process{
		Name: "server", Argv: g.command(), Env: g.env.environment(), Unset: g.unset,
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
	w, p := &g.out.Workload, g.point
	w.URL, w.EngineURL, w.Model = loopback(plan.Port), loopback(g.enginePort()), g.servedName()
	w.StallTimeout, w.Warmup = plan.In(cmp.Or(g.recipe.file.Timeout.Stall, defaultStallTimeout)), *cmp.Or(g.Warmup, new(officialWarmup))
	g.out.Shortened = g.EvalLimit > 0 && (p.EvalOnly || p.RunEval)
	switch {
	case p.EvalOnly:
		w.Kind = plan.NoLoad
	case p.Scenario == job.FixedSeqLen:
		w.Kind, w.Chat = plan.Fixed, g.load.Chat
	default:
		w.Kind, w.Duration = plan.Replay, plan.Seconds(p.Duration)
		g.out.Shortened = g.out.Shortened || p.Duration != officialDuration || w.Warmup != officialWarmup
		if g.recipe.file.Engine != script {
			g.replay(w)
		}
	}
}

func (g *rendering) replay(w *plan.Workload) {
	w.Corpus, w.MaxContext = cmp.Or(g.text(g.load.Corpus), defaultCorpus), g.count(g.load.MaxContext)
	if g.routed() {
		w.SessionHeader = "X-Session-ID"
	}
	switch w.Traces = w.Corpus; {
	case g.Driver == job.DriverAIPerf:
		g.aiperf(w)
	case w.Corpus == plan.GeneratedCorpus:
		if g.out.Shortened = true; w.MaxContext == 0 {
			g.failf(g.load.Corpus.pos, "generated traces need max-context")
		}
	case !path.IsAbs(w.Corpus) && !strings.HasPrefix(w.Corpus, "${"):
		w.Traces = plan.DatasetsDir + "/" + path.Base(w.Corpus)
		g.download(w.Corpus, "dataset", w.Traces)
	}
}
