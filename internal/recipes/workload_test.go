package recipes_test

import (
	"testing"

	"gpusweep/internal/node"
	"gpusweep/internal/plan"
	"gpusweep/internal/request"
	"gpusweep/internal/testrig"
)

func TestSubmissionCanChooseTheTraces(t *testing.T) {
	r, err := load(t, recipe("load: {corpus: generated, max-context: 4000}")).Choose(point())
	testrig.Check(t, err)
	for given, want := range map[string]string{
		"/data/my traces": "/data/my traces",
		"/${HF_TOKEN}":    plan.Literal("/${HF_TOKEN}"),
		"org/traces":      plan.DatasetsDir + "/traces",
		"../traces":       "",
	} {
		got, err := renderRecipe(r, point(), node.Facts{}, request.Tweaks{Traces: given})
		if want == "" {
			testrig.WantError(t, err, "neither an absolute path")
			continue
		}
		testrig.Check(t, err)
		if got.Workload.Traces != want || !got.Shortened {
			t.Errorf("%s is read from %s, and shortened is %v", given, got.Workload.Traces, got.Shortened)
		}
	}
}
