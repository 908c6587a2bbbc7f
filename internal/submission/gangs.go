package submission

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"gpusweep/internal/inferencex"
	"gpusweep/internal/inferencex/amd"
	"gpusweep/internal/inferencex/srt"
	"gpusweep/internal/job"
	"gpusweep/internal/plan"
	"gpusweep/internal/recipes"
	"gpusweep/internal/recipes/gang"
	"gpusweep/internal/yamlfile"
)

// gangRoute says what would launch a multi-node point.
func (o Options) gangRoute(library *recipes.Library, point job.Point) Routing {
	ownScripts := map[string]string{"llmd-vllm": "llm-d", "tilert": "TileRT"}
	forced := o.Recipe != "" && o.Recipe != recipes.ScriptRecipe
	switch {
	case forced:
		return Routing{Route: RouteRecipe, Source: o.Recipe}
	case ownScripts[point.Framework] != "":
		reason := ownScripts[point.Framework] + " is launched by scripts of its own, which are not supported"
		return Routing{Route: RouteNone, Reason: reason}
	case srt.Reads(point):
		return Routing{Route: RouteSrtSlurm}
	}
	recipe, err := library.Choose(o.apply(point))
	switch {
	case err == nil:
		return Routing{Route: RouteRecipe, Source: recipe.Name}
	case amd.Reads(point):
		return Routing{Route: RouteAMD}
	}
	return Routing{Route: RouteNone, Reason: fmt.Sprintf(
		"the multi-node row has no CONFIG_FILE that names an srt-slurm recipe, AMD's files are not read for %s, "+
			"and no one recipe with roles matches it", point.Framework)}
}

// A gangRenderer renders the multi-node points of one request.
type gangRenderer struct {
	options  Options
	library  *recipes.Library
	checkout gang.Checkout
}

// with returns the renderer of one variant.
func (r *gangRenderer) with(variant job.Variant) *gangRenderer {
	return &gangRenderer{options: r.options.with(variant), library: r.library, checkout: r.checkout}
}

// A launched point is a multi-node point with its servers rendered.
type launched struct {
	*gang.Launch
	// client is the recipe that has the load's settings and the eval.
	client *recipes.Recipe
	tweaks recipes.Tweaks
}

// launch renders a point's servers for hosts, or for examples if they are nil.
func (r *gangRenderer) launch(point job.Point, files *gang.Reader, hosts []plan.Host) (*launched, error) {
	routing := r.options.gangRoute(r.library, point)
	point = r.options.apply(point)
	l := &launched{tweaks: r.options.tweaks(point)}
	var err error
	switch routing.Route {
	case RouteNone:
		return nil, errors.New(routing.Reason)
	case RouteSrtSlurm:
		point.MaxConc = 0 // the recipe has all of its sizes written out
		l.Launch, err = srt.Render(point, r.options.Image, files, hosts)
	case RouteAMD:
		l.Launch, err = amd.Render(point, files, hosts)
	default:
		l.client, err = r.library.Named(routing.Source)
		if err == nil {
			l.Launch, err = l.client.RenderGang(point, hosts)
		}
	}
	if err != nil {
		return nil, err
	}
	if l.client == nil {
		l.client, err = r.library.Named(recipes.GangClientRecipe)
		if err != nil {
			return nil, err
		}
	}
	return l, l.Tweak(l.tweaks.Env, l.tweaks.Flags)
}

// plans returns the plan of each member, with the head's load at one concurrency.
func (r *gangRenderer) plans(l *launched, conc int) ([]*plan.Plan, error) {
	client, err := l.client.RenderClient(l.Launch, conc, l.tweaks)
	if err != nil {
		return nil, err
	}
	l.Warnings.Merge(client.Warnings)
	l.Errors.Merge(client.Errors)
	forcedRecipe := r.options.Recipe == l.client.Name
	client.Experimental = client.Experimental || forcedRecipe || r.options.Image != ""
	client.Keep = plan.Seconds(r.options.Keep)
	return l.Plans(&client.Plan), nil
}

// A GangPlanner renders a multi-node job of one request for its hosts, which are as many as the
// job's Needs.Gang.Members and in that order. It returns a plan for each host.
type GangPlanner func(j *job.Job, hosts []plan.Host) ([]*plan.Plan, error)

// GangPlanner returns the planner of a prepared request, which has copies of all the files that it reads.
func (req *Request) GangPlanner() GangPlanner {
	library, loadErr := recipes.Open(req.Recipes)
	ofSweep := &gangRenderer{options: req.Options, library: library, checkout: req.Copies}
	return func(j *job.Job, hosts []plan.Host) ([]*plan.Plan, error) {
		if loadErr != nil {
			return nil, loadErr
		}
		if !j.Point.Multinode() || len(hosts) == 0 {
			return nil, errors.New("a gang's plans need a multi-node job and its hosts")
		}
		renderer := ofSweep.with(j.Variant)
		l, err := renderer.launch(j.Point, &gang.Reader{Checkout: renderer.checkout}, hosts)
		if err != nil {
			return nil, err
		}
		plans, err := renderer.plans(l, j.Point.Conc)
		if err != nil {
			return nil, err
		}
		launch, err := renderer.launchHash(j)
		if err != nil {
			return nil, err
		}
		for _, member := range plans {
			member.Launch = launch
		}
		return plans, nil
	}
}

// A gangRow is a multi-node row of a request.
type gangRow struct {
	*inferencex.Row
	// narrowed says that the selection has left out some of the row's concurrencies, or may have.
	narrowed bool
	// varied says that the submitter named the concurrencies.
	varied bool
}

