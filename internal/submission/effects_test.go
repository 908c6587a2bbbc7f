package submission_test

import (
	"strings"
	"testing"

	"gpusweep/internal/job"
	"gpusweep/internal/node"
	"gpusweep/internal/request"
	"gpusweep/internal/submission"
	"gpusweep/internal/testrig"
	"gpusweep/internal/yamlfile"
)

func TestAnOptionMustAffectSomeJob(t *testing.T) {
	type options = request.Options
	type tweaks = request.Tweaks
	lengths := config("f", fixed("{tp: 1, conc-list: [1]}"))
	replay := config("r", agentic(plain("1")))
	ladder := config("l", agentic(plain("1, 2")))
	for _, tc := range []struct {
		option string
		options
		// The option is refused for the first master file, and accepted once the second is added to it.
		useless, useful string
	}{
		{"--traces", options{Tweaks: tweaks{Traces: "/traces"}}, lengths, replay},
		{"--duration", options{Duration: 60}, lengths, replay},
		{"--fast", options{Fast: true}, lengths, replay},
		{"--warmup-requests-per-lane", options{Tweaks: tweaks{Warmup: new(0)}}, lengths, replay},
		{"--driver aiperf", options{Tweaks: tweaks{Driver: job.DriverAIPerf}}, lengths, replay},
		{"--canary", options{Canary: true}, lengths, replay},
		{"--fail-fast", options{FailFast: true}, lengths + replay, ladder},
		{"--share-server", options{ShareServer: true, Recipe: "other"}, lengths + replay, ladder},
		{"--share-server", options{ShareServer: true}, ladder, ""},
		{"--fast", options{Fast: true, Duration: 60, Tweaks: tweaks{Warmup: new(0)}}, replay, ""},
		{"--eval-limit", options{Tweaks: tweaks{EvalLimit: 5}}, replay, ""},
		{"--accept-changed-scripts", options{AcceptChangedScripts: true}, replay, ""},
		{
			"--flag enforce-eager=false", options{Tweaks: tweaks{Flags: map[string]string{"enforce-eager": "false"}}},
			ladder, "",
		},
	} {
		t.Run(tc.option, func(t *testing.T) {
			_, err := submission.Prepare(draft(tc.useless, tc.options), library)
			if problems := yamlfile.ProblemsOf(err); len(problems) != 1 {
				t.Fatalf("want one problem, got %v", err)
			}
			testrig.WantText(t, err.Error(), tc.option+" would have no effect: ")
			if tc.useful != "" {
				prepare(t, draft(tc.useless+tc.useful, tc.options))
			}
		})
	}
}

func TestOptionsWithAnEffectAreAccepted(t *testing.T) {
	removal := request.Tweaks{Flags: map[string]string{"max-num-seqs": "false"}}
	slo := request.Spec{SLO: &request.SLO{Objective: "p90 ttft < 2s"}}
	for name, options := range map[string]request.Options{
		"removing a flag that is set": {Tweaks: removal},
		"a canary among repeats":      {Canary: true, FailFast: true, Repeat: 2},
		"fast with its own duration":  {Fast: true, Duration: 60},
		"an SLO, which adds peers":    {ShareServer: true, Search: slo},
		"options for what may arise":  {Reuse: true, SkipUnsupported: true, Keep: 60, Priority: 1},
	} {
		t.Run(name, func(t *testing.T) { prepare(t, draft(config("c", agentic(plain("1"))), options)) })
	}
}

func TestEveryPullRequestMayHaveTheSameWorkflow(t *testing.T) {
	req := draft(config("c", fixed("{tp: 1, conc-list: [1]}")), request.Options{
		Canary: true, FailFast: true, ShareServer: true, AcceptChangedScripts: true,
		Tweaks: request.Tweaks{Driver: job.DriverAIPerf},
	})
	const entry = "- config-keys: [c]\n  description: [d]\n  pr-link: https://github.com/org/repo/pull/1\n"
	req.Changelog = &request.Changelog{
		Base: yamlfile.File{Name: "perf-changelog.yaml", Content: entry},
		Head: yamlfile.File{Name: "perf-changelog.yaml", Content: entry + "\n" + strings.Replace(entry, "/1", "/2", 1)},
	}
	if jobs := prepare(t, req).Jobs; len(jobs) != 1 {
		t.Fatalf("%d jobs, want 1", len(jobs))
	}

	req.Traces = "/traces"
	_, err := submission.Prepare(req, library)
	testrig.WantText(t, yamlfile.ProblemsOf(err).Error(), "--traces would have no effect")
}

func TestAPlanIsToldOfOptionsWithNoEffect(t *testing.T) {
	req := draft(config("c", fixed("{tp: 1, conc-list: [1]}")), request.Options{Duration: 60})
	rows, _, err := req.Expand()
	testrig.Check(t, err)
	described, err := req.Describe(library, rows, node.Facts{})
	testrig.Check(t, err)
	testrig.WantText(t, described.Errors.Error(), "--duration would have no effect")
}
