package recipes

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"gpusweep/internal/job"
	"gpusweep/internal/yamlfile"
)

// A severity is what breaking a rule does to a submission.
type severity int

const (
	warns severity = iota
	refuses
)

// rules lists what a recipe may waive. The other mistakes cannot be written at all.
var rules = map[string]severity{
	"parsers-missing":    refuses,
	"auto-tool-choice":   refuses,
	"unused-value":       refuses,
	"chunk-multiple":     refuses,
	"engine-constraints": refuses,
	"shm-fit":            refuses,
	"unpinned":           refuses,
	"read-ttl":           warns,
	"label-mismatch":     warns,
	"model-ref":          warns,
}

func (c *compiler) waivers(waivers yamlfile.Map[string]) {
	for _, waiver := range waivers {
		if _, ok := rules[waiver.Key]; !ok {
			c.problems.Addf(waiver.Pos, "%q cannot be waived; the rules that can are %s", waiver.Key, listKeys(rules))
		} else if strings.TrimSpace(waiver.Value) == "" {
			c.problems.Addf(waiver.Pos, "a waiver needs its reason")
		}
	}
}

func (g *rendering) waived(rule string) bool {
	waives := func(waivers yamlfile.Map[string]) bool {
		_, ok := waivers.Get(rule)
		return ok
	}
	if g.backend != nil && waives(g.backend.Waive) {
		return true
	}
	return slices.ContainsFunc(g.recipe.parts, func(part *fragment) bool { return waives(part.Waive) })
}

// report notes that a rule is broken. The message ends with the fix.
func (g *rendering) report(pos yamlfile.Pos, rule, format string, args ...any) {
	if g.waived(rule) {
		return
	}
	findings := &g.findings.Warnings
	if rules[rule] == refuses {
		findings = &g.findings.Errors
	}
	findings.Addf(pos, "%s: %s", rule, fmt.Sprintf(format, args...))
}

// lint checks the rules that concern the finished plan.
func (g *rendering) lint() {
	for _, part := range g.recipe.parts {
		for i := range part.Vars {
			if variable := &part.Vars[i]; !g.recipe.reads[variable.Key] {
				g.report(variable.Pos, "unused-value", "nothing reads %s; use it or remove it", variable.Key)
			}
		}
	}
	if model := g.point.Model; path.Base(model) == model {
		g.report(g.recipe.file.Pos, "model-ref",
			"%s has no organisation, so it cannot be downloaded; stage it in each node's models directory", model)
	}
	if g.engine.lint != nil {
		g.engine.lint(g)
	}
}

// lintParserFlags is for the engines that name their parsers as vLLM does.
func lintParserFlags(g *rendering) {
	for _, flag := range []string{"--tool-call-parser", "--reasoning-parser"} {
		if g.point.Scenario == job.Agentic && !g.final.Has(flag) {
			g.reportMissingParser(flag)
		}
	}
}

func (g *rendering) reportMissingParser(flag string) {
	g.report(g.recipe.file.At("flags"), "parsers-missing", "agents' servers parse their output, which takes time; set %s", flag)
}
