package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gpusweep/internal/job"
	"gpusweep/internal/testrig"
)

// These tests run each kind of row that InferenceX's own files describe.

// nicctlScript answers as nicctl does on a host whose lossless class is DSCP 26, at priority 3.
const nicctlScript = `#!/bin/sh
echo 'DSCP : 26 ==> priority : 3
PFC priority bitmap : 0x8
PFC no-drop priorities : 3
Status : Enabled'
`

func TestGangsOfAMDRows(t *testing.T) {
	if !inNamespaces(t, fabricNamespaces...) {
		return
	}
	pretendAMDHosts(t)
	f := startFabric(t, "mi355x", 2)
	for _, h := range f.hosts {
		writeFile(t, filepath.Join(h.home, "bin", "nicctl"), nicctlScript)
	}
	f.start()
	checkout := t.TempDir()
	scripts := filepath.Join(checkout, "benchmarks/multi_node/amd_utils")
	writeFile(t, filepath.Join(scripts, "models.yaml"), `Model:
  base_flags: --kv-cache-dtype fp8_e4m3
  prefill: {no_dp: {max_running_requests: 8, chunked_prefill_size: 4096, cuda_graph_bs_range: 1-4}}
  decode: {no_dp: {max_running_requests: 8, cuda_graph_bs_range: 1-4}}
`)
	writeFile(t, filepath.Join(scripts, "models_atom.yaml"), "Model: {env: A=1}")
	writeFile(t, filepath.Join(scripts, "env_atom.sh"), "export EDITED=1")
	submit := func(framework string, flags ...string) outcome {
		sweep := f.gangSweep(`runner: "cluster:mi355x-amds", framework: `+framework, "{conc-list: [2], "+onePlusOne+"}")
		return f.run(slices.Concat(sweep, flags, []string{"--inferencex-dir", checkout, "--runner-config", "configs/runners.yaml"})...)
	}

	t.Log("SGLang is told of each host's own network")
	submit("sglang-disagg").wants(0)
	head := f.hosts[f.wantVerdict(1, job.CausePassed).Members[0].Node]
	testrig.WantText(t, head.logOf("runner"), "GLOO_SOCKET_IFNAME=eth1", "--disaggregation-ib-device rdma0", "MORI_RDMA_TC=104")
	testrig.WantText(t, head.logOf("router"), "gpusweep: stopping the router")

	t.Log("ATOM runs once the edit to its script is accepted, and only its result is marked for that")
	submit("atom-disagg").wants(1, "env_atom.sh", "--accept-changed-scripts")
	submit("atom-disagg", "--accept-changed-scripts").wants(0, "env_atom.sh", "script-changed")
	f.wantVerdict(2, job.CausePassed)
	for sweep, want := range map[string]bool{"s1": false, "s2": true} {
		marks := decode[[]job.Result](f.run("results", sweep, "--json"))[0].Marks()
		if slices.Contains(marks, "script-changed") != want {
			t.Errorf("the result of %s has the marks %v", sweep, marks)
		}
	}
	f.wantNothingLeft()
}

// srtRecipePath is where srtSweep puts its recipe in the checkout.
const srtRecipePath = "benchmarks/multi_node/srt-slurm-recipes/test.yaml"

// srtSweep writes an srt-slurm recipe with a prefill worker of one host, and returns the arguments that submit it.
func (c *cluster) srtSweep(framework string, gpusPerHost, decodeHosts, conc int, rest string) []string {
	checkout := c.t.TempDir()
	writeFile(c.t, filepath.Join(checkout, srtRecipePath), fmt.Sprintf(`name: test
model: {path: model, container: engine, precision: fp8}
resources: {gpu_type: b300, gpus_per_node: %d, prefill_nodes: 1, prefill_workers: 1, decode_nodes: %d, decode_workers: 1}
benchmark: {type: sa-bench, isl: 64, osl: 8, concurrencies: [%d]}
%s`, gpusPerHost, decodeHosts, conc, rest))
	entry := fmt.Sprintf(`{conc-list: [%d], decode: {num-worker: 1, tp: %d, ep: 1, dp-attn: false},
		prefill: {num-worker: 1, tp: %d, ep: 1, dp-attn: false, additional-settings: [CONFIG_FILE=recipes/test.yaml]}}`,
		conc, gpusPerHost*decodeHosts, gpusPerHost)
	sweep := c.gangSweep(`runner: "cluster:b300-nv", framework: `+framework, strings.ReplaceAll(entry, "\t", "  "))
	return append(sweep, "--inferencex-dir", checkout, "--runner-config", "configs/runners.yaml")
}

