package submission

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"gpusweep/internal/inferencex"
	"gpusweep/internal/job"
	"gpusweep/internal/node"
	"gpusweep/internal/recipes"
	"gpusweep/internal/yamlfile"
)

// A Route is the way in which a point is run.
type Route string

// The routes.
const (
	RouteRecipe   Route = "recipe"    // a recipe of the library
	RouteScript   Route = "script"    // InferenceX's own script, unchanged
	RouteSrtSlurm Route = "srt-slurm" // a multi-node recipe of srt-slurm
	RouteAMD      Route = "amd"       // AMD's multi-node files
	RouteNone     Route = "none"      // the point cannot be run
)

// A Routing says how a row would run, or why it cannot.
type Routing struct {
	Route Route
	// Source is the recipe's name, or the path of the file that says how to launch the row.
	Source string
	// Reason is why the row takes this route and no other.
	Reason string
}

// Route decides how each row runs, and notes the decisions in the request's options, where For finds them.
//
// With a checkout, a recipe runs only while its script, and every file that the script reads, are
// as they were when it was ported. Any edit to one of them could be the point of a pull request.
func (req *Request) Route(library *recipes.Library, rows []inferencex.Row) ([]Routing, yamlfile.Problems, error) {
	r := &router{req: req, library: library, takenOver: map[scriptUse]Routing{}}
	req.Scripts = nil
	if req.Checkout != nil {
		r.finder = newScriptFinder(req.Checkout)
		req.Tree = req.Checkout.Hash()
		req.Scripts = r.finder.scripts
	} else if req.Tree != "" {
		return nil, nil, errors.New("the request's tree has not been opened")
	}
	routings := make([]Routing, len(rows))
	for i := range rows {
		var err error
		routings[i], err = r.route(&rows[i])
		if err != nil {
			return nil, nil, fmt.Errorf("%s: %w", rows[i].Config, err)
		}
	}
	// A script that takes one point of a config takes them all, so that no curve is measured in two ways.
	for i := range rows {
		if script := req.scriptOf(rows[i].Point); script != nil && routings[i].Route == RouteRecipe && !rows[i].Multinode() {
			routings[i] = cmp.Or(r.takenOver[scriptUse{rows[i].Config, script.Path}], routings[i])
		}
	}
	return routings, r.warnings, nil
}

type router struct {
	req       *Request
	library   *recipes.Library
	finder    *scriptFinder // nil without a checkout
	takenOver map[scriptUse]Routing
	warnings  yamlfile.Problems
}

// A scriptUse stands for the points of a config that share a script.
type scriptUse struct{ config, script string }

func (r *router) route(row *inferencex.Row) (Routing, error) {
	switch {
	case row.Multinode():
		return r.req.gangRoute(r.library, gangPoint(row)), nil
	case r.finder == nil:
		return r.withoutCheckout(row.Point), nil
	}
	script, err := r.finder.find(row.Point)
	if err != nil {
		return Routing{}, err
	}
	// A diagnosis may run the point without speculation, which is another script.
	if _, err := r.finder.find(row.Without(job.SpecDecoding)); err != nil {
		return Routing{}, err
	}
	if script == nil {
		return r.withoutScript(row.Point), nil
	}
	if earlier, ok := r.takenOver[scriptUse{row.Config, script.Path}]; ok {
		return earlier, nil
	}
	routing, err := r.recipeOrScript(row.Point, script)
	if routing.Route == RouteScript {
		r.takeOver(row, script, routing)
	}
	return routing, err
}

func (r *router) withoutCheckout(point job.Point) Routing {
	recipe, err := r.req.choose(r.library, point)
	switch {
	case err != nil && r.req.Recipe != "":
		return Routing{Route: RouteRecipe, Source: r.req.Recipe} // a misspelt name is a mistake, and is never skipped
	case err != nil:
		return Routing{Route: RouteNone, Reason: err.Error()}
	case recipe.Name == recipes.ScriptRecipe:
		source := strings.Join(recipes.ScriptCandidates(point), " or ")
		return Routing{Route: RouteScript, Source: source, Reason: "each agent looks for it in its own checkout"}
	}
	return Routing{Route: RouteRecipe, Source: recipe.Name}
}

