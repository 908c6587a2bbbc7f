package amd_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"gpusweep/internal/inferencex/amd"
	"gpusweep/internal/inferencex/repo"
	"gpusweep/internal/job"
	"gpusweep/internal/launch"
	"gpusweep/internal/plan"
	"gpusweep/internal/request"
	"gpusweep/internal/testrig"
)

const models = `
M:
  base_flags: "--extra '{\\\"a\\\": 1}'"
  ep_flags: --ep-dispatch-algorithm fake --moe-a2a-backend mori
  prefill: {dp: {chunked_prefill_size: MORI_MAX_DISPATCH_TOKENS_PREFILL * PREFILL_TP_SIZE, context_length: 9000}}
  decode: {dp: {cuda_graph_bs_range: 1-3}}
Typo: {base_flag: --x}
`

func point(change func(*job.Point)) job.Point {
	p := job.Point{
		Model: "org/M", Framework: "sglang-disagg", Scenario: job.FixedSeqLen, MaxConc: 64, MaxModelLen: 9472,
		Prefill: &job.Workers{Count: 1, TP: 4, EP: 4, DPAttn: true},
		Decode:  &job.Workers{Count: 1, TP: 8, EP: 8, DPAttn: true, Settings: []string{"DECODE_MTP_SIZE=2"}},
	}
	change(&p)
	return p
}

func fileAt(path, content string) request.RepoFile {
	return request.RepoFile{Location: request.Location{Repo: request.InferenceX, Path: path}, Content: []byte(content)}
}

func modelFiles() request.Copies {
	const dir = "benchmarks/multi_node/amd_utils/"
	return request.Copies{fileAt(dir+"models.yaml", models), fileAt(dir+"models_atom.yaml", "M: {env: A=1, tp_dp_flags: --dp}")}
}

func render(p job.Point, hosts []plan.Host) (*launch.Spec, error) {
	return amd.Reader(&repo.Reader{Checkout: modelFiles()})(launch.Request{Point: p, Hosts: hosts})
}

func line(p launch.Process) string { return fmt.Sprint(p.Env, " ", strings.Join(p.Argv, " ")) }

func TestSGLangIsSizedForTheWholeRow(t *testing.T) {
	spec, err := render(point(func(*job.Point) {}), []plan.Host{
		{Name: "mia1-g01", Address: "10.1.0.1", Interface: "ens1", RDMA: []string{"ionic0", "ionic1"}},
		{Name: "other", Address: "10.1.0.2", NoDropDSCP: 24, NoDropPriority: 3},
	})
	testrig.Check(t, err)
	testrig.WantText(t, line(spec.Processes[0]), `--extra {"a": 1}`, "--ep-dispatch-algorithm fake",
		"--max-running-requests 64 --chunked-prefill-size 32768", "--disaggregation-ib-device ionic0,ionic1",
		"NCCL_SOCKET_IFNAME:ens1", "MORI_RDMA_TC:104")
	testrig.WantText(t, line(spec.Processes[1]), "--speculative-num-steps 2 --speculative-num-draft-tokens 3",
		"--cuda-graph-bs 1 2 3 --prefill-round-robin-balance --context-length 9000",
		"SGLANG_MORI_NUM_MAX_DISPATCH_TOKENS_PER_RANK:24", "MORI_RDMA_TC:96", "MORI_IO_SL:3")
	testrig.WantText(t, line(spec.Processes[2]), "--prefill http://10.1.0.1:8000 --decode http://10.1.0.2:8000")
	if waits := spec.Processes[2].After; len(waits) != 2 {
		t.Errorf("the router should wait for both workers, and waits for %v", waits)
	}
}

func TestAnEvalRoutesTokensTruly(t *testing.T) {
	spec, err := render(point(func(p *job.Point) { p.EvalOnly = true }), nil)
	testrig.Check(t, err)
	if got := line(spec.Processes[1]); strings.Contains(got, "fake") || strings.Contains(got, "MOE_MAX_INPUT") {
		t.Errorf("decode is launched as %s", got)
	}
}

func TestATOM(t *testing.T) {
	spec, err := render(point(func(p *job.Point) {
		p.Framework = "atom-disagg"
		p.Decode = &job.Workers{Count: 1, TP: 8, EP: 1, DPAttn: true, Settings: []string{"BLOCK_SIZE=128"}}
	}), nil)
	testrig.Check(t, err)
	testrig.WantText(t, line(spec.Processes[1]), "A:1", "-tp 8 --dp --block-size 128", "--max-num-seqs 64",
		`"kv_consumer","kv_connector":"mooncake","proxy_ip":"10.0.0.11"`)
}

func TestAChangedScriptIsReportedOnlyForTheRowsThatWouldRunIt(t *testing.T) {
	const edited = "benchmarks/multi_node/amd_utils/env.sh"
	files := append(modelFiles(), fileAt(edited, "export A=2"), fileAt("runners/launch_mi355x-amds.sh", "exit"))
	for framework, want := range map[string][]string{"sglang-disagg": {edited}, "atom-disagg": nil} {
		p := point(func(p *job.Point) { p.Framework = framework })
		reader := &repo.Reader{Checkout: files}
		spec, err := amd.Reader(reader)(launch.Request{Point: p})
		testrig.Check(t, err)
		testrig.WantError(t, spec.Warnings.Err(), "launch_mi355x-amds.sh: launcher-changed")

		// A claim renders the row again, from the sweep's copies alone.
		again, err := amd.Reader(&repo.Reader{Checkout: reader.Used})(launch.Request{Point: p})
		testrig.Check(t, err)
		if !slices.Equal(spec.ChangedScripts, want) || !slices.Equal(again.ChangedScripts, want) {
			t.Errorf("%s: %v and then %v have changed, want %v", framework, spec.ChangedScripts, again.ChangedScripts, want)
		}
	}
}

func TestRefusals(t *testing.T) {
	for want, change := range map[string]func(*job.Point){
		`unknown field "base_flag"`:      func(p *job.Point) { p.Model = "org/Typo" },
		"no entry Other-DI or Other":     func(p *job.Point) { p.Model = "org/Other" },
		"setting HICACHE_TIER is not":    func(p *job.Point) { p.Prefill.Settings = []string{"HICACHE_TIER=L3"} },
		"PREFILL_NODES must be 1, not 2": func(p *job.Point) { p.Prefill.Settings = []string{"PREFILL_NODES=2"} },
		"from 1 to 8, not 16":            func(p *job.Point) { p.Decode.TP = 16 },
		"cannot offload to lmcache":      func(p *job.Point) { p.Backend = &job.Component{Name: "lmcache"} },
	} {
		_, err := render(point(change), nil)
		testrig.WantError(t, err, want)
	}
}
