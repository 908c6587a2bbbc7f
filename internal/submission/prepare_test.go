package submission_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gpusweep/internal/cost"
	"gpusweep/internal/job"
	"gpusweep/internal/node"
	"gpusweep/internal/request"
	"gpusweep/internal/strategy"
	"gpusweep/internal/submission"
	"gpusweep/internal/testrig"
	"gpusweep/internal/yamlfile"
)

func multinodeConfig(key string) string {
	const worker = "{num-worker: 1, tp: 8, ep: 1, dp-attn: false}"
	entry := "{prefill: " + worker + ", decode: " + worker + ", kv-offloading: none, conc-list: [1, 2]}"
	return strings.Replace(config(key, agentic(entry)), "multinode: false", "multinode: true", 1)
}

func TestOptionsReachThePlan(t *testing.T) {
	type outcome struct {
		Image                   string
		Duration, Warmup        int
		Shortened, Experimental bool
	}
	replay := agentic(plain("1"))
	for _, tc := range []struct {
		name, scenarios string
		options         request.Options
		want            outcome
	}{
		{"none", replay, request.Options{}, outcome{"vllm:v1", 3600, 10, false, false}},
		{"fast", replay, request.Options{Fast: true}, outcome{"vllm:v1", 1200, 1, true, false}},
		{
			"a duration wins over fast", replay,
			request.Options{Fast: true, Duration: 60}, outcome{"vllm:v1", 60, 1, true, false},
		},
		{
			"a warm-up wins over fast", replay,
			request.Options{Fast: true, Tweaks: request.Tweaks{Warmup: new(0)}}, outcome{"vllm:v1", 1200, 0, true, false},
		},
		{
			"fixed lengths have no duration", fixed("{tp: 1, conc-list: [1]}") + ", " + replay,
			request.Options{Fast: true, Duration: 60}, outcome{"vllm:v1", 0, 10, false, false},
		},
		{"image", replay, request.Options{Image: "vllm:v2"}, outcome{"vllm:v2", 3600, 10, false, true}},
		{"recipe", replay, request.Options{Recipe: "other"}, outcome{"vllm:v1", 3600, 10, false, true}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			prepared := prepare(t, draft(config("c", tc.scenarios), tc.options))
			plans, err := submission.NewPlanner(&prepared.Record)(&prepared.Jobs[0], nil, node.Facts{})
			testrig.Check(t, err)
			p := plans[0]
			got := outcome{p.Point.Image, p.Point.Duration, p.Workload.Warmup, p.Shortened, p.Experimental}
			if got != tc.want {
				t.Errorf("got %+v, want %+v", got, tc.want)
			}
		})
	}
}

func TestRefusals(t *testing.T) {
	good := config("c", agentic(plain("1")))
	for _, tc := range []struct {
		name, master string
		recipe       yamlfile.File
		want         []string
	}{
		{
			name: "one point breaks a guard", master: config("c", agentic(plain("1, 50001"))),
			want: []string{"master.yaml:9:", "c: m.yaml:4:", "the server has no more slots"},
		},
		{
			name: "no recipe", master: strings.Replace(good, "framework: vllm", "framework: new", 1),
			want: []string{"no recipe matches", "framework new"},
		},
		{name: "multi-node", master: good + multinodeConfig("wide"), want: []string{"wide: ", "--skip-unsupported"}},
		{name: "no points", master: config("c", agentic("")), want: []string{"no points to run"}},
		{
			name: "lint", master: good, recipe: yamlfile.File{Name: "fragments/parsers.yaml", Content: "env: {}"},
			want: []string{"parsers-missing"},
		},
		{
			name: "both kinds of file are wrong", master: good + "  imag: x\n",
			recipe: yamlfile.File{Name: "m.yaml", Content: "engin: vllm"},
			want:   []string{`unknown field "imag"`, `unknown field "engin"`},
		},
		{
			name: "the plan is too large to send", master: config("c", agentic(plain("64"))),
			recipe: yamlfile.File{Name: "patches/fix.patch", Content: strings.Repeat("\n", 400<<10)},
			want:   []string{"over the limit of 768 KiB"},
		},
	} {
		t.Run(tc.name, func(t *testing.T) {
			req := draft(tc.master, request.Options{})
			if tc.recipe.Name != "" {
				req.Recipes = []yamlfile.File{tc.recipe}
			}
			_, err := submission.Prepare(req, library)
			testrig.WantError(t, err, tc.want...)
		})
	}
}

func TestReportCountsPointsAndListsSkippedEntriesOnce(t *testing.T) {
	master := config("a", agentic(plain("1, 2")+","+plain("3"))) + multinodeConfig("wide") + config("b", agentic(plain("1")))
	prepared := prepare(t, draft(master, request.Options{SkipUnsupported: true}))
	want := []request.Choice{{Config: "a", Recipe: "m", Points: 3}, {Config: "b", Recipe: "m", Points: 1}}
	if diff := cmp.Diff(want, prepared.Chosen); diff != "" {
		t.Errorf("chosen recipes (-want +got):\n%s", diff)
	}
	if len(prepared.Skipped) != 1 || prepared.Skipped[0].Line != 18 {
		t.Errorf("skipped %v, want the entry on line 18", prepared.Skipped)
	}
}

