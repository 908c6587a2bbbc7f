package submission

import (
	"runtime"
	"slices"
	"sync"

	"gpusweep/internal/inferencex"
	"gpusweep/internal/job"
	"gpusweep/internal/recipes"
	"gpusweep/internal/request"
	"gpusweep/internal/yamlfile"
)

// addJobs makes the jobs of each row, or skips the row, or reports why it cannot run.
func (p *Prepared) addJobs(req *Draft, library *recipes.Library, rows []inferencex.Row) error {
	req.Options = p.Options // a search may have changed them
	checked, err := req.check(library, rows)
	if err != nil {
		return err
	}
	p.Tree = req.Tree
	p.Scripts = req.scripts
	p.Warnings.Merge(req.emptySubmodules(checked))

	var problems yamlfile.Problems
	p.Jobs = make([]job.Job, 0, len(rows))
	p.Copies = nil // the sweep keeps only those that its jobs use
	choices := map[request.Choice]int{}
	for i := range checked {
		row := &checked[i]
		p.Warnings.Merge(row.warnings)
		switch {
		case row.err == nil:
			p.Jobs = append(p.Jobs, row.jobs...)
			p.Copies = p.Copies.With(row.files...)
			p.countChoices(row, choices)
		case p.SkipUnsupported && req.unsupported(row):
			p.skip(yamlfile.ProblemsOf(row.err))
		case row.route == RouteNone:
			problems.Merge(yamlfile.ProblemsOf(unsupportedRow(row.row, row.routing)))
		default:
			problems.Merge(yamlfile.ProblemsOf(row.err))
		}
	}
	return problems.Err()
}

// check checks the rows in each cell of the grid, on every core.
func (req *Draft) check(library *recipes.Library, rows []inferencex.Row) ([]checkedRow, error) {
	if err := req.findScripts(rows); err != nil {
		return nil, err
	}
	cells, err := req.cells(rows)
	if err != nil {
		return nil, err
	}

	var checked []checkedRow
	used := new(usage)
	workers := runtime.GOMAXPROCS(0)
	for _, cell := range cells {
		r := req.renderer(library).in(cell.variant)
		rows, first := cell.rows, len(checked)
		checked = append(checked, make([]checkedRow, len(rows))...)
		var running sync.WaitGroup
		for worker := range workers {
			running.Go(func() {
				c := req.checker(r, used)
				for i := worker; i < len(rows) && used.err() == nil; i += workers {
					out := &checked[first+i]
					*out = c.check(&rows[i])
					used.addRow(out)
				}
			})
		}
		running.Wait()
	}
	if err := library.Mistakes(); err != nil {
		return nil, err
	}
	return checked, used.err()
}

// unsupportedRow is the refusal of a row that has no route.
func unsupportedRow(row *inferencex.Row, route routing) error {
	return row.Pos.Errorf("%s: %s; narrow the selection, or pass --skip-unsupported to run the rest",
		row.Config, route.reason)
}

// unsupported tells a row that has no way to run from a mistake in the
// request, such as a recipe that lint refuses, or one of its own that fails.
func (req *Draft) unsupported(failed *checkedRow) bool {
	chosenByUser := failed.route == RouteRecipe && (req.Recipe != "" || req.supplies(failed.recipe))
	tweaked := len(req.Flags)+len(req.Env)+len(failed.variant) > 0
	return failed.route == RouteNone || failed.lacksFiles || failed.unrendered && !chosenByUser && !tweaked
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

// countChoices counts a row's jobs by config and recipe. It is given the place of each choice that is in the report.
func (p *Prepared) countChoices(row *checkedRow, places map[request.Choice]int) {
	for i := range row.jobs {
		choice := request.Choice{Config: row.row.Config, Recipe: row.jobs[i].Recipe}
		if p.Tree != "" {
			choice.Reason = row.reason
		}
		if p.Tree != "" && row.route == RouteScript {
			choice.Script = row.source
		}
		place, seen := places[choice]
		if !seen {
			place = len(p.Chosen)
			places[choice] = place
			p.Chosen = append(p.Chosen, choice)
		}
		p.Chosen[place].Points++
	}
}

// emptySubmodules warns if an agentic script would find a submodule missing. InferenceX's replay is one.
func (req *Draft) emptySubmodules(checked []checkedRow) yamlfile.Problems {
	replays := func(r checkedRow) bool { return r.route == RouteScript && r.row.Scenario == job.Agentic }
	if req.Checkout == nil || !slices.ContainsFunc(checked, replays) {
		return nil
	}
	var warnings yamlfile.Problems
	for _, path := range req.Checkout.EmptySubmodules() {
		warnings.Notef("the submodule %s is empty, and agentic scripts that install it will fail; "+
			"run git submodule update --init", path)
	}
	return warnings
}
