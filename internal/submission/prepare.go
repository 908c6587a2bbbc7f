package submission

import (
	"errors"
	"maps"
	"slices"

	"gpusweep/internal/job"
	"gpusweep/internal/recipes"
	"gpusweep/internal/yamlfile"
)

// Prepared is a request that has been found fit to run.
type Prepared struct {
	// Request has, in its Recipes, the files of the library that its jobs use.
	Request
	Jobs []job.Job
	Report

	noted map[yamlfile.Problem]bool // what is in Skipped
}

// A Report is what a submitter should know about an accepted request.
type Report struct {
	Chosen   []Choice           `json:"chosen_recipes" doc:"The recipe chosen for each config"`
	Warnings yamlfile.Problems  `json:"warnings,omitempty" doc:"What may be a mistake, and did not stop the request"`
	Skipped  []yamlfile.Problem `json:"skipped,omitempty" doc:"The points that were left out, each with the reason"`
}

// A Choice is the recipe for some of a config's points.
type Choice struct {
	Config string `json:"config" doc:"The key of the config"`
	Recipe string `json:"recipe" doc:"The recipe that was chosen"`
	Points int    `json:"points" doc:"How many of the config's points it launches"`
	Script string `json:"script,omitempty" doc:"The script of the sweep's tree that the points run"`
	Reason string `json:"reason,omitempty" doc:"Why the points take this recipe or script, where that is not plain"`
}

// Prepare expands a request on top of the server's recipe files, and renders every
// point, so that no mistake waits for a GPU. Its error is a yamlfile.Problems.
func Prepare(req Request, serverRecipes []yamlfile.File) (*Prepared, error) {
	selected, library, err := req.load(serverRecipes)
	if err != nil {
		return nil, err
	}
	p := &Prepared{Request: req}
	p.Warnings = selected.warnings
	p.describe(selected.changes)
	rows, err := p.chooseRows(selected.rows)
	if err != nil {
		return nil, err
	}
	if err := p.addJobs(library, rows); err != nil {
		return nil, refusal{error: err, warnings: p.Warnings}
	}
	// A changelog whose new entries select nothing passes lint, as a pull request may need no benchmark.
	if len(p.Jobs) == 0 && req.Changelog == nil {
		return nil, p.NothingToRun(&req)
	}
	p.warnOfLoneServers()
	p.Recipes = library.FilesOf(p.recipesUsed())
	p.repeatJobs()
	if err := p.startSearch(); err != nil {
		return nil, refusal{error: err, warnings: p.Warnings}
	}

	// These are large, and a stored sweep has no use for them.
	p.Changelog = nil
	p.BaseMasters = nil
	p.Checkout = nil
	p.SrtSlurm = nil
	return p, nil
}

// recipesUsed names the recipes that the jobs' plans are rendered from.
func (p *Prepared) recipesUsed() []string {
	names := map[string]bool{}
	for i := range p.Jobs {
		names[p.Jobs[i].Recipe] = true
		if p.Jobs[i].Point.Multinode() {
			names[recipes.ClientRecipe] = true
		}
	}
	if p.Tree != "" {
		names[recipes.ScriptRecipe] = true // a job that is added later may take its script
	}
	return slices.Collect(maps.Keys(names))
}

// A refusal is why some rows cannot run, with the warnings about all of them.
type refusal struct {
	error
	warnings yamlfile.Problems
}

func (r refusal) Unwrap() error { return r.error }

// WarningsOf returns the warnings that Prepare had found when it returned an error.
func WarningsOf(err error) yamlfile.Problems {
	refused, _ := errors.AsType[refusal](err)
	return refused.warnings
}

// load reads both the master files and the recipes before either refuses, to report the mistakes of both.
func (req *Request) load(serverRecipes []yamlfile.File) (expansion, *recipes.Library, error) {
	problems := req.checkLimits()
	if problems != nil {
		return expansion{}, nil, problems.Err()
	}
	selected, err := req.expand()
	problems.Merge(yamlfile.ProblemsOf(err))
	problems.Merge(yamlfile.ProblemsOf(checkPointCount(selected.rows)))
	library, err := recipes.Open(slices.Concat(serverRecipes, req.Recipes))
	if err == nil {
		err = library.Check(req.Recipes) // the server's own are compiled only if a point needs them
	}
	problems.Merge(yamlfile.ProblemsOf(err))
	return selected, library, problems.Err()
}

// NothingToRun says why a request gave no jobs. The error is a yamlfile.Problems.
func (r *Report) NothingToRun(req *Request) error {
	switch {
	case len(r.Skipped) > 0:
		problems := yamlfile.Problems{{Message: "every selected point was skipped, so there is nothing to run:"}}
		problems.Merge(r.Skipped)
		return problems.Err()
	case req.Changelog != nil:
		return yamlfile.Pos{File: req.Changelog.Head.Name}.Errorf("no new entry selects a point to run")
	default:
		return yamlfile.Pos{File: req.Masters[0].Name}.Errorf("the selection has no points to run")
	}
}
