package recipes

import (
	"cmp"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"gpusweep/internal/plan"
	"gpusweep/internal/yamlfile"
)

// An evaluation is an accuracy eval: commands that leave a report in a known format.
type evaluation struct {
	yamlfile.Source
	Name    string              `yaml:"name,required"`
	Format  plan.EvalFormat     `yaml:"format,required"`
	Minimum value               `yaml:"minimum,required"`
	Timeout time.Duration       `yaml:"timeout"`
	Install []install           `yaml:"install"`
	Files   yamlfile.Map[value] `yaml:"files"`
	Run     [][]value           `yaml:"run,required"`
}

const defaultEvalTimeout = 4 * time.Hour

func (c *compiler) evaluation(e *evaluation) {
	if e == nil {
		return
	}
	if e.Format != plan.LMEval && e.Format != plan.SWEBench {
		c.problems.Addf(e.At("format"), "format must be lm-eval or swebench")
	}
	for _, f := range e.Files {
		if !filepath.IsLocal(f.Key) {
			c.problems.Addf(f.Pos, "%q must be a path inside ${RESULT_DIR}", f.Key)
		}
	}
	c.value(&e.Minimum)
	c.installs(e.Install)
	c.fields(e.Files)
	c.values(slices.Concat(e.Run...))
}

func (g *rendering) evaluate() {
	if !g.point.EvalOnly && !g.point.RunEval {
		return
	}
	var e *evaluation
	for _, part := range g.recipe.parts {
		e = cmp.Or(part.Eval, e)
	}
	if e == nil {
		g.failf(g.recipe.file.Pos, "eval-ignored: the point asks for an eval, and the recipe has none; add use: [gsm8k], or submit with --no-evals")
		return
	}
	minimum, err := strconv.ParseFloat(g.text(&e.Minimum), 64)
	if err != nil || minimum < 0 || minimum > 1 {
		g.failf(e.Minimum.pos, "the minimum must be a number from 0 to 1")
	}
	g.out.Eval = &plan.Eval{Format: e.Format, Minimum: minimum, Step: plan.Step{Name: e.Name, Timeout: plan.In(cmp.Or(e.Timeout, defaultEvalTimeout))}}
	if g.recipe.file.Engine == script {
		return // it runs its own, and only the minimum is ours
	}
	g.out.Eval.Dir, g.out.Eval.Commands = plan.ResultDir+"/eval", g.commands(e.Run)
	g.install(e.Install)
	for i := range e.Files {
		g.out.Files[e.Files[i].Key] = g.text(&e.Files[i].Value)
	}
	if e.Format == plan.SWEBench && g.recipe.file.Engine == vllm && !g.flags.isSet("--enable-auto-tool-choice") {
		g.report(g.recipe.file.At("flags"), "auto-tool-choice", "the eval calls tools, which vLLM would refuse; set --enable-auto-tool-choice")
	}
}
