package submission_test

import (
	"testing"

	"gpusweep/internal/request"
	"gpusweep/internal/submission"
	"gpusweep/internal/testrig"
	"gpusweep/internal/yamlfile"
)

// library is the tests' own recipe library. The pinned arms hash these texts, so add files and edit none.
var library = []yamlfile.File{
	{Name: "m.yaml", Content: `match: {model-prefix: m, framework: vllm}
engine: vllm
use: [parsers]
require: [{that: conc <= 50000, because: the server has no more slots}]
flags: {--max-num-seqs: $(2 * conc)}
speculation: {method: mtp, tokens: 2, curve: m-mtp}
offload: {simple: {connector: simple}}
when: [{if: conc == 64, patches: [fix.patch]}]
`},
	{Name: "fragments/parsers.yaml", Content: "flags: {--tool-call-parser: p, --reasoning-parser: p}\n"},
	{Name: "acceptance/m.yaml", Content: "m-mtp: [1.5, 2.25]\n"},
	{Name: "patches/fix.patch", Content: "--- a\n+++ b\n"},
	{Name: "other.yaml", Content: "command: [serve]\n"},
}

const runners = `labels: {"cluster:b300-nv": [b300-001]}
hardware: {"cluster:b300-nv": {available-cpu-dram-mib: 2964436, gpus-per-node: 8}}
`

// config returns a single-node config with these scenarios, which start on line 9.
func config(key, scenarios string) string {
	return key + `:
  image: vllm:v1
  model: org/M
  model-prefix: m
  precision: fp4
  framework: vllm
  runner: cluster:b300-nv
  multinode: false
  scenarios: {` + scenarios + "}\n"
}

// agentic returns an agentic scenario with these search-space entries.
func agentic(entries string) string {
	return "agentic-coding: [{dram-utilization: 0.5, search-space: [" + entries + "]}]"
}

// fixed returns a fixed-length scenario with these search-space entries.
func fixed(entries string) string {
	return "fixed-seq-len: [{isl: 1024, osl: 1024, search-space: [" + entries + "]}]"
}

// plain returns an agentic search-space entry without offload or speculation.
func plain(concs string) string { return "{tp: 4, kv-offloading: none, conc-list: [" + concs + "]}" }

// draft returns a request for every point of a master file.
func draft(master string, options request.Options) submission.Draft {
	req := submission.Draft{Request: request.Request{
		Masters: []yamlfile.File{{Name: "master.yaml", Content: master}},
		Runners: yamlfile.File{Name: "runners.yaml", Content: runners},
		Options: options,
	}}
	req.Selection.NoEvals = true
	return req
}

func prepare(t testing.TB, req submission.Draft) *submission.Prepared {
	t.Helper()
	prepared, err := submission.Prepare(req, library)
	testrig.Check(t, err)
	return prepared
}
