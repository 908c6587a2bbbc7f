package recipes

import (
	"cmp"
	_ "embed" // for the wrapper of lm-eval
	"slices"
	"strconv"
	"time"

	"gpusweep/internal/job"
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

const (
	defaultEvalTimeout = 4 * time.Hour
	// evalDir is where an eval's commands run, under ${RESULT_DIR}.
	evalDir = "eval"
)

// evaluates reports whether a point runs an accuracy eval, after its load or in place of it.
func evaluates(p job.Point) bool { return p.EvalOnly || p.RunEval }

func (c *compiler) evaluation(e *evaluation) {
	if e == nil {
		return
	}
	if e.Format != plan.LMEval && e.Format != plan.SWEBench {
		c.problems.Addf(e.At("format"), "format must be lm-eval or swebench")
	}
	c.value(&e.Minimum)
	c.installs(e.Install)
	c.files(e.Files)
	c.values(slices.Concat(e.Run...))
}

func (g *rendering) evaluate() {
	if !evaluates(g.point) {
		return
	}
	var e *evaluation
	for _, part := range g.recipe.parts {
		e = cmp.Or(part.Eval, e) // the last one wins
	}
	if e == nil {
		g.failf(g.recipe.file.Pos,
			"eval-ignored: the point asks for an eval, and the recipe has none; add use: [gsm8k], or submit with --no-evals")
		return
	}
	minimum, err := strconv.ParseFloat(g.text(&e.Minimum), 64)
	if err != nil || minimum < 0 || minimum > 1 {
		g.failf(e.Minimum.pos, "the minimum must be a number from 0 to 1")
	}
	g.out.Eval = &plan.Eval{
		Step:    plan.Step{Name: e.Name, Timeout: plan.In(cmp.Or(e.Timeout, defaultEvalTimeout))},
		Format:  e.Format,
		Minimum: minimum,
	}
	if g.engine == scriptEngine {
		return // it runs its own, and only the minimum is ours
	}
	g.out.Eval.Dir = plan.ResultDir + "/" + evalDir
	g.out.Eval.Commands = g.commands(e.Run)
	g.install(e.Install)
	for i := range e.Files {
		g.out.Files[e.Files[i].Key] = g.text(&e.Files[i].Value)
	}
	g.wrapLMEval()
}

//go:embed lm_eval_reasoning.py
var lmEvalWrapper string

// wrapLMEval has `python3 -m lm_eval` run through a module that reads replies as InferenceX does.
// The minimums are InferenceX's, so they hold only for scores that are counted in the same way.
func (g *rendering) wrapLMEval() {
	const module = "lm_eval_reasoning"
	for _, argv := range g.out.Eval.Commands {
		if len(argv) >= 3 && argv[1] == "-m" && argv[2] == "lm_eval" {
			argv[2] = module
			g.out.Files[evalDir+"/"+module+".py"] = lmEvalWrapper // -m looks in the working directory
		}
	}
}
