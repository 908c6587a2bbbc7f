package submission

import (
	"gpusweep/internal/job"
	"gpusweep/internal/node"
	"gpusweep/internal/plan"
	"gpusweep/internal/recipes"
)

// Render chooses a point's recipe and renders it for a host, with the options applied.
func (o Options) Render(
	library *recipes.Library, point job.Point, host node.Facts,
) (*recipes.Recipe, *recipes.Rendered, error) {
	recipe, err := o.choose(library, point)
	if err != nil {
		return nil, nil, err
	}
	rendered, err := o.render(recipe, point, host)
	if err != nil {
		return nil, nil, err
	}
	return recipe, rendered, nil
}

// choose returns the recipe that the options name, or else the one that matches the point best.
func (o Options) choose(library *recipes.Library, point job.Point) (*recipes.Recipe, error) {
	if o.Recipe != "" {
		return library.Named(o.Recipe)
	}
	return library.Choose(o.apply(point))
}

func (o Options) render(recipe *recipes.Recipe, point job.Point, host node.Facts) (*recipes.Rendered, error) {
	point = o.apply(point)
	rendered, err := recipe.Render(point, host, o.tweaks(point))
	if err != nil {
		return nil, err
	}
	if o.Tree != "" && rendered.Workload.Kind == plan.Script {
		if err := o.useTree(rendered); err != nil {
			return nil, err
		}
	}
	// InferenceX's own script is no experiment, even when it is asked for.
	forcedRecipe := o.Recipe != "" && rendered.Workload.Kind != plan.Script
	if forcedRecipe || o.Image != "" {
		rendered.Experimental = true
	}
	rendered.Keep = plan.Seconds(o.Keep)
	return rendered, nil
}

// A Planner renders a job of one request for a host.
type Planner func(*job.Job, node.Facts) (*plan.Plan, error)

// Planner loads the recipes of a prepared request. If they cannot be loaded, every call of the planner says why.
func (req *Request) Planner() Planner {
	library, loadErr := recipes.Open(req.Recipes)
	options := req.Options // the planner is cached, and must not keep the request's files alive
	return func(j *job.Job, host node.Facts) (*plan.Plan, error) {
		if loadErr != nil {
			return nil, loadErr
		}
		recipe, err := library.Named(j.Recipe)
		if err != nil {
			return nil, err
		}
		rendered, err := options.with(j.Variant).render(recipe, j.Point, host)
		if err != nil {
			return nil, err
		}
		if recipe.ReadsHost() {
			rendered.Launch, err = options.launchHash(library, j)
			if err != nil {
				return nil, err
			}
		} else {
			rendered.Launch = rendered.LaunchHash() // the same, without rendering again
		}
		return &rendered.Plan, nil
	}
}
