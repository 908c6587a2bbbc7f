package submission_test

import (
	"testing"

	"gpusweep/internal/node"
	"gpusweep/internal/request"
	"gpusweep/internal/submission"
	"gpusweep/internal/testrig"
	"gpusweep/internal/yamlfile"
)

func TestLaunchHashLeavesOutOnlyTheHost(t *testing.T) {
	launch := func(settings string, options request.Options, host node.Facts) string {
		req := draft(config("c", agentic(plain("1"))), options)
		req.Recipes = []yamlfile.File{{Name: "m.yaml", Content: "match: {framework: vllm}\ncommand: [serve]\n" + settings}}
		prepared := prepare(t, req)
		plans, err := submission.NewPlanner(&prepared.Record)(&prepared.Jobs[0], nil, host)
		testrig.Check(t, err)
		rendered := plans[0]
		return rendered.Launch
	}
	const readsHost = "env: {FIRMWARE: $(host.mec_firmware)}"
	var anyHost node.Facts
	var none request.Options
	particular := node.Facts{MECFirmware: 180, Models: []string{"M"}}
	for _, tc := range []struct {
		name      string
		a, b      string
		wantEqual bool
	}{
		{"a staged model", launch("", none, anyHost), launch("", none, particular), true},
		{"a recipe that reads the host", launch(readsHost, none, anyHost), launch(readsHost, none, particular), true},
		{"--keep", launch("", none, anyHost), launch("", request.Options{Keep: 60}, anyHost), true},
		{"a flag", launch("", none, anyHost), launch("flags: {--a: 1}", none, anyHost), false},
		{"the corpus", launch("", none, anyHost), launch("load: {corpus: org/c}", none, anyHost), false},
		{"an install", launch("", none, anyHost), launch("install: [{pip: [a==1]}]", none, anyHost), false},
	} {
		if equal := tc.a == tc.b; equal != tc.wantEqual || tc.a == "" {
			t.Errorf("%s gives the hashes %q and %q", tc.name, tc.a, tc.b)
		}
	}
}
