package recipes

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"gpusweep/internal/job"
	"gpusweep/internal/yamlfile"
)

// rules lists what a recipe may waive, and whether breaking the rule refuses
// a submission or only warns. The other mistakes cannot be written at all.
var rules = map[string]struct{ refuses bool }{
	"parsers-missing":    {true},
	"auto-tool-choice":   {true},
	"unused-value":       {true},
	"chunk-multiple":     {true},
	"engine-constraints": {true},
	"shm-fit":            {true},
	"unpinned":           {true},
	"read-ttl":           {false},
	"label-mismatch":     {false},
	"model-ref":          {false},
}

func (c *compiler) waivers(waivers yamlfile.Map[string]) {
	for _, w := range waivers {
		if _, ok := rules[w.Key]; !ok {
			c.problems.Addf(w.Pos, "%q cannot be waived; the rules that can are %s", w.Key, strings.Join(slices.Sorted(maps.Keys(rules)), ", "))
		} else if strings.TrimSpace(w.Value) == "" {
			c.problems.Addf(w.Pos, "a waiver needs its reason")
		}
	}
}

func (g *rendering) waived(rule string) bool {
	return slices.ContainsFunc(g.recipe.parts, func(part *fragment) bool { return slices.Contains(part.Waive.Keys(), rule) })
}

// report notes that a rule is broken. The message ends with the fix.
func (g *rendering) report(pos yamlfile.Pos, rule, format string, args ...any) {
	findings := &g.out.Warnings
	if rules[rule].refuses {
		findings = &g.out.Errors
	}
	if !g.waived(rule) {
		findings.Addf(pos, "%s: %s", rule, fmt.Sprintf(format, args...))
	}
}

// lint checks the rules that concern the finished plan.
func (g *rendering) lint() {
	file := &g.recipe.file
	for _, v := range g.recipe.unused {
		g.report(v.Pos, "unused-value", "nothing reads %s; use it or remove it", v.Key)
	}
	if model := g.point.Model; path.Base(model) == model {
		g.report(file.Pos, "model-ref", "%s has no organisation, so it cannot be downloaded; stage it in each node's models directory", model)
	}
	if file.Engine != vllm && file.Engine != sglang {
		return
	}
	for _, parser := range []string{"--tool-call-parser", "--reasoning-parser"} {
		if g.point.Scenario == job.Agentic && !g.flags.isSet(parser) {
			g.report(file.At("flags"), "parsers-missing", "agents' servers parse their output, which takes time; set %s", parser)
		}
	}
	if g.flags.get("--dcp-comm-backend").String() == "a2a" && g.point.DCP == 1 {
		g.report(file.At("flags"), "engine-constraints", "--dcp-comm-backend a2a needs DCP; set it under when: dcp > 1")
	}
}