func TestGangOfAnSrtSlurmRow(t *testing.T) {
	testrig.Long(t)
	if !inNamespaces(t, fabricNamespaces...) {
		return
	}
	f := startFabric(t, "b300", 4).start()
	f.run(f.srtSweep("dynamo-sglang", 8, 2, 2, `
infra: {etcd_nats_dedicated_node: true}
backend: {sglang_config: {prefill: {served-model-name: org/Model, tp-size: 8}, decode: {tp-size: 16}}}
`)...).wants(0)
	g := f.wantVerdict(1, job.CausePassed)
	result := decode[[]job.Result](f.run("results", "--json"))[0]
	testrig.WantText(t, strings.Join(result.Environment.Commands, "\n"), "# NATS was", "# the agent's proxy stood in for nginx")
	if models, _ := filepath.Glob(filepath.Join(f.hosts[g.Members[0].Node].home, "models", "Model")); len(models) > 0 {
		t.Error("the host that runs only etcd and NATS fetched the weights")
	}
	f.wantNothingLeft()
}

func TestGangUnderRealOpenMPI(t *testing.T) {
	testrig.Long(t)
	if !inNamespaces(t, fabricNamespaces...) {
		return
	}
	f := startFabric(t, "b300", 3)
	temporary := t.TempDir()
	for _, h := range f.hosts {
		h.useReal("mpirun", "orted", "sh")
		h.env = append(h.env, "TMPDIR="+temporary)
		// An agent in a Slurm job has these, and the engine would take them for its rank.
		h.env = append(h.env, "SLURM_PROCID=0", "SLURM_NTASKS=1")
	}
	f.start()
	const backend = "backend: {type: trtllm, trtllm_config: {prefill: {tensor_parallel_size: 2}, decode: {tensor_parallel_size: 4}}}\n"

	f.run(f.srtSweep("dynamo-trt", 2, 2, 1, backend)...).wants(0)
	g := f.wantVerdict(1, job.CausePassed)
	testrig.WantText(t, f.hosts[g.Members[0].Node].logOf("prefill-0"), "rank 0 of 2", "rank 1 of 2")
	testrig.WantText(t, f.hosts[g.Members[1].Node].logOf("decode-0"), "rank 0 of 4", "rank 1 of 4")
	testrig.WantText(t, f.hosts[g.Members[2].Node].logOf("decode-0-rank1"), "rank 2 of 4", "rank 3 of 4")
	f.wantNothingLeft()

	t.Log("ranks that are killed name their own host, and not the one that runs mpirun")
	f.run(f.srtSweep("dynamo-trt", 2, 2, 1000, backend)...).wants(0)
	f.wantKilledFollowerNamed(2, "dynamo.trtllm")
	if left, _ := filepath.Glob(filepath.Join(temporary, "ompi.*")); len(left) > 0 {
		t.Errorf("Open MPI has left %v", left)
	}
}

func TestAGangThatServesAHubIDUsesTheHostsWeights(t *testing.T) {
	c := newCluster(t)
	for _, name := range []string{"a", "b"} {
		t.Cleanup(c.newHost(name, "b300").onLoopback().start().logAttemptsIfFailed)
	}
	submit := c.srtSweep("dynamo-sglang", 8, 1, 2, `backend: {sglang_config: {prefill: {tp-size: 8}, decode: {tp-size: 8}}}`)
	recipe := filepath.Join(submit[slices.Index(submit, "--inferencex-dir")+1], srtRecipePath)
	text, err := os.ReadFile(recipe)
	testrig.Check(t, err)
	writeFile(t, recipe, strings.Replace(string(text), "path: model", `path: "hf:org/Model"`, 1))

	c.run(submit...).wants(0)
	c.wantVerdict(1, job.CausePassed) // the stand-ins download nothing for themselves
	result := decode[[]job.Result](c.run("results", "--json"))[0]
	testrig.WantText(t, strings.Join(result.Environment.Commands, "\n"), "--model-path org/Model ")
}

func TestGangWithMooncakeAndASetupScript(t *testing.T) {
	c := newCluster(t)
	var hosts []*host
	for _, name := range []string{"a", "b"} {
		h := c.newHost(name, "b300").onLoopback()
		h.useReal("bash")
		hosts = append(hosts, h.start())
		t.Cleanup(h.logAttemptsIfFailed)
	}
	submit := c.srtSweep("dynamo-vllm", 8, 1, 2, `
setup_script: greet.sh
backend:
  type: vllm
  mooncake_kv_store: {store_config: {protocol: tcp}}
  vllm_config: {prefill: {tensor-parallel-size: 8}, decode: {tensor-parallel-size: 8}}
`)
	srtSlurm := t.TempDir()
	writeFile(t, filepath.Join(srtSlurm, "configs", "greet.sh"), "echo the setup script has $((1 + 1)) words")
	c.run(append(submit, "--srt-slurm-dir", srtSlurm)...).wants(0)
	c.wantVerdict(1, job.CausePassed)
	for _, h := range hosts {
		testrig.WantText(t, h.logOf("runner"), "the setup script has 2 words")
	}
	testrig.WantText(t, hosts[0].logOf("mooncake-master")+hosts[1].logOf("mooncake-master"), "asked for /metadata")
}
