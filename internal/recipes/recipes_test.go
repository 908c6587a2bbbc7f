package recipes_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gpusweep/configs"
	"gpusweep/internal/inferencex/script"
	"gpusweep/internal/job"
	"gpusweep/internal/launch"
	"gpusweep/internal/node"
	"gpusweep/internal/plan"
	"gpusweep/internal/recipes"
	"gpusweep/internal/request"
	"gpusweep/internal/testrig"
	"gpusweep/internal/yamlfile"
)

func builtIn(t *testing.T) []yamlfile.File {
	files, err := recipes.ReadDir(configs.Recipes())
	testrig.Check(t, err)
	return files
}

func load(t *testing.T, extra ...yamlfile.File) *recipes.Library {
	t.Helper()
	library, err := recipes.Load(append(builtIn(t), extra...))
	testrig.Check(t, err)
	return library
}

func point() job.Point {
	return job.Point{
		Model: "org/M", ModelPrefix: "m", Framework: "test", Runner: "cluster:b300-nv", Scenario: job.Agentic,
		SpecDecoding: "none", TP: 4, PP: 1, DCP: 1, PCP: 1, EP: 1, Conc: 6, Duration: 3600,
	}
}

// recipe returns a file whose body starts on line 3.
func recipe(body string) yamlfile.File {
	return yamlfile.File{Name: "r.yaml", Content: "match: {framework: test}\nengine: vllm\n" + body}
}

func render(t *testing.T, body string, p job.Point) (*rendered, error) {
	t.Helper()
	library, err := recipes.Load(append(builtIn(t), recipe(body)))
	if err != nil {
		return nil, err
	}
	r, err := library.Choose(p)
	testrig.Check(t, err)
	return renderRecipe(r, p, node.Facts{}, request.Tweaks{})
}

func TestValues(t *testing.T) {
	for _, tc := range []struct {
		body string
		want []string
	}{
		{`flags: {--a: true, --b: false, --c: "true", --d: "", --e: 0.90}`, []string{"--a", "--c", "true", "--d", "", "--e", "0.90"}},
		{`flags: {--a: {x: 6000.0, y: "true", z: 1_287_416_446_976, gone: null}}`, []string{"--a", `{"x":6000.0,"y":"true","z":1287416446976}`}},
		{`flags: {--a: "$(div(2 * conc, tp))", --b: "c$(conc)x$(tp)", --c: $(conc > 9)}`, []string{"--a", "3", "--b", "c6x4"}},
		{`flags: {--a: "$(concat(steps(4, 12, 4), powers_of_two(13, 64)))"}`, []string{"--a", "[4,8,12,16,32,64]"}},
		{"vars: {k: '$(conc <= 8 ? 7 : 3)', n: $(k + 1)}\nflags: {--a: $(n)}", []string{"--a", "8"}},
		{"flags: {--a: 1, --b: 1}\nwhen: [{if: tp > 4, flags: {--a: 2}, else: {flags: {--b: null}}}]", []string{"--a", "1"}},
	} {
		got, err := render(t, tc.body, point())
		testrig.Check(t, err)
		argv := got.Server().Argv[slices.Index(got.Server().Argv, "--tensor-parallel-size")+2:]
		if diff := cmp.Diff(tc.want, argv); diff != "" {
			t.Errorf("%s:\n%s", tc.body, diff)
		}
	}
}

func TestMistakesAreLocated(t *testing.T) {
	for body, want := range map[string]string{
		"flag: {}": `r.yaml:3:1: unknown field "flag"; did you mean "flags"?`,
		"when: [{if: tp > 8, flags: {--a: $(cnc)}}]":         `r.yaml:3:34: cnc: unknown name cnc; did you mean "conc"?`,
		"when: [{if: tp}]":                                   "expected bool",
		"flags: {--a: $(tp + model)}":                        "mismatched types",
		"flags: {--a: $(tp}":                                 "is not closed",
		"flags: {--a: '${HOME}'}":                            "not a placeholder",
		"flags: {a: 1}":                                      "is not a flag",
		"flags: {--served_model_name: x}":                    "comes from the config's model",
		"flags: {--a: $(1..100000000)}":                      "memory budget exceeded",
		"flags: {--a: '$(all(1..9, {true}))'}":               "may not loop",
		"flags: {--a: $(now())}":                             "unknown name now",
		"flags: {--a: $(tp / isl)}":                          "not a usable value",
		"vars: {a: $(b), b: 1}":                              "unknown name b",
		"vars: {tp: 1}":                                      "must be a new name",
		"use: [rcom]":                                        `did you mean "rocm"?`,
		"speculation: {curve: kimi-k3}":                      `did you mean "kimi-k3-dspark"?`,
		"require: [{that: tp == 8, because: it is too big}]": "r.yaml:3:18: the recipe requires tp == 8, because it is too big",
		"offload: {x: {connector: simple, extra: {cpu_bytes_to_use: 1}}}": "comes from the config's dram-utilization",
	} {
		t.Run(body, func(t *testing.T) {
			_, err := render(t, body, point())
			testrig.WantError(t, err, want)
		})
	}
}