// withoutScript routes a point for which the checkout has no script.
func (r *router) withoutScript(point job.Point) Routing {
	recipe, err := r.req.choose(r.library, point)
	forced := r.req.Recipe != "" && r.req.Recipe != recipes.ScriptRecipe
	// A recipe whose script has been removed or renamed is as stale as one whose script has been edited.
	standsAlone := err == nil && recipe.Name != recipes.ScriptRecipe && len(recipe.Ports()) == 0
	if forced || standsAlone {
		return r.withoutCheckout(point)
	}
	return Routing{Route: RouteNone, Reason: missingScript(point).Error()}
}

func (r *router) recipeOrScript(point job.Point, script *Script) (Routing, error) {
	byScript := func(format string, args ...any) (Routing, error) {
		return Routing{Route: RouteScript, Source: script.Path, Reason: fmt.Sprintf(format, args...)}, nil
	}
	if r.req.Recipe == recipes.ScriptRecipe {
		return byScript("--recipe asks for it")
	}
	if r.req.Recipe != "" {
		return Routing{RouteRecipe, r.req.Recipe, "--recipe asks for it, so " + script.Path + " is not used"}, nil
	}
	recipe, err := r.req.choose(r.library, point)
	switch {
	case err != nil:
		return byScript("no recipe matches it")
	case len(recipe.Ports()) == 0 && r.req.supplies(recipe.Name):
		return Routing{RouteRecipe, recipe.Name, "it came with --recipes, so " + script.Path + " is not used"}, nil
	case len(recipe.Ports()) == 0:
		return byScript("recipe %s does not record what it was ported from", recipe.Name)
	}
	changed, err := r.changedSincePorts(recipe, script)
	if err != nil {
		return Routing{}, err
	}
	if len(changed) > 0 {
		return byScript("%s changed since recipe %s was ported", firstFew(changed), recipe.Name)
	}
	rendered, err := r.req.render(recipe, point, node.Facts{})
	if err == nil {
		err = rendered.Errors.Err()
	}
	if err != nil {
		return byScript("recipe %s cannot run it: %s", recipe.Name, oneLine(err))
	}
	return Routing{RouteRecipe, recipe.Name, script.Path + " and what it reads are as they were ported"}, nil
}

// changedSincePorts returns the changed files for the port that is closest to the checkout.
func (r *router) changedSincePorts(recipe *recipes.Recipe, script *Script) (fewest []string, err error) {
	for i, port := range recipe.Ports() {
		changed, err := r.finder.changedSince(port, script)
		if err != nil {
			return nil, err
		}
		if i == 0 || port.Script == script.Path && len(changed) <= len(fewest) {
			fewest = changed
		}
	}
	return fewest, nil
}

func (r *router) takeOver(row *inferencex.Row, script *Script, routing Routing) {
	r.takenOver[scriptUse{row.Config, script.Path}] = routing
	script.Configs = append(script.Configs, row.Config)
	if row.Scenario != job.Agentic {
		return // only the replay is a submodule, though every script's library names it
	}
	for _, path := range r.finder.reads[script.Path] {
		if r.req.Checkout.EmptySubmodule(path) {
			r.warnings.Notef(
				"the submodule %s is empty, and agentic scripts will fail to install it; run git submodule update --init", path)
		}
	}
}

// supplies reports whether a recipe came with the request, and not from the server's library.
func (req *Request) supplies(recipe string) bool {
	return slices.ContainsFunc(req.Recipes, func(f yamlfile.File) bool { return path.Base(f.Name) == recipe+".yaml" })
}

func firstFew(paths []string) string {
	const shown = 3
	if len(paths) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(paths[:shown], ", "), len(paths)-shown)
	}
	return strings.Join(paths, ", ")
}

func oneLine(err error) string { return strings.ReplaceAll(err.Error(), "\n", "; ") }
