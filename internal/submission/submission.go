// Package submission turns what a user submits into jobs, and a job of a
// submission into its plan. It does no I/O, so the CLI can run it offline and
// gets the same answers as the server.
package submission

import (
	"cmp"
	"slices"

	"gpusweep/internal/job"
	"gpusweep/internal/node"
	"gpusweep/internal/plan"
	"gpusweep/internal/recipes"
	"gpusweep/internal/sweep"
	"gpusweep/internal/yamlfile"
)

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

// Expand returns the selected rows, and warnings about the files.
func (req *Request) Expand() ([]sweep.Row, yamlfile.Problems, error) {
	rows, _, warnings, err := req.expand()
	return rows, warnings, err
}

// expand also returns the changelog's new entries.
func (req *Request) expand() (rows []sweep.Row, changes []sweep.Change, warnings yamlfile.Problems, err error) {
	catalog, err := sweep.Load(req.Masters, req.Runners)
	if err != nil {
		return nil, nil, nil, err
	}
	if req.Changelog == nil {
		rows, err = catalog.Expand(req.Selection)
	} else {
		rows, changes, err = req.expandChangelog(catalog)
	}
	if err == nil && req.Ranking != nil {
		err = req.Ranking.Rank(rows)
	}
	return rows, changes, append(catalog.Warnings, catalog.CheckRunners(rows)...), err
}

func (req *Request) expandChangelog(catalog *sweep.Catalog) ([]sweep.Row, []sweep.Change, error) {
	if len(req.Selection.ConfigKeys) > 0 {
		return nil, nil, yamlfile.Pos{}.Errorf("the changelog names the configs, so config-keys cannot")
	}
	changes, err := req.Changelog.Added()
	var base *sweep.Catalog
	if err == nil && len(req.BaseMasters) > 0 && slices.ContainsFunc(changes, func(c sweep.Change) bool { return c.AppendOnly }) {
		base, err = sweep.Load(req.BaseMasters, req.Runners)
	}
	if err != nil {
		return nil, nil, err
	}
	rows, err := catalog.ExpandChanges(changes, req.Selection, base)
	return rows, changes, err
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
	if o.Driver == job.DriverNative {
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
