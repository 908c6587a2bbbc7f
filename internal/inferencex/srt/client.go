package srt

import (
	"cmp"
	"maps"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"gpusweep/internal/inferencex/repo"
	"gpusweep/internal/inferencex/script"
	"gpusweep/internal/job"
	"gpusweep/internal/launch"
	"gpusweep/internal/plan"
	"gpusweep/internal/request"
	"gpusweep/internal/tree"
)

const (
	// InferenceX's workflows allow a job this long.
	fixedTimeout   = 8 * time.Hour
	agenticTimeout = 13 * time.Hour

	// resultName is what a client is told to call its result.
	resultName = "result"
	// withSettings is given the tree and then the words of env. It starts a command as InferenceX's launcher would.
	withSettings = `cd "$0" && source ` + script.RuntimeSettings + ` && exec env "$@"`
	lmEval       = "lm-eval"
)

// vendorEvals write their scores as lm-eval does. InferenceX holds them to no minimum.
var vendorEvals = []string{"kimi-vendor", "minimax-vendor"}

// A Client runs a recipe's own benchmark command and eval, unchanged, from a sweep's tree.
type Client struct {
	// Tree is empty if the sweep has none, or if the native client is asked for.
	Tree    tree.Hash
	Scripts request.Scripts
	Files   *repo.Reader
	request.Tweaks
}

// Replace puts the recipe's own client in the place of the native one that a launch has been given, if the recipe
// has one and there is a tree to run it from. Otherwise it reports what the native client would not follow.
func (c Client) Replace(spec *launch.Spec) error {
	custom := spec.Load.Custom
	if custom == nil {
		return nil
	}
	if c.Tree == "" {
		spec.Errors.Merge(custom.Unfollowed)
		if framework := spec.Point.EvalFramework; evaluates(spec.Point) && framework != "" && framework != lmEval {
			spec.Errors.Addf(custom.Pos, "the eval %s runs only with the checkout's own client; "+
				"submit with --no-evals, or from the checkout without --driver native", framework)
		}
		return nil
	}
	c.check(spec)
	run, err := c.describe(spec)
	if err != nil {
		return err
	}
	mount := plan.Mount{Source: plan.Workspace, Target: plan.CustomMount}
	if !slices.Contains(spec.Mounts, mount) {
		spec.Mounts = append(spec.Mounts, mount)
	}
	spec.Needs.Container = spec.Needs.Container || run.FixedPaths
	// InferenceX starts a single node's server anew for each concurrency, whose prompts repeat those of the last.
	spec.ServesWholeRow = spec.ServesWholeRow && spec.Point.Multinode()
	spec.Load.AIPerfArgs = nil // the client works them out itself
	native := spec.Client
	spec.Client = func(conc int) (*plan.Plan, error) {
		p, err := native(conc)
		if err != nil {
			return nil, err
		}
		return c.plan(spec, conc, run, p), nil
	}
	return nil
}

func evaluates(p job.Point) bool { return p.RunEval || p.EvalOnly }

// check refuses what the recipe's own client cannot be told, or whose outcome could not be read.
func (c Client) check(spec *launch.Spec) {
	point, pos := spec.Point, spec.Load.Custom.Pos
	if c.Traces != "" && point.Scenario == job.Agentic && !point.EvalOnly {
		spec.Errors.Addf(pos, "the recipe's own client chooses its traces, so --traces needs --driver native")
	}
	if counted := countedGPUs(point); point.Scenario == job.Agentic && !point.EvalOnly && counted != point.GPUs() {
		spec.Errors.Addf(pos, "the recipe's own client would divide its throughput by %d GPUs, and the launch has %d; "+
			"submit with --driver native", counted, point.GPUs())
	}
	framework := cmp.Or(point.EvalFramework, lmEval)
	if evaluates(point) && framework != lmEval && !slices.Contains(vendorEvals, framework) {
		spec.Errors.Addf(pos, "the scores of the eval %q cannot be read; submit with --no-evals", framework)
	}
}

// countedGPUs is how many GPUs InferenceX's replay works out from the sizes that it is told.
func countedGPUs(p job.Point) int {
	if !p.Multinode() {
		return p.TP * p.PP * p.PCP
	}
	side := func(w *job.Workers) int { return w.Count * w.TP * w.PP * w.PCP * max(w.DWDP, 1) }
	return side(p.Prefill) + side(p.Decode)
}

