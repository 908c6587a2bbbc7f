package submission

import (
	"errors"
	"maps"
	"runtime"
	"slices"
	"sync"

	"gpusweep/internal/inferencex"
	"gpusweep/internal/job"
	"gpusweep/internal/recipes"
	"gpusweep/internal/recipes/gang"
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
	Reason string `json:"reason,omitempty" doc:"With a tree, why the points take the recipe or the script"`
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
			names[recipes.GangClientRecipe] = true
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

// addJobs makes a job of each row, or skips the row, or reports why it cannot run.
func (p *Prepared) addJobs(library *recipes.Library, rows []inferencex.Row) error {
	outcomes, warnings, err := p.check(library, rows)
	if err != nil {
		return err
	}
	p.Warnings.Merge(warnings)
	var problems yamlfile.Problems
	routings := make([]Routing, 0, len(rows))
	p.Jobs = make([]job.Job, 0, len(rows))
	p.Copies = nil // the sweep keeps only those that its jobs use
	for i := range outcomes {
		outcome := &outcomes[i]
		p.Warnings.Merge(outcome.warnings)
		switch {
		case outcome.err == nil:
			p.Jobs = append(p.Jobs, outcome.jobs...)
			for range outcome.jobs {
				routings = append(routings, outcome.routing)
			}
			p.Copies = p.Copies.With(outcome.used...)
		case p.SkipUnsupported && p.unsupported(*outcome):
			p.skip(yamlfile.ProblemsOf(outcome.err))
		case outcome.routing.Route == RouteNone:
			problems.Merge(yamlfile.ProblemsOf(Unsupported(outcome.row, outcome.routing)))
		default:
			problems.Merge(yamlfile.ProblemsOf(outcome.err))
		}
	}
	p.Chosen = p.choices(routings)
	return problems.Err()
}

// Unsupported is the refusal of a row that has no route.
func Unsupported(row *inferencex.Row, routing Routing) error {
	return row.Pos.Errorf("%s: %s; narrow the selection, or pass --skip-unsupported to run the rest",
		row.Config, routing.Reason)
}

// unsupported tells a row that has no way to run from a mistake in the
// request, such as a recipe that lint refuses, or one of its own that fails.
func (req *Request) unsupported(failed outcome) bool {
	_, noPlan := errors.AsType[renderError](failed.err)
	chosenByUser := failed.routing.Route == RouteRecipe && (req.Recipe != "" || req.supplies(failed.routing.Source))
	tweaked := len(req.Flags)+len(req.Env)+len(failed.variant) > 0
	return failed.routing.Route == RouteNone || failed.incomplete || noPlan && !chosenByUser && !tweaked
}

// skip notes why a row is left out, once for each search-space entry.
func (p *Prepared) skip(reasons yamlfile.Problems) {
	if p.noted == nil {
		p.noted = map[yamlfile.Problem]bool{}
	}
	for _, reason := range reasons {
		if !p.noted[reason] {
			p.noted[reason] = true
			p.Skipped = append(p.Skipped, reason)
		}
	}
}

// An outcome is a row's route, and what checking it gave. Only a multi-node row has several jobs.
type outcome struct {
	row      *inferencex.Row
	variant  job.Variant
	routing  Routing
	jobs     []job.Job
	warnings yamlfile.Problems
	err      error

	// used holds the files that a multi-node row is read from.
	used gang.Copies
	// incomplete says that such a row has its plans, and that err is only about files that they copy.
	incomplete bool
}

// check routes the rows, and then checks them in each variant of the grid.
func (req *Request) check(library *recipes.Library, rows []inferencex.Row) ([]outcome, yamlfile.Problems, error) {
	routings, warnings, err := req.Route(library, rows)
	if err != nil {
		return nil, nil, err
	}
	if err := library.Mistakes(); err != nil {
		return nil, nil, err
	}
	variants, err := req.variants(pointsOf(rows))
	if err != nil {
		return nil, nil, err
	}
	outcomes := make([]outcome, len(variants)*len(rows))
	used := new(usage)
	for i, variant := range variants {
		varied := *req
		varied.Options = req.with(variant)
		varied.checkRows(library, rows, routings, outcomes[i*len(rows):], used)
	}
	return outcomes, warnings, used.err()
}

// checkRows fills in an outcome for each row, on every core.
func (req *Request) checkRows(library *recipes.Library, rows []inferencex.Row, routings []Routing, outcomes []outcome, used *usage) {
	workers := runtime.GOMAXPROCS(0)
	var running sync.WaitGroup
	for worker := range workers {
		running.Go(func() {
			checker := Checker{options: req.Options, library: library, used: used}
			for i := worker; i < len(rows) && used.err() == nil; i += workers {
				out := &outcomes[i]
				out.row = &rows[i]
				out.variant = req.variant
				out.routing = routings[i]
				switch {
				case out.routing.Route == RouteNone:
					out.err = rowError(&rows[i], errors.New(out.routing.Reason))
				case rows[i].Multinode():
					out.err = req.gangRenderer(library).check(req.gangRow(&rows[i]), out, used)
				default:
					out.jobs = make([]job.Job, 1)
					out.jobs[0], out.warnings, out.err = checker.Job(&rows[i])
				}
				used.addOutcome(out)
			}
		})
	}
	running.Wait()
}

// choices counts the jobs by config and recipe, in the order of the jobs. Each job has a routing.
func (p *Prepared) choices(routings []Routing) []Choice {
	var chosen []Choice
	indexes := map[Choice]int{}
	for i, routing := range routings {
		choice := Choice{Config: p.Jobs[i].Config, Recipe: p.Jobs[i].Recipe}
		if p.Tree != "" {
			choice.Reason = routing.Reason
			if routing.Route == RouteScript {
				choice.Script = routing.Source
			}
		}
		index, seen := indexes[choice]
		if !seen {
			index = len(chosen)
			indexes[choice] = index
			chosen = append(chosen, choice)
		}
		chosen[index].Points++
	}
	return chosen
}