func TestASearchDerivesTheJobsThatPrepareDoes(t *testing.T) {
	options := request.Options{Fast: true, FailFast: true, Priority: 2, Nodes: job.Placement{Only: []string{"n"}}}
	want := prepare(t, draft(config("c", agentic(plain("1, 64, 2"))), options)).Jobs
	stored := prepare(t, draft(config("c", agentic(plain("1, 3"))), options))
	derive := submission.NewDeriver(&stored.Record)

	for _, wantJob := range want {
		got, err := derive(&strategy.Addition{Like: &stored.Jobs[0], Level: wantJob.Point.Level().Value})
		testrig.Check(t, err)
		if diff := cmp.Diff(wantJob, got); diff != "" {
			t.Errorf("conc %d (-want +got):\n%s", wantJob.Point.Conc, diff)
		}
	}
	_, err := derive(&strategy.Addition{Like: &stored.Jobs[0], Level: 50_001})
	testrig.WantError(t, err, "no more slots")
}

func TestCanaryIsTheQuickestJobThatWillRun(t *testing.T) {
	replay := func(conc int) job.Job { return job.Job{Point: job.Point{Scenario: job.Agentic, Conc: conc}} }
	fixedLengths := job.Job{Point: job.Point{Scenario: job.FixedSeqLen, Conc: 64}}
	eval := job.Job{Point: job.Point{Scenario: job.FixedSeqLen, Conc: 1, EvalOnly: true}}
	reused := replay(1)
	reused.Reuses = &job.Origin{}
	for _, tc := range []struct {
		name string
		jobs []job.Job
		want int
	}{
		{"the first of the lowest", []job.Job{replay(8), replay(2), replay(2)}, 1},
		{"fixed lengths before a replay", []job.Job{replay(1), fixedLengths}, 1},
		{"a replay before an eval", []job.Job{eval, replay(8)}, 1},
		{"not a reused job", []job.Job{reused, replay(8)}, 1},
		{"all are reused", []job.Job{reused}, -1},
	} {
		var prepared submission.Prepared
		prepared.Jobs = tc.jobs
		canary := func() int {
			prepared.ChooseCanary()
			return slices.IndexFunc(prepared.Jobs, func(j job.Job) bool { return j.Canary })
		}
		if got := canary(); got != -1 {
			t.Errorf("%s: job %d is a canary that nobody asked for", tc.name, got)
		}
		prepared.Canary = true
		if got := canary(); got != tc.want {
			t.Errorf("%s: the canary is job %d, want %d", tc.name, got, tc.want)
		}
	}
}

func TestReusedJobsCostNothingAndWarnOfTags(t *testing.T) {
	prepared := prepare(t, draft(config("c", agentic(plain("1, 2, 3"))), request.Options{}))
	prepared.Jobs[0].Reuses = &job.Origin{}
	if got := prepared.Cost(nil); got != (cost.Total{NodeHours: 2.67, GPUHours: 21.33}) {
		t.Errorf("got %+v for two jobs of 80 minutes, on hosts that the runners file gives 8 GPUs", got)
	}
	prepared.WarnOfReuse()
	testrig.WantText(t, prepared.Warnings.Error(), "vllm:v1 is a tag")
}

func TestLostArms(t *testing.T) {
	const tp8 = "{tp: 8, kv-offloading: none, conc-list: [1]}"
	base := config("a", agentic(plain("1")+","+tp8)) + config("b", agentic(plain("1")))
	head := config("a", agentic(plain("2"))) + config("new", agentic(plain("1")))
	for _, tc := range []struct {
		keys []string
		want []string
	}{
		{nil, []string{"a no longer has tp8", "b no longer has tp4"}},
		{[]string{"a", "new"}, []string{"a no longer has tp8"}},
		{[]string{"new"}, nil},
	} {
		req := draft(head, request.Options{})
		req.BaseMasters = []yamlfile.File{{Name: "base.yaml", Content: base}}
		req.Selection.ConfigKeys = tc.keys
		lost, err := req.LostArms()
		testrig.Check(t, err)
		testrig.WantText(t, lost.Error(), tc.want...)
		if len(lost) != len(tc.want) {
			t.Errorf("keys %v lose %v, want %v", tc.keys, lost, tc.want)
		}
	}
}

func TestExperimentChangesOnlyTheNodeAndTheTrait(t *testing.T) {
	const offloading = "{tp: 4, kv-offloading: dram, kv-offload-backend: {name: simple}, conc-list: [8, 16]}"
	prepared := prepare(t, draft(config("c", agentic(offloading)), request.Options{FailFast: true}))
	experiment, err := submission.Experiment(&prepared.Record, &prepared.Jobs[0],
		request.Suspicion{Suspect: "suspect", Control: "control", Trait: job.KVOffload})
	testrig.Check(t, err)
	var got []string
	for _, j := range experiment.Jobs {
		got = append(got, fmt.Sprintf("%v %s, %d GB, %s%s", j.Placement.Only, j.Point.Shape(), j.Needs.DRAM/1e9, j.Purpose, j.Family))
	}
	want := []string{
		"[suspect] tp4 simple, 749 GB, diagnosis", "[suspect] tp4, 0 GB, diagnosis",
		"[control] tp4 simple, 749 GB, diagnosis", "[control] tp4, 0 GB, diagnosis",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("jobs (-want +got):\n%s", diff)
	}
}
