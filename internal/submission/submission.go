// Package submission turns what a user submits into jobs, and a job of a
// submission into its plan. It does no I/O, so the CLI can run it offline and
// gets the same answers as the server.
package submission

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gpusweep/internal/job"
	"gpusweep/internal/node"
	"gpusweep/internal/plan"
	"gpusweep/internal/recipes"
	"gpusweep/internal/sweep"
	"gpusweep/internal/yamlfile"
)

// maxPlanBytes leaves room in one NATS message.
const maxPlanBytes = 768 << 10

// A Request is a sweep as it is submitted.
type Request struct {
	Masters     []yamlfile.File  `json:"masters" minItems:"1" maxItems:"64" doc:"Master files, merged in order"`
	Runners     yamlfile.File    `json:"runners"`
	Recipes     []yamlfile.File  `json:"recipes,omitempty" maxItems:"1000" doc:"Files that add to, or replace, those of the server's recipe library"`
	Selection   sweep.Selection  `json:"selection,omitzero"`
	Changelog   *sweep.Changelog `json:"changelog,omitempty" doc:"Narrows the selection to what its new entries ask for"`
	BaseMasters []yamlfile.File  `json:"base_masters,omitempty" maxItems:"64" doc:"The master files before the change, for append-only entries"`
	Ranking     *sweep.Ranking   `json:"ranking,omitempty" doc:"Adds to each point's priority"`
	Options
	Link        string `json:"link,omitempty" maxLength:"500"`
	Commit      string `json:"commit,omitempty" maxLength:"100"`
	Description string `json:"description,omitempty" maxLength:"2000"`
	Submitter   string `json:"submitter,omitempty" maxLength:"200"`
	Key         string `json:"idempotency_key,omitempty" maxLength:"200" doc:"Repeating a request with its key returns the first sweep"`
}

// Options change how the selected points are run.
type Options struct {
	Recipe   string `json:"recipe,omitempty" doc:"Use this recipe whatever it matches"`
	Duration int    `json:"duration,omitempty" minimum:"1" maximum:"604800" doc:"Seconds to measure for, in place of 3600"`
	Image    string `json:"image,omitempty" doc:"Use this image in place of each config's"`
	recipes.Tweaks
	Priority        float64       `json:"priority,omitempty" doc:"Higher runs first"`
	Nodes           job.Placement `json:"nodes,omitzero"`
	SkipUnsupported bool          `json:"skip_unsupported,omitempty" doc:"Leave out points that cannot be run yet, instead of refusing the sweep"`
	Fast            bool          `json:"fast,omitempty" doc:"Replay for 1200 seconds, after one warm-up request per lane"`
	Canary          bool          `json:"canary,omitempty" doc:"Run one quick job first, and the rest only if it succeeds"`
	FailFast        bool          `json:"fail_fast,omitempty" doc:"A failed job cancels the others of its scenario, lengths and kind"`
	Keep            int           `json:"keep,omitempty" minimum:"1" maximum:"86400" doc:"Seconds to hold each sandbox, and so its node, after the job ends"`
	Reuse           bool          `json:"reuse,omitempty" doc:"Take earlier valid results of identical points"`
}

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
	req = req.withDefaults()
	var problems yamlfile.Problems
	rows, warnings, err := req.Expand()
	problems.Merge(yamlfile.ProblemsOf(err))
	lib, err := recipes.Load(slices.Concat(library, req.Recipes))
	if problems.Merge(yamlfile.ProblemsOf(err)); problems != nil {
		return nil, problems.Err()
	}
	req.Recipes = lib.Files()
	p := &Prepared{Request: req, Report: Report{Warnings: warnings}}
	p.Changelog, p.BaseMasters = nil, nil // large, and of no further use
	for _, row := range rows {
		switch why := unsupported(row); {
		case why == "":
			p.add(lib, row, &problems)
		case !req.SkipUnsupported:
			problems.Addf(row.Pos, "%s: %s; narrow the selection, or pass --skip-unsupported to run the rest", row.Config, why)
		case len(p.Skipped) == 0 || p.Skipped[len(p.Skipped)-1].Pos != row.Pos:
			p.Skipped = append(p.Skipped, yamlfile.Problem{Pos: row.Pos, Message: row.Config + ": " + why})
		}
	}
	if problems == nil && p.Jobs == nil && req.Changelog == nil {
		problems.Addf(yamlfile.Pos{File: req.Masters[0].Name}, "the selection has no points to run")
	}
	return p, problems.Err()
}

// Expand returns the selected rows, and warnings about the files.
func (req *Request) Expand() ([]sweep.Row, yamlfile.Problems, error) {
	catalog, err := sweep.Load(req.Masters, req.Runners)
	if err != nil {
		return nil, nil, err
	}
	rows, err := req.rows(catalog)
	if err == nil && req.Ranking != nil {
		err = req.Ranking.Rank(rows)
	}
	return rows, append(catalog.Warnings, catalog.CheckRunners(rows)...), err
}