// treePath matches a script of the tree in a command.
var treePath = regexp.MustCompile(plan.CustomMount + `/((?:[\w-]+/)*[\w.-]+\.(?:sh|py))\b`)

// describe looks in the tree for the scripts that the commands name.
func (c Client) describe(spec *launch.Spec) (plan.CustomRun, error) {
	run := plan.CustomRun{Timeout: plan.In(fixedTimeout)}
	if spec.Point.Scenario == job.Agentic {
		run.Timeout = plan.In(agenticTimeout)
	}
	missing := func(path string) {
		spec.Missing.Notef("missing-client: the checkout has no %s, which a recipe's own client needs; "+
			"--driver native uses gpusweep's", path)
	}
	if settings := c.Scripts[script.RuntimeSettings]; settings != nil {
		run.Content = string(settings.Fingerprint)
	} else {
		missing(script.RuntimeSettings)
	}
	var words []string
	if !spec.Point.EvalOnly {
		words = append(words, spec.Load.Custom.Command)
	}
	if evaluates(spec.Point) {
		words = append(words, evalCommand(spec)...)
	}
	for _, match := range treePath.FindAllStringSubmatch(strings.Join(words, " "), -1) {
		file, err := c.Files.Use(request.Location{Repo: request.InferenceX, Path: match[1]})
		switch {
		case err != nil:
			return run, err
		case file == nil:
			missing(match[1])
		case plan.NamesFixedPaths(string(file.Content)):
			run.FixedPaths = true
		}
	}
	return run, nil
}

// evalCommand returns the recipe's post_eval, or else the one that InferenceX's launcher would give it.
func evalCommand(spec *launch.Spec) []string {
	argv := spec.Load.Custom.Eval
	switch {
	case len(argv) > 0:
	case spec.Point.Multinode():
		argv = []string{
			"bash", "{infmax_workspace}/benchmarks/multi_node/srt_eval.sh", "{endpoint}", "{infmax_workspace}",
		}
	default:
		argv = []string{
			"bash", "{infmax_workspace}/benchmarks/single_node/srt_eval.sh", "{endpoint}", "/logs/infx-eval-exit-code",
		}
	}
	fill := strings.NewReplacer("{infmax_workspace}", plan.CustomMount, "{endpoint}", spec.Load.URL)
	filled := make([]string, len(argv))
	for i, word := range argv {
		filled[i] = fill.Replace(plan.Literal(word))
	}
	return filled
}

// plan returns the head's plan at a concurrency. Of the native client's it keeps the limits and the marks.
func (c Client) plan(spec *launch.Spec, conc int, run plan.CustomRun, native *plan.Plan) *plan.Plan {
	point := spec.Point
	point.Conc = conc
	run.Results = []string{
		resultName + ".json",
		resultName + "_conc" + strconv.Itoa(conc) + ".json",
		"sa-bench_isl_*/results_concurrency_" + strconv.Itoa(conc) + "_gpus_*.json",
	}
	p := &plan.Plan{Provenance: native.Provenance, Workload: native.Workload, Eval: native.Eval}
	p.Driver = job.DriverScript
	p.Tree = c.Tree
	w := &p.Workload
	w.Custom = &run
	w.Client = nil

	workflow := script.WorkflowEnv(point, w.Warmup, c.EvalLimit)
	for name, text := range workflow {
		workflow[name] = plan.Literal(text)
	}
	own := ownVariables(spec, point, workflow)
	maps.Copy(workflow, launcherVariables(spec, point))
	// start gives the variables in their order: the workflow's, those of the tree's settings, and then the recipe's.
	start := func(command ...string) []string {
		return slices.Concat([]string{"bash", "-c", withSettings, plan.CustomMount}, assignments(own), command)
	}

	if !point.EvalOnly {
		w.Kind = plan.Custom
		command := plan.Literal(spec.Load.Custom.Command)
		w.Client = &plan.Process{Name: "the recipe's client", Argv: start("bash", "-lc", command), Env: workflow}
		if point.Scenario == job.Agentic {
			corpus := plan.Download{Repo: w.Corpus, Type: "dataset", Timeout: plan.In(launch.DownloadTimeout)}
			p.EngineDownloads = []plan.Download{corpus}
		}
	}
	if p.Eval != nil {
		own["MODEL_NAME"] = spec.Load.Model
		own["EVAL_CONC"] = strconv.Itoa(conc)
		p.Eval.Commands = [][]string{slices.Concat([]string{"env"}, assignments(workflow), start(evalCommand(spec)...))}
		p.Eval.Format = plan.LMEval
		p.Eval.Dir = "" // the top of the tree
		if point.Multinode() {
			p.Eval.Dir = plan.ResultDir + "/eval_results"
		}
		if slices.Contains(vendorEvals, point.EvalFramework) {
			p.Eval.Name = cmp.Or(point.EvalSuite, point.EvalFramework)
			p.Eval.Minimum = 0
		}
	}
	return p
}

