package submission

import (
	"runtime"
	"slices"
	"sync"

	"gpusweep/internal/job"
	"gpusweep/internal/recipes"
	"gpusweep/internal/sweep"
	"gpusweep/internal/yamlfile"
)

// Prepared is a request that has been found fit to run.
type Prepared struct {
	// Request has the whole recipe library in its Recipes.
	Request
	Jobs []job.Job
	Report
}

// A Report is what a submitter should know about an accepted request.
type Report struct {
	Chosen   []Choice           `json:"chosen_recipes" doc:"The recipe chosen for each config"`
	Warnings yamlfile.Problems  `json:"warnings,omitempty"`
	Skipped  []yamlfile.Problem `json:"skipped,omitempty"`
}

// A Choice is the recipe for some of a config's points.
type Choice struct {
	Config string `json:"config"`
	Recipe string `json:"recipe"`
	Points int    `json:"points"`
}

// Prepare expands a request on top of the server's recipe files, and renders every
// point, so that no mistake waits for a GPU. Its error is a yamlfile.Problems.
func Prepare(req Request, serverRecipes []yamlfile.File) (*Prepared, error) {
	// The master files and the recipes are both read before either refuses, to report the mistakes of both.
	var problems yamlfile.Problems
	selected, err := req.expand()
	problems.Merge(yamlfile.ProblemsOf(err))
	library, err := recipes.Load(slices.Concat(serverRecipes, req.Recipes))
	problems.Merge(yamlfile.ProblemsOf(err))
	if err := problems.Err(); err != nil {
		return nil, err
	}

	p := &Prepared{Request: req}
	p.Warnings = selected.warnings
	p.describe(selected.changes)
	if err := p.addJobs(library, selected.rows); err != nil {
		return nil, err
	}
	// A changelog whose new entries select nothing passes lint, as a pull request may need no benchmark.
	if len(p.Jobs) == 0 && req.Changelog == nil {
		return nil, yamlfile.Pos{File: req.Masters[0].Name}.Errorf("the selection has no points to run")
	}
	p.Chosen = choices(p.Jobs)
	p.Recipes = library.Files()

	// These are large, and a stored sweep has no use for them.
	p.Changelog = nil
	p.BaseMasters = nil
	return p, nil
}

// addJobs makes a job of each row, or skips the row, or reports why it cannot run.
func (p *Prepared) addJobs(library *recipes.Library, rows []sweep.Row) error {
	const multinode = "multi-node points cannot be run yet"
	var problems yamlfile.Problems
	p.Jobs = make([]job.Job, 0, len(rows))
	for i, outcome := range checkRows(p.Options, library, rows) {
		row := &rows[i]
		p.Warnings.Merge(outcome.warnings)
		switch {
		case row.Multinode() && p.SkipUnsupported:
			p.skip(row, multinode)
		case row.Multinode():
			problems.Addf(row.Pos, "%s: %s; narrow the selection, or pass --skip-unsupported to run the rest",
				row.Config, multinode)
		case outcome.err != nil:
			problems.Merge(yamlfile.ProblemsOf(outcome.err))
		default:
			p.Jobs = append(p.Jobs, outcome.job)
		}
	}
	return problems.Err()
}

// skip notes why a row is left out, once for each search-space entry.
func (r *Report) skip(row *sweep.Row, reason string) {
	note := yamlfile.Problem{Pos: row.Pos, Message: row.Config + ": " + reason}
	if len(r.Skipped) == 0 || r.Skipped[len(r.Skipped)-1] != note {
		r.Skipped = append(r.Skipped, note)
	}
}

// An outcome is what Checker.Job returned for a row.
type outcome struct {
	job      job.Job
	warnings yamlfile.Problems
	err      error
}

// checkRows checks the single-node rows on every core. The outcome of a multi-node row is empty.
func checkRows(options Options, library *recipes.Library, rows []sweep.Row) []outcome {
	outcomes := make([]outcome, len(rows))
	workers := runtime.GOMAXPROCS(0)
	var running sync.WaitGroup
	for worker := range workers {
		running.Go(func() {
			checker := Checker{options: options, library: library}
			for i := worker; i < len(rows); i += workers {
				if rows[i].Multinode() {
					continue
				}
				checked, warnings, err := checker.Job(&rows[i])
				outcomes[i] = outcome{job: checked, warnings: warnings, err: err}
			}
		})
	}
	running.Wait()
	return outcomes
}

// choices counts the jobs by config and recipe, in the order of the jobs.
func choices(jobs []job.Job) []Choice {
	var chosen []Choice
	indexes := map[Choice]int{}
	for i := range jobs {
		choice := Choice{Config: jobs[i].Config, Recipe: jobs[i].Recipe}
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
