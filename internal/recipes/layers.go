package recipes

import (
	"slices"
)

// A selectedLayer is a layer that applies to the point.
type selectedLayer struct {
	*layer
	// dcp is the size that its expressions read, since a later layer may choose another.
	dcp int
}

// selectLayers finds the layers that apply to the point, in order: the fragments, the recipe and the point's
// offload section, each followed by its conditionals. It also reads the settings that the others may depend on.
func (g *rendering) selectLayers() {
	for _, part := range g.recipe.parts {
		g.selectLayer(&part.layer)
	}
	g.scope["served_name"] = g.servedName()
	if g.engine == scriptEngine {
		return // it sets up its own offload
	}
	g.backend = g.findBackend()
	if g.backend != nil {
		g.selectLayer(&g.backend.layer)
	}
}

func (g *rendering) selectLayer(l *layer) {
	for _, guard := range l.Require {
		if !g.holds(guard.That) {
			g.failf(guard.That.pos, "the recipe requires %s, because %s", guard.That.text, guard.Because)
		}
	}
	g.overrideDCP(l.DCP)
	if l.Speculation != nil {
		g.speculation.override(l.Speculation)
	}
	// With a built-in engine, the only value that the compiler lets this flag have is null.
	if _, written := l.Flags.Get(servedNameFlag); written && g.engine != commandEngine {
		g.servesAsPath = true
	}
	g.layers = append(g.layers, selectedLayer{layer: l, dcp: g.point.DCP})

	for i := range l.When {
		when := &l.When[i]
		if g.holds(when.If) {
			g.selectLayer(&when.layer)
		} else if when.Else != nil {
			g.selectLayer(when.Else)
		}
	}
}

func (g *rendering) overrideDCP(v *value) {
	dcp := g.count(v)
	if dcp <= 0 || dcp == g.point.DCP {
		return
	}
	g.point.DCP = dcp
	g.label.DCP = dcp
	g.scope["dcp"] = dcp
	g.report(v.pos, "label-mismatch",
		"some points are launched with another dcp-size than the config's, and their results say so; write it in the config")
}

// applyLayers evaluates the settings of the selected layers. Later ones override earlier ones.
func (g *rendering) applyLayers() {
	for _, selected := range g.layers {
		g.scope["dcp"] = selected.dcp
		g.apply(selected.layer)
	}
}

func (g *rendering) apply(l *layer) {
	if l.Needs != nil {
		if l.Needs.GPUs != nil {
			g.gpus = *l.Needs.GPUs
		}
		g.out.Needs.RDMA = g.out.Needs.RDMA || l.Needs.RDMA
	}
	g.merge(&g.env, l.Env)
	for _, name := range l.Unset {
		g.unsetVariable(name)
	}
	g.merge(&g.flags, l.Flags)
	for i := range l.Files {
		file := &l.Files[i]
		g.files.set(file.Key, g.overlay(g.files.get(file.Key), &file.Value))
	}
	if l.Load != nil {
		g.load.override(l.Load)
	}
	for i := range l.Patches {
		g.patch(&l.Patches[i])
	}
	g.install(l.Install)
	g.imports = append(g.imports, l.Imports...)
}

// unsetVariable keeps a variable from the server, whether an earlier layer or the host has set it.
func (g *rendering) unsetVariable(name string) {
	g.env.set(name, nil)
	if !slices.Contains(g.unset, name) {
		g.unset = append(g.unset, name)
	}
}

// environment returns the variables to set and those to remove. One that was set again after it was unset is kept.
func (g *rendering) environment() (env map[string]string, unset []string) {
	return g.env.texts(), slices.DeleteFunc(g.unset, func(name string) bool { return g.env.get(name) != nil })
}