func TestBudgetIsDividedOnceAndNeverExceeded(t *testing.T) {
	for _, tc := range []struct {
		offload string
		dpAttn  bool
		want    string
		shm     int64
	}{
		{"{connector: simple}", false, `"cpu_bytes_to_use":1424000000000`, 0},
		{"{connector: simple}", true, `"cpu_bytes_to_use":356000000000`, 0},
		{"{connector: simple, per-rank: true}", false, `"cpu_bytes_to_use_per_rank":356000000000`, 0},
		{"{connector: lmcache, sidecar: {--shm-name: ''}}", false, "--l1-size-gb 1326", 0},
		{"{connector: lmcache, per-rank: true}", false, "--l1-size-gb 331", 4 * (331 << 30 * 10 / 9)},
	} {
		p := point()
		p.Backend, p.DRAMGB, p.DPAttn = &job.Component{Name: "x"}, 1424, tc.dpAttn
		got, err := render(t, "offload: {x: "+tc.offload+"}", p)
		testrig.Check(t, err)
		testrig.WantText(t, got.Script(), tc.want)
		if want := (job.Needs{GPUs: 4, DRAM: 1424e9, Shm: tc.shm}); got.Needs.GPUs != want.GPUs || got.Needs.DRAM != want.DRAM || got.Needs.Shm != want.Shm || got.Needs.RDMA != want.RDMA {
			t.Errorf("%s needs %+v, want %+v", tc.offload, got.Needs, want)
		}
	}
}

func TestConfigValueStaysOneArgument(t *testing.T) {
	p := point()
	p.Model = `a b'; $(tp) ${PORT} "c"`
	got, err := render(t, "flags: {--x: $(model)}", p)
	testrig.Check(t, err)
	arg, err := plan.Expand(got.Server().Argv[len(got.Server().Argv)-1], func(string) (string, error) { return "filled", nil })
	if err != nil || arg != p.Model {
		t.Errorf("the server gets %q (%v), want %q", arg, err, p.Model)
	}
}

func TestMostSpecificRecipeWins(t *testing.T) {
	variant := func(name, field string) yamlfile.File {
		return yamlfile.File{Name: name, Content: strings.Replace(recipe("").Content, "}", ", "+field+"}", 1)}
	}
	r, err := load(t, recipe(""), variant("b300.yaml", "gpu: b300"), variant("h100.yaml", "gpu: h100")).Choose(point())
	if err != nil || r.Name != "b300" {
		t.Errorf("chose %+v (%v), want b300", r, err)
	}
	_, err = load(t, variant("b300.yaml", "gpu: b300"), variant("m.yaml", "model-prefix: m")).Choose(point())
	testrig.WantError(t, err, "recipes b300 and m match equally well")
	_, err = load(t).Choose(point())
	testrig.WantError(t, err, "no recipe matches model-prefix m", "gpu b300")
}

func TestArmIgnoresOnlyConcurrency(t *testing.T) {
	arm := func(body string, change func(*job.Point)) string {
		p := point()
		change(&p)
		r, err := load(t, recipe(body)).Named("r")
		testrig.Check(t, err)
		return r.Arm(p, nil, request.Tweaks{})
	}
	base := arm("", func(*job.Point) {})
	if arm("", func(p *job.Point) { p.Conc++ }) != base {
		t.Error("concurrency changed the arm")
	}
	if arm("", func(p *job.Point) { p.Image = "new" }) == base || arm("env: {A: 1}", func(*job.Point) {}) == base {
		t.Error("an edit kept the arm")
	}
	withCurve := func(length string) string {
		curve := yamlfile.File{Name: "acceptance/own.yaml", Content: "own: [" + length + "]"}
		r, err := load(t, recipe("speculation: {curve: own}"), curve).Named("r")
		testrig.Check(t, err)
		return r.Arm(point(), nil, request.Tweaks{})
	}
	if withCurve("1.5") == withCurve("1.6") {
		t.Error("an edit to the curve kept the arm")
	}
}

// A rendered recipe is the plan of a single-node point, with what lint found.
type rendered struct {
	*plan.Plan
	Errors, Warnings yamlfile.Problems
}

func renderRecipe(r *recipes.Recipe, p job.Point, host node.Facts, tweaks request.Tweaks) (*rendered, error) {
	read := r.Reader(tweaks)
	if r.RunsScript() {
		read = script.Source{}.Reader(read)
	}
	spec, err := launch.Read(read, launch.Request{Point: p, Facts: host, Overrides: launch.OverridesOf(tweaks)})
	if err != nil {
		return nil, err
	}
	plans, err := spec.Plans(p.Conc)
	if err != nil {
		return nil, err
	}
	return &rendered{Plan: plans[0], Errors: slices.Concat(spec.Errors, spec.Missing), Warnings: spec.Warnings}, nil
}
