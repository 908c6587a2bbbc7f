package submission

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"

	"gpusweep/internal/job"
	"gpusweep/internal/node"
	"gpusweep/internal/recipes"
	"gpusweep/internal/sweep"
	"gpusweep/internal/yamlfile"
)

// maxPlanBytes leaves room in one NATS message.
const maxPlanBytes = 768 << 10

// Prepared is a request that has been found fit to run.
type Prepared struct {
	// Request has the whole recipe library in its Recipes.
	Request
	Jobs []job.Job
	Report

	lastPatches map[string]string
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

// Prepare expands a request on top of a recipe library, and renders every
// point, so that no mistake waits for a GPU. Its error is a yamlfile.Problems.
func Prepare(req Request, library []yamlfile.File) (*Prepared, error) {
	var problems yamlfile.Problems
	rows, changes, warnings, err := req.expand()
	problems.Merge(yamlfile.ProblemsOf(err))
	lib, err := recipes.Load(slices.Concat(library, req.Recipes))
	if problems.Merge(yamlfile.ProblemsOf(err)); problems != nil {
		return nil, problems.Err()
	}
	req.Recipes = lib.Files()
	p := &Prepared{Request: req.describedBy(changes), Jobs: make([]job.Job, 0, len(rows)), Report: Report{Warnings: warnings}}
	p.Changelog, p.BaseMasters = nil, nil // large, and of no further use
	const multinode = "multi-node points cannot be run yet"
	for i, t := range p.tryAll(lib, rows) {
		switch row := &rows[i]; {
		case !row.Multinode():
			p.add(row, t, &problems)
		case !req.SkipUnsupported:
			problems.Addf(row.Pos, "%s: %s; narrow the selection, or pass --skip-unsupported to run the rest", row.Config, multinode)
		case len(p.Skipped) == 0 || p.Skipped[len(p.Skipped)-1].Pos != row.Pos:
			p.Skipped = append(p.Skipped, yamlfile.Problem{Pos: row.Pos, Message: row.Config + ": " + multinode})
		}
	}
	if problems == nil && len(p.Jobs) == 0 && req.Changelog == nil {
		problems.Addf(yamlfile.Pos{File: req.Masters[0].Name}, "the selection has no points to run")
	}
	return p, problems.Err()
}

// A trial is what is kept of a point's rendering.
type trial struct {
	recipe           *recipes.Recipe
	needs            job.Needs
	patches          map[string]string
	errors, warnings yamlfile.Problems
	err              error
}

// tryAll renders the single-node rows on every core.
func (o Options) tryAll(lib *recipes.Library, rows []sweep.Row) []trial {
	trials, workers := make([]trial, len(rows)), runtime.GOMAXPROCS(0)
	var all sync.WaitGroup
	for first := range workers {
		all.Go(func() {
			for i := first; i < len(rows); i += workers {
				if !rows[i].Multinode() {
					trials[i] = o.try(lib, rows[i].Point)
				}
			}
		})
	}
	all.Wait()
	return trials
}

func (o Options) try(lib *recipes.Library, point job.Point) trial {
	recipe, rendered, err := o.Render(lib, point, node.Facts{})
	if err != nil {
		return trial{err: err}
	}
	if text, _ := json.Marshal(rendered); len(text) > maxPlanBytes {
		err = fmt.Errorf("the plan, with its patches, is over the limit of %d KiB", maxPlanBytes>>10)
	}
	return trial{recipe, rendered.Needs, rendered.Patches, rendered.Errors, rendered.Warnings, err}
}

func (p *Prepared) add(row *sweep.Row, t trial, problems *yamlfile.Problems) {
	problems.Merge(t.errors)
	p.Warnings.Merge(t.warnings)
	if t.err != nil {
		problems.Addf(row.Pos, "%s: %s", row.Config, strings.ReplaceAll(t.err.Error(), "\n", "; "))
		return
	}
	point := p.apply(row.Point)
	p.Jobs = append(p.Jobs, job.Job{
		Config: row.Config, Recipe: t.recipe.Name, Arm: p.armOf(t.recipe, point, t.patches), Point: point,
		Needs: t.needs, Placement: p.Nodes, Purpose: job.Work,
		Priority: p.Priority + *cmp.Or(row.Priority, new(0.0)), Family: p.family(row),
	})
	i := slices.IndexFunc(p.Chosen, func(c Choice) bool { return c.Config == row.Config && c.Recipe == t.recipe.Name })
	if i < 0 {
		i, p.Chosen = len(p.Chosen), append(p.Chosen, Choice{row.Config, t.recipe.Name, 0})
	}
	p.Chosen[i].Points++
}

// armOf hashes the recipe, unless the point differs from the last only in concurrency, as most do.
func (p *Prepared) armOf(recipe *recipes.Recipe, point job.Point, patches map[string]string) string {
	defer func() { p.lastPatches = patches }()
	if n := len(p.Jobs); n > 0 {
		last, like := &p.Jobs[n-1], point
		if like.Conc = last.Point.Conc; like == last.Point && last.Recipe == recipe.Name && maps.Equal(patches, p.lastPatches) {
			return last.Arm
		}
	}
	return recipe.Arm(point, patches, p.tweaks(point))
}
