package recipes_test

import (
	"fmt"
	"strings"
	"testing"

	"gpusweep/internal/job"
	"gpusweep/internal/testrig"
)

const parsers = "flags: {--tool-call-parser: p, --reasoning-parser: p}\n"

func offloading(p *job.Point) { p.Backend, p.DRAMGB = &job.Component{Name: "x"}, 1199 }
func drafting(p *job.Point)   { p.SpecDecoding = "mtp" }
func evaluating(p *job.Point) { p.RunEval, p.EvalOnly = true, true }

// findings is all that lint says of a recipe and a point.
func findings(t *testing.T, body string, change func(*job.Point)) string {
	p := point()
	if change != nil {
		change(&p)
	}
	got, err := render(t, body, p)
	if err != nil {
		return err.Error()
	}
	var all strings.Builder
	for _, problem := range append(got.Errors, got.Warnings...) {
		fmt.Fprintln(&all, problem)
	}
	return all.String()
}

func TestLintCatchesWhatReviewersCaught(t *testing.T) {
	for _, tc := range []struct {
		rule, body string
		change     func(*job.Point)
		waivable   bool
	}{
		{"parsers-missing", "flags: {--tool-call-parser: p}", nil, true},
		{"auto-tool-choice", parsers + "use: [swebench]", evaluating, true},
		{"unused-value", parsers + "vars: {lease: 60s}", nil, true},
		{"eval-ignored", parsers, evaluating, false},
		{"golden-acceptance", parsers + "speculation: {method: mtp, tokens: 3}", drafting, false},
		{"chunk-multiple", parsers + "offload: {x: {connector: lmcache, block-sizes: [768], sidecar: {--chunk-size: 1024, --l1-read-ttl-seconds: 7200}}}", offloading, true},
		{"read-ttl", parsers + "offload: {x: {connector: lmcache}}", offloading, true},
		{"backend-ignored", parsers, offloading, false},
		{"unpinned", parsers + "install: [{pip: [amd-quark]}]", nil, true},
		{"label-mismatch", parsers + "dcp: 4", nil, true},
		{"model-ref", parsers, func(p *job.Point) { p.Model = "M" }, true},
		{"engine-constraints", strings.Replace(parsers, "}", ", --dcp-comm-backend: a2a}", 1), nil, true},
	} {
		t.Run(tc.rule, func(t *testing.T) {
			testrig.WantText(t, findings(t, tc.body, tc.change), "r.yaml:", tc.rule+": ")
			waived := findings(t, tc.body+"\nwaive: {"+tc.rule+": we know}", tc.change)
			if !tc.waivable {
				testrig.WantText(t, waived, "cannot be waived")
			} else if waived != "" {
				t.Errorf("after a waiver: %s", waived)
			}
		})
	}
}

func TestSomeMistakesCannotBeWritten(t *testing.T) {
	for body, want := range map[string]string{
		"SALLOC_EXCLUDE: node-3": `unknown field "SALLOC_EXCLUDE"`,
		"flags: {--speculative-config: {synthetic_acceptance_length: 4}}":       "speculation",
		"flags: {--kv-offloading-size: 1199}":                                   "offload",
		"offload: {x: {connector: lmcache, sidecar: {--l1-size-gb: 1199}}}":     "dram-utilization",
		"offload: {x: {connector: lmcache, sidecar: {--port: 5555}}}":           "port-clash",
		"speculation: {method: mtp, extra: {synthetic_acceptance_length: 4.0}}": "is not an extra",
		"waive: {unpinned: ''}": "reason",
	} {
		testrig.WantText(t, findings(t, body, nil), "r.yaml:3:", want)
	}
}

func TestEvalsVerifyDraftsForReal(t *testing.T) {
	for _, evalOnly := range []bool{false, true} {
		p := point()
		p.SpecDecoding, p.RunEval, p.EvalOnly = "mtp", evalOnly, evalOnly
		got, err := render(t, "use: [gsm8k]\nspeculation: {method: dspark, tokens: 2, curve: kimi-k3-dspark}", p)
		testrig.Check(t, err)
		if synthetic := strings.Contains(got.Script(), "synthetic_acceptance_length"); synthetic == evalOnly {
			t.Errorf("eval-only %v, synthetic acceptance %v", evalOnly, synthetic)
		}
	}
}
