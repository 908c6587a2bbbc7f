package recipes_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"gpusweep/internal/recipes"
	"gpusweep/internal/testrig"
)

// A goldenPoint is what one of InferenceX's scripts launches, with its known defects.
type goldenPoint struct {
	ID     string
	Inputs json.RawMessage
	Plan   struct {
		Outcome   string
		Server    goldenProcess
		Sidecars  []goldenProcess
		Downloads []struct{ Repo string }
		Installs  []struct {
			Packages, Options []string
			FindLinks         string `json:"find-links"`
		}
		ImportChecks []string `json:"import_checks"`
	}
	Defects []struct {
		Rule, Where         string
		Upstream, Corrected json.RawMessage
	}
}

type goldenProcess struct {
	Argv  []string
	Env   map[string]string
	Unset []string
}

func TestPlansMatchInferenceXScripts(t *testing.T) {
	library := load(t)
	for _, script := range []string{"pr2228-kimik2.5_fp4_b300_mtp", "pr2635-kimik3_fp4_mi355x_mtp"} {
		for _, golden := range testrig.ReadJSON[struct{ Points []goldenPoint }](t, testrig.Shared(t, "launch", script+".json")).Points {
			t.Run(script+"/"+golden.ID, func(t *testing.T) {
				point, host, err := recipes.ParseInputs(golden.Inputs)
				testrig.Check(t, err)
				recipe, err := library.Choose(point)
				testrig.Check(t, err)
				got, err := recipe.Render(point, host)
				if golden.Plan.Outcome == "rejected" {
					testrig.WantError(t, err, recipe.Name+".yaml:")
					return
				}
				testrig.Check(t, err)
				golden.compare(t, got)
			})
		}
	}
}

func (g goldenPoint) compare(t *testing.T, got *recipes.Rendered) {
	same := func(what string, want, got any) {
		if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
			t.Errorf("%s (-want +got):\n%s", what, diff)
		}
	}
	want := append([]goldenProcess{g.Plan.Server}, g.Plan.Sidecars...)
	if len(got.Sidecars) != len(g.Plan.Sidecars) {
		t.Fatalf("%d sidecars, want %d", len(got.Sidecars), len(g.Plan.Sidecars))
	}
	for i, process := range slices.Insert(got.Sidecars, 0, got.Server) {
		same(process.Name+" flags", g.corrected(want[i].Argv, i == 0), flagsOf(process.Argv))
		// Our sidecars get the server's environment; a script's get what it has exported so far.
		maps.Copy(want[i].Env, g.Plan.Server.Env)
		same(process.Name+" environment", want[i].Env, process.Env)
		same(process.Name+" unset", want[i].Unset, process.Unset)
	}

	var wantRepos, gotRepos []string
	for _, d := range g.Plan.Downloads {
		wantRepos = append(wantRepos, d.Repo)
	}
	for _, d := range got.Downloads {
		gotRepos = append(gotRepos, d.Repo)
	}
	same("downloads", wantRepos, gotRepos)

	steps := fmt.Sprint(got.Prepare)
	testrig.WantText(t, steps, g.Plan.ImportChecks...)
	for _, i := range g.Plan.Installs {
		testrig.WantText(t, steps, slices.Concat(i.Packages, i.Options, []string{i.FindLinks})...)
	}
	same("installs", len(g.Plan.Installs), strings.Count(steps, "pip install"))
}

// corrected returns a script's flags with its defects put right.
func (g goldenPoint) corrected(argv []string, server bool) map[string]string {
	flags := flagsOf(argv)
	for _, d := range g.Defects {
		switch {
		case d.Rule == "parsers-missing" && server:
			flags["--tool-call-parser"], flags["--reasoning-parser"] = "kimi_k2", "kimi_k2"
		case d.Rule == "synthetic-in-eval":
			delete(flags, "--speculative-config.rejection_sample_method")
			delete(flags, "--speculative-config.synthetic_acceptance_length")
		case d.Corrected != nil:
			for name := range flags {
				if strings.HasSuffix(name, d.Where) {
					flags[name] = string(d.Corrected)
				}
			}
		}
	}
	return flags
}

// ours matches the bind addresses and ports, which need not be InferenceX's.
var ours = regexp.MustCompile(`(^--|[-.])(host|port)$`)

// flagsOf flattens a command line: the keys of a JSON value become dotted flags.
func flagsOf(argv []string) map[string]string {
	flags, name := map[string]string{}, "command"
	var add func(name, value string)
	add = func(name, value string) {
		var object map[string]json.RawMessage
		if json.Unmarshal([]byte(value), &object) == nil {
			for key, inner := range object {
				add(name+"."+key, string(inner))
			}
		} else if flags[name] += value; ours.MatchString(name) {
			flags[name] = "ours"
		}
	}
	for i, arg := range argv {
		switch {
		case !strings.HasPrefix(arg, "--"):
			add(name, arg)
		case i+1 == len(argv) || strings.HasPrefix(argv[i+1], "--"):
			flags[arg] = "(switch)"
		default:
			name = arg
		}
	}
	return flags
}
