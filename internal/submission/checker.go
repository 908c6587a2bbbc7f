package submission

import (
	"fmt"
	"maps"

	"gpusweep/internal/inferencex"
	"gpusweep/internal/job"
	"gpusweep/internal/node"
	"gpusweep/internal/recipes"
	"gpusweep/internal/yamlfile"
)

// A Checker turns the points of one request into jobs. It is not safe for concurrent use.
type Checker struct {
	options Options
	library *recipes.Library
	used    *usage // shared by the checkers of one submission

	// Neighbouring points mostly differ only in concurrency, so the last arm is kept to save hashing it again.
	lastArm struct {
		hash    string
		recipe  *recipes.Recipe
		point   job.Point // without its concurrency
		patches map[string]string
	}
}

// Checker returns the checker of a prepared request, to add jobs to its sweep.
func (req *Request) Checker() (*Checker, error) {
	library, err := recipes.Open(req.Recipes)
	if err != nil {
		return nil, fmt.Errorf("loading the sweep's recipes: %w", err)
	}
	return &Checker{options: req.Options, library: library, used: new(usage)}, nil
}

// Job turns one single-node row into a job, by rendering and linting its plan, and also returns
// lint's warnings. The row needs only its Config and its Point. The error is a yamlfile.Problems.
func (c *Checker) Job(row *inferencex.Row) (job.Job, yamlfile.Problems, error) {
	recipe, rendered, err := c.options.For(row.Config, row.Point).Render(c.library, row.Point, node.Facts{})
	if err != nil {
		return job.Job{}, nil, renderError{rowError(row, err)}
	}
	c.used.addPlan(&rendered.Plan)
	if err := rendered.Errors.Err(); err != nil {
		return job.Job{}, rendered.Warnings, err
	}
	if err := checkPlanSize(&rendered.Plan); err != nil {
		return job.Job{}, rendered.Warnings, rowError(row, err)
	}
	point := c.options.apply(row.Point)
	checked := c.options.newJob(row, point, rendered.Needs)
	checked.Recipe = recipe.Name
	checked.Arm = c.arm(recipe, point, c.options.armFiles(rendered))
	if c.options.ShareServer && rendered.CanShareServer() {
		checked.Server = serverKey(row.Config, point.Runner, rendered.ServerKey())
		checked.Arm += sharedArm
	}
	return checked, rendered.Warnings, nil
}

// newJob returns the job of one of a row's points, apart from its recipe and its arm.
func (o Options) newJob(row *inferencex.Row, point job.Point, needs job.Needs) job.Job {
	j := job.Job{
		Config:    row.Config,
		Point:     point,
		Needs:     needs,
		Placement: o.Nodes,
		Purpose:   job.Work,
		Priority:  o.Priority,
		Variant:   o.variant,
	}
	if needs.Gang != nil {
		// The launch's own key leaves out flags and variables, which only a grid sets apart within a sweep.
		j.Server = serverKey(row.Config, point.Runner, needs.Gang.Launch+o.variant.String())
	}
	if row.Priority != nil {
		j.Priority += *row.Priority
	}
	if o.FailFast {
		j.Family = family(point)
	}
	return j
}

// A renderError says that a recipe has no plan for a point, as against a plan that lint refuses.
type renderError struct{ error }

func (e renderError) Unwrap() error { return e.error }

// rowError locates an error at a row's search-space entry, on one line.
func rowError(row *inferencex.Row, err error) error {
	return row.Pos.Errorf("%s: %s", row.Config, oneLine(err))
}

func (c *Checker) arm(recipe *recipes.Recipe, point job.Point, patches map[string]string) string {
	point.Conc = 0
	last := &c.lastArm
	if recipe != last.recipe || point != last.point || !maps.Equal(patches, last.patches) {
		last.hash = recipe.Arm(point, patches, c.options.tweaks(point))
		last.recipe = recipe
		last.point = point
		last.patches = patches
	}
	return last.hash
}

// family names the jobs that one failure cancels under fail-fast.
func family(point job.Point) string {
	return fmt.Sprintf("%s %d/%d eval=%t", point.Scenario, point.ISL, point.OSL, point.EvalOnly)
}