func (req *Request) rows(catalog *sweep.Catalog) ([]sweep.Row, error) {
	if req.Changelog == nil {
		return catalog.Expand(req.Selection)
	}
	if len(req.Selection.ConfigKeys) > 0 {
		return nil, yamlfile.Pos{}.Errorf("the changelog names the configs, so config-keys cannot")
	}
	changes, err := req.Changelog.Added()
	var base *sweep.Catalog
	if err == nil && len(req.BaseMasters) > 0 && slices.ContainsFunc(changes, func(c sweep.Change) bool { return c.AppendOnly }) {
		base, err = sweep.Load(req.BaseMasters, req.Runners)
	}
	if err != nil {
		return nil, err
	}
	return catalog.ExpandChanges(changes, req.Selection, base)
}

func unsupported(row sweep.Row) string {
	if row.Multinode() {
		return "multi-node points cannot be run yet"
	}
	return ""
}

func (p *Prepared) add(lib *recipes.Library, row sweep.Row, problems *yamlfile.Problems) {
	recipe, rendered, err := p.Render(lib, row.Point, node.Facts{})
	if err == nil {
		problems.Merge(rendered.Errors)
		p.Warnings.Merge(rendered.Warnings)
		if text, _ := json.Marshal(rendered); len(text) > maxPlanBytes {
			err = fmt.Errorf("the plan, with its patches, is over the limit of %d KiB", maxPlanBytes>>10)
		}
	}
	if err != nil {
		problems.Addf(row.Pos, "%s: %s", row.Config, strings.ReplaceAll(err.Error(), "\n", "; "))
		return
	}
	row.Point = p.apply(row.Point)
	p.Jobs = append(p.Jobs, job.Job{
		Config: row.Config, Recipe: recipe.Name, Arm: p.armOf(recipe, row.Point, rendered.Patches), Point: row.Point,
		Needs: rendered.Needs, Placement: p.Nodes, Purpose: job.Work,
		Priority: p.Priority + *cmp.Or(row.Priority, new(0.0)), Family: p.family(row),
	})
	i := slices.IndexFunc(p.Chosen, func(c Choice) bool { return c.Config == row.Config && c.Recipe == recipe.Name })
	if i < 0 {
		i, p.Chosen = len(p.Chosen), append(p.Chosen, Choice{row.Config, recipe.Name, 0})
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

func (o Options) apply(p job.Point) job.Point {
	if p.Image = cmp.Or(o.Image, p.Image); p.Scenario == job.Agentic {
		if o.Fast && !p.EvalOnly {
			p.Duration = fastDuration
		}
		p.Duration = cmp.Or(o.Duration, p.Duration)
	}
	return p
}

func (o Options) tweaks(p job.Point) recipes.Tweaks {
	if o.Driver == "native" {
		o.Driver = "" // the default, so the arm is the same
	}
	if o.Fast && p.Scenario == job.Agentic && !p.EvalOnly {
		o.Warmup = cmp.Or(o.Warmup, new(fastWarmup))
	}
	return o.Tweaks
}

// Render chooses a point's recipe and renders it with the options applied.
func (o Options) Render(lib *recipes.Library, p job.Point, host node.Facts) (*recipes.Recipe, *recipes.Rendered, error) {
	return o.render(lib, o.Recipe, p, host)
}

func (o Options) render(lib *recipes.Library, name string, p job.Point, host node.Facts) (recipe *recipes.Recipe, rendered *recipes.Rendered, err error) {
	if p = o.apply(p); name != "" {
		recipe, err = lib.Named(name)
	} else {
		recipe, err = lib.Choose(p)
	}
	if err != nil {
		return nil, nil, err
	}
	if rendered, err = recipe.Render(p, host, o.tweaks(p)); err != nil {
		return nil, nil, err
	}
	// InferenceX's own script is no experiment, though it must be asked for.
	rendered.Experimental = rendered.Experimental || o.Image != "" || o.Recipe != "" && rendered.Workload.Kind != plan.Script
	rendered.Keep = plan.Seconds(o.Keep)
	return recipe, rendered, nil
}

// A Planner renders a job of one request for a host.
type Planner func(*job.Job, node.Facts) (*plan.Plan, error)

// Planner compiles the recipes of a prepared request.
func (req *Request) Planner() Planner {
	lib, loadErr := recipes.Load(req.Recipes)
	options := req.Options
	return func(j *job.Job, host node.Facts) (*plan.Plan, error) {
		if loadErr != nil {
			return nil, loadErr
		}
		_, rendered, err := options.render(lib, j.Recipe, j.Point, host)
		if err != nil {
			return nil, err
		}
		return &rendered.Plan, nil
	}
}