// launcherVariables returns what today's workflows and srt-slurm tell a client, beyond what a script was told.
func launcherVariables(spec *launch.Spec, point job.Point) map[string]string {
	host, port, _ := net.SplitHostPort(addressOf(spec.Load.URL)) // a launch's URL has a port
	env := map[string]string{
		"EVAL_FRAMEWORK":             plan.Literal(cmp.Or(point.EvalFramework, lmEval)),
		"EVAL_SUITE":                 plan.Literal(point.EvalSuite),
		"THINKING_MODE":              "thinking_on",
		"USE_CHAT_TEMPLATE":          strconv.FormatBool(spec.Load.Chat || point.Multinode()),
		"INFMAX_CONTAINER_WORKSPACE": plan.CustomMount,
		"MODEL_PATH":                 plan.ModelPath,
		"PORT":                       port,
		"SRT_FRONTEND_HOST":          host,
		"SRT_FRONTEND_PORT":          port,
		"SRTCTL_FRONTEND_TYPE":       plan.Literal(spec.Load.Custom.Frontend),
	}
	if point.Multinode() {
		env["CONC_LIST"] = strconv.Itoa(point.Conc)
	}
	add := func(name, item string) { env[name] = strings.TrimPrefix(env[name]+","+item, ",") }
	for i, endpoint := range spec.Head.Metrics {
		add("AIPERF_SERVER_METRICS_URLS", endpoint.URL)
		sameWorker := func(e plan.Endpoint) bool { return e.Role == endpoint.Role && e.Worker == endpoint.Worker }
		if !slices.ContainsFunc(spec.Head.Metrics[:i], sameWorker) { // its leader comes first
			role := "SRT_" + strings.ToUpper(string(endpoint.Role))
			add(role+"_ENDPOINTS", addressOf(endpoint.URL))
			add(role+"_IPS", spec.Hosts[endpoint.Member].Address)
		}
	}
	return env
}

// pointVariables say what is measured. A grid, a search or an option may have changed it since the recipe was bound.
var pointVariables = repo.Globs{
	"CONC", "ISL", "OSL", "DURATION", "RUN_EVAL", "EVAL_ONLY", "FRAMEWORK", "MODEL_PREFIX", "PRECISION", "IMAGE",
	"TP", "*_SIZE", "DP_ATTENTION", "GPU_COUNT", "PREFILL_*", "DECODE_*", "AIPERF_WARMUP_REQUESTS_PER_LANE",
}

// ownVariables returns those that win over the tree's settings: the recipe's, and over them the job's.
func ownVariables(spec *launch.Spec, point job.Point, workflow map[string]string) map[string]string {
	env := maps.Clone(spec.Load.Custom.Env)
	for name, value := range workflow {
		if pointVariables.Match(name) {
			env[name] = value
		}
	}
	if _, set := env["CONC_LIST"]; set {
		env["CONC_LIST"] = env["CONC"]
	}
	env["IS_MULTINODE"] = strconv.FormatBool(point.Multinode()) // by which a replay counts its GPUs
	env["RESULT_FILENAME"] = resultName
	env["RESULT_DIR"] = launch.LogDir
	if point.Scenario == job.Agentic {
		env["RESULT_DIR"] = launch.LogDir + "/agentic"
		env["AGENTIC_OUTPUT_DIR"] = launch.LogDir
	}
	// The runner measures power, and requires it where the row does.
	env["ENABLE_AGENTX_POWER"] = "0"
	env["REQUIRE_POWER"] = "0"
	return env
}

// addressOf returns the HOST:PORT of a URL, whose port may be a placeholder.
func addressOf(url string) string {
	address, _, _ := strings.Cut(strings.TrimPrefix(url, "http://"), "/")
	return address
}

func assignments(env map[string]string) []string {
	words := make([]string, 0, len(env))
	for _, name := range slices.Sorted(maps.Keys(env)) {
		words = append(words, name+"="+env[name])
	}
	return words
}
