package recipes

import (
	"cmp"
	"path"
	"slices"
	"time"

	"gpusweep/internal/job"
	"gpusweep/internal/launch"
	"gpusweep/internal/launch/engine"
	"gpusweep/internal/plan"
	"gpusweep/internal/request"
)

// readServer renders a point with one server and its sidecars, or with one of InferenceX's scripts in their place.
func (r *Recipe) readServer(req launch.Request, tweaks request.Tweaks) (*launch.Spec, error) {
	p := req.Point
	g := r.newRendering(p, req.Facts, tweaks)
	defer g.release()
	staged := path.IsAbs(p.Model) || slices.Contains(req.Facts.Models, path.Base(p.Model))
	if !staged {
		g.download(p.Model, "model", plan.ModelPath)
	}
	spec := &launch.Spec{
		Recipe:       r.Name,
		Pos:          r.workersPos(),
		Asked:        &p,
		DerivesFlags: g.engine.program != nil,
		Hosts:        []plan.Host{plan.Loopback},
		Head:         plan.Head{Ready: []plan.Check{}},
	}

	g.defineVariables()
	g.selectLayers()
	if g.engine == scriptEngine {
		g.renderScript()
	} else {
		g.renderServer(spec)
	}
	g.evaluate()
	g.prepare()
	g.lint()
	if g.err != nil {
		return nil, g.err
	}

	spec.Point = g.label
	spec.Setup = launch.SetupOf(g.out)
	spec.Needs = g.out.Needs
	spec.Needs.GPUs = g.gpus
	spec.Findings = g.findings
	client := g.out // less its setup, which is now the launch's
	*client = plan.Plan{Provenance: client.Provenance, Workload: client.Workload, Eval: client.Eval}
	spec.Client = func(int) (*plan.Plan, error) { return client, nil } // the server was rendered for its one load
	return spec, nil
}

// ScriptRecipe is the name of the recipe that runs InferenceX's own script for a point.
const ScriptRecipe = "script"

// renderScript gives a script what the recipe has for it. Package script supplies the rest.
func (g *rendering) renderScript() {
	g.scope.provideDrafting(drafting{})
	g.applyLayers()
	g.workload()
	if len(g.flags)+len(g.Flags) > 0 {
		g.failf(g.recipe.file.At("engine"), "dead-setting: a script takes no flags, only environment variables")
	}
	g.out.Driver = job.DriverScript
	g.out.Workload.Kind = plan.Script
	g.out.Workload.Script = &plan.ScriptRun{Env: g.env.texts(), ReadyTimeout: plan.In(g.recipe.file.Timeout.Ready)}
}

// renderServer adds the server and its sidecars to a launch.
func (g *rendering) renderServer(spec *launch.Spec) {
	g.configure()
	// Slurm sets CUDA_VISIBLE_DEVICES on AMD hosts too, to all of the allocation's
	// GPUs, and vLLM will not start if that differs from HIP_VISIBLE_DEVICES.
	if g.variable("HIP_VISIBLE_DEVICES") != "" && g.variable("CUDA_VISIBLE_DEVICES") == "" {
		g.unsetVariable("CUDA_VISIBLE_DEVICES")
	}
	server := plan.Process{
		Name:  "server",
		Role:  job.RoleAgg,
		Ready: answers(loopback(g.enginePort())+g.engine.healthPath, cmp.Or(g.recipe.file.Timeout.Ready, defaultReadyTimeout)),
	}
	start := g.engine.launch(g) // which may drop some of the flags
	server.Argv = commandLine(start, g.flags)
	for gpu := range min(g.gpus, g.point.GPUs()) { // a recipe may ask for none, or for some to spare
		server.GPUs = append(server.GPUs, gpu)
	}
	g.final, _ = launch.OverridesOf(g.Tweaks).Apply(cmp.Or(g.engine.program, engine.Other), server.Argv, "")
	g.workload()

	env, unset := g.environment()
	for _, group := range [][]plan.Process{g.sidecars, {server}, g.routers} {
		after := slices.Clip(spec.Head.Ready)
		for _, p := range group {
			p.Env, p.Unset, p.After = env, unset, after
			p.Ready[0].Process = p.Name
			spec.Head.Ready = append(spec.Head.Ready, p.Ready...)
			spec.Processes = append(spec.Processes, launch.Process{Process: p})
		}
	}
}

// answers returns the check that a URL answers in time.
func answers(url string, within time.Duration) []plan.Check {
	return []plan.Check{{Kind: plan.CheckHTTP, Target: url, Timeout: plan.In(within)}}
}
