package submission_test

import (
	"encoding/json"
	"slices"
	"testing"

	"gpusweep/internal/job"
	"gpusweep/internal/request"
	"gpusweep/internal/strategy"
	"gpusweep/internal/submission"
	"gpusweep/internal/testrig"
)

func vary(name string, values ...string) []request.Axis {
	return []request.Axis{{Name: name, Values: values}}
}

var sloSearch = request.Spec{SLO: &request.SLO{Objective: "p90 ttft < 2s"}}

func TestEachCellOfAGridIsAnArmOfItsOwn(t *testing.T) {
	options := request.Options{Vary: slices.Concat(vary("--max-num-seqs", "8", "16"), vary("image", "a", "b")), Repeat: 2}
	prepared := prepare(t, draft(config("c", agentic(plain("1, 2, 4"))), options))
	jobsOfArm := map[string]int{}
	for _, j := range prepared.Jobs {
		jobsOfArm[j.Arm]++
		if j.Point.Image != j.Variant.Value("image") {
			t.Errorf("the variant %s has the image %s", j.Variant, j.Point.Image)
		}
	}
	if len(jobsOfArm) != 4 || len(prepared.Jobs) != 24 {
		t.Errorf("the arms have %v jobs", jobsOfArm)
	}
}

func TestQuestionsThatAreRefused(t *testing.T) {
	bisection := request.Spec{Bisect: &request.Bisection{Images: []string{"a", "b"}}}
	var huge []request.Axis
	for _, name := range []string{"a", "b", "c", "d", "e", "f", "g", "h"} {
		huge = append(huge, vary(name, "1", "2", "3", "4")...)
	}
	for problem, options := range map[string]request.Options{
		"not a flag of the server": {Vary: vary("tp", "4", "8")},
		"listed twice":             {Vary: vary("x", "1", "1")},
		"not a whole number":       {Vary: vary("conc", "0")},
		"also given one value":     {Vary: vary("image", "a"), Image: "b"},
		"more than 50000 jobs":     {Vary: huge},
		"cannot go with --reuse":   {Repeat: 2, Reuse: true},
		"with --goodput":           {Search: request.Spec{SLO: &request.SLO{Objective: "goodput > 9"}}},
		"the loads have neither":   {Search: request.Spec{SLO: &request.SLO{Objective: "p90 ttft < 1s", MaxLevel: 9}}},
		"the selection has 2":      {Search: bisection},
		"have no p99 ttft":         {Search: request.Spec{SLO: &request.SLO{Objective: "p99 ttft < 1s"}}},
	} {
		_, err := submission.Prepare(draft(config("c", agentic(plain("1, 2"))), options), library)
		testrig.WantError(t, err, problem)
	}
}

func TestAGridOfAMultiNodeRow(t *testing.T) {
	options := request.Options{Vary: slices.Concat(vary("env.KNOB", "low", "high"), vary("conc", "24"))}
	prepared := prepareGangs(t, srtRequest(srtRecipe, "true", options))
	jobs := prepared.Jobs
	if len(jobs) != 2 || jobs[1].Point.Conc != 24 || jobs[0].Server == jobs[1].Server || jobs[0].Arm == jobs[1].Arm {
		t.Fatalf("the jobs are %+v", jobs)
	}
	plans, err := json.Marshal(storedPlans(t, prepared, jobs[1]))
	testrig.Check(t, err)
	testrig.WantText(t, string(plans), `"KNOB":"high"`)
}

func TestASearchAddsJobsToTheServerOfAMultiNodeRow(t *testing.T) {
	prepared := prepareGangs(t, srtRequest(srtRecipe, "true", request.Options{Search: sloSearch}))
	first := &prepared.Jobs[0]
	added, err := submission.NewDeriver(&prepared.Record)(&strategy.Addition{Like: first, Level: 23})
	testrig.Check(t, err)
	if len(prepared.Jobs) != 1 || added.Point.Conc != 23 || added.Server != first.Server || added.Arm != first.Arm {
		t.Errorf("after %+v, the search added %+v", first, added)
	}
}

func TestABisectionChangesTheImageOfAMultiNodeRow(t *testing.T) {
	options := request.Options{Search: request.Spec{Bisect: &request.Bisection{Images: []string{"old:1", "new:2"}}}, Vary: vary("conc", "16")}
	prepared := prepareGangs(t, srtRequest(srtRecipe, "true", options))
	variant := job.Variant{{Name: job.VariedImage, Value: "new:2"}}
	added, err := submission.NewDeriver(&prepared.Record)(&strategy.Addition{Like: &prepared.Jobs[0], Level: 16, Variant: variant})
	testrig.Check(t, err)
	if image := storedPlans(t, prepared, added)[0].Point.Image; image != "new:2" {
		t.Errorf("the plan has the image %s", image)
	}
}