// concs returns the concurrencies to run on a launch. A recipe's own list wins over the row's labels.
func (row gangRow) concs(l *launched) []int {
	switch {
	case l.Point.EvalOnly && row.EvalAllConcs:
		return row.Concs
	case l.Point.EvalOnly || l.Point.Scenario == job.Agentic:
		return []int{l.Point.Conc}
	case l.Concs == nil || row.varied:
		return sortedSet(row.Concs)
	}
	concs := sortedSet(l.Concs)
	selected := slices.DeleteFunc(slices.Clone(concs), func(conc int) bool { return !slices.Contains(row.Concs, conc) })
	if row.narrowed && slices.Equal(selected, sortedSet(row.Concs)) {
		return selected
	}
	if !slices.Equal(concs, sortedSet(row.Concs)) {
		l.Warnings.Addf(row.Pos, "conc-mismatch: the row lists the concurrencies %v, but %s has %v, which are what run",
			row.Concs, l.Recipe, l.Concs)
	}
	return concs
}

func sortedSet(numbers []int) []int { return slices.Compact(slices.Sorted(slices.Values(numbers))) }

// check turns a row into its jobs, by rendering the plans of each, and fills in its outcome.
func (r *gangRenderer) check(row gangRow, out *outcome, used *usage) error {
	var refused yamlfile.Problems
	for _, point := range launchesOf(row.Row) {
		files := &gang.Reader{Checkout: r.checkout}
		l, err := r.launch(point, files, nil)
		if err != nil {
			return renderError{inRow(row.Row, yamlfile.ProblemsOf(err)).Err()}
		}
		out.routing.Source = cmp.Or(out.routing.Source, l.Recipe)
		out.used = out.used.With(files.Used...)
		arm := l.arm(files.Used)
		for _, conc := range row.concs(l) {
			checked, err := r.job(row.Row, l, arm, conc, used)
			if err != nil {
				return err
			}
			out.jobs = append(out.jobs, checked)
		}
		refused.Merge(inRow(row.Row, l.Errors))
		out.warnings.Merge(inRow(row.Row, l.Warnings))
	}
	out.incomplete = refused != nil && out.routing.Route == RouteSrtSlurm
	return refused.Err()
}

// job returns the job of a launch at one concurrency.
func (r *gangRenderer) job(row *inferencex.Row, l *launched, arm string, conc int, used *usage) (job.Job, error) {
	plans, err := r.plans(l, conc)
	if err != nil {
		return job.Job{}, renderError{inRow(row, yamlfile.ProblemsOf(err)).Err()}
	}
	head := plans[l.HeadIndex] // which has the largest plan
	used.addPlan(head)
	if err := checkPlanSize(head); err != nil {
		return job.Job{}, rowError(row, err)
	}
	checked := r.options.newJob(row, head.Point, gangNeeds(plans))
	checked.Recipe = l.Recipe
	checked.Arm = arm
	return checked, nil
}

// inRow names a row's config in problems, and puts those that have no place at the config's first row.
func inRow(row *inferencex.Row, problems yamlfile.Problems) yamlfile.Problems {
	var named yamlfile.Problems
	for _, problem := range problems {
		if problem.File == "" {
			problem.Pos = yamlfile.Pos{File: row.Pos.File}
		}
		named.Addf(problem.Pos, "%s: %s", row.Config, problem.Message)
	}
	return named
}

// gangNeeds returns what every member must meet, so that hosts can take any place in the gang.
func gangNeeds(plans []*plan.Plan) job.Needs {
	needs := plans[0].Needs
	needs.Inputs = nil
	for _, p := range plans {
		needs.GPUs = max(needs.GPUs, p.Needs.GPUs)
		for _, input := range p.Needs.Inputs {
			if !slices.Contains(needs.Inputs, input) {
				needs.Inputs = append(needs.Inputs, input)
			}
		}
	}
	return needs
}

// arm identifies the point apart from its concurrency, at the present content of the files that it is read from.
func (l *launched) arm(files gang.Copies) string {
	point := l.Point
	if point.Scenario == job.Agentic {
		point.MaxConc = 0 // an agentic row has one concurrency, so this is that again
	}
	hash := sha256.New()
	hash.Write([]byte(l.client.Arm(point, l.Patches, l.tweaks)))
	_ = json.NewEncoder(hash).Encode(files) // plain data into a hash
	return fmt.Sprintf("%.6x", hash.Sum(nil))
}

// DescribeGangs renders a multi-node row for example hosts. It returns a description of each
// launch, with the head's load at the lowest concurrency, and what lint found.
func (req *Request) DescribeGangs(library *recipes.Library, row *inferencex.Row) ([]*gang.Description, yamlfile.Problems, error) {
	renderer := req.gangRenderer(library)
	var descriptions []*gang.Description
	var findings yamlfile.Problems
	for _, point := range launchesOf(row) {
		l, err := renderer.launch(point, &gang.Reader{Checkout: renderer.checkout}, nil)
		if err != nil {
			return nil, nil, inRow(row, yamlfile.ProblemsOf(err)).Err()
		}
		concs := req.gangRow(row).concs(l)
		plans, err := renderer.plans(l, concs[0])
		if err != nil {
			return nil, nil, err
		}
		description, err := l.Describe(concs, plans)
		if err != nil {
			return nil, nil, err
		}
		descriptions = append(descriptions, description)
		findings.Merge(inRow(row, slices.Concat(l.Errors, l.Warnings)))
	}
	return descriptions, findings, nil
}
