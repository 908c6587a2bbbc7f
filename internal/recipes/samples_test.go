package recipes_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gpusweep/internal/plan"
	"gpusweep/internal/recipes"
	"gpusweep/internal/request"
	"gpusweep/internal/testrig"
)

var update = flag.Bool("update", false, "rewrite the expected plans in configs/recipes/samples")

// Each built-in recipe has a sample point, and the plan that is expected for it. After a change
// that is meant to alter plans, run `go test ./internal/recipes -update` and read the diff.
func TestSamplePlans(t *testing.T) {
	library := load(t)
	for _, name := range builtInNames(t) {
		t.Run(name, func(t *testing.T) {
			sample := filepath.Join(testrig.Root(), "configs", "recipes", "samples", name)
			recipe, err := library.Named(name)
			testrig.Check(t, err)
			if recipe.HasRoles() || name == recipes.ClientRecipe {
				return // the tests of package submission render these, for whole gangs
			}
			inputs, err := os.ReadFile(sample + ".point.json")
			testrig.Check(t, err)
			point, host, err := recipes.ParseInputs(inputs)
			testrig.Check(t, err)
			if chosen, err := library.Choose(point); err == nil && chosen != recipe {
				t.Errorf("the sample point matches the recipe %s better", chosen.Name)
			}
			got, err := renderRecipe(recipe, point, host, request.Tweaks{})
			testrig.Check(t, err)
			if telemetry := got.Workload.Telemetry; telemetry != nil {
				// The names of the metrics are the same for all of an engine's recipes, and would swamp the samples.
				got.Workload.Telemetry = &plan.Telemetry{
					Adapter: telemetry.Adapter, Prefixes: telemetry.Prefixes, MetricsPath: telemetry.MetricsPath,
				}
			}

			var text bytes.Buffer
			encoder := json.NewEncoder(&text)
			encoder.SetIndent("", "  ")
			encoder.SetEscapeHTML(false)
			testrig.Check(t, encoder.Encode(got.Print()))
			if *update {
				testrig.Check(t, os.WriteFile(sample+".plan.json", text.Bytes(), 0o644))
			}
			want, err := os.ReadFile(sample + ".plan.json")
			testrig.Check(t, err)
			if diff := cmp.Diff(string(want), text.String()); diff != "" {
				t.Errorf("the plan changed; if that is intended, run with -update (-want +got):\n%s", diff)
			}
		})
	}
}

// builtInNames lists the built-in recipes.
func builtInNames(t *testing.T) []string {
	var names []string
	for _, file := range builtIn(t) {
		dir, name := path.Split(file.Name)
		if dir != "fragments/" && dir != "acceptance/" && dir != "patches/" {
			names = append(names, strings.TrimSuffix(name, ".yaml"))
		}
	}
	return names
}
