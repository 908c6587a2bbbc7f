package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"gpusweep/internal/agent/rundir"
	"gpusweep/internal/job"
	"gpusweep/internal/journal"
	"gpusweep/internal/plan"
	"gpusweep/internal/testrig"
)

// dynamoOnOneHost returns a launch with etcd, NATS, two workers, a frontend and a proxy, all on ports that the
// node allocates. The decode worker is TensorRT-LLM's, under MPI.
func dynamoOnOneHost() plan.Member {
	at := func(port string) string { return "127.0.0.1:" + plan.NamedPort(port) }
	check := func(kind plan.CheckKind, process, target string) []plan.Check {
		return []plan.Check{{Kind: kind, Process: process, Target: target, Prefill: 1, Decode: 1, Timeout: 120}}
	}
	etcd := plan.Process{
		Name: "etcd", Role: job.RoleInfra, Ready: check(plan.CheckTCP, "etcd", at("2379")),
		Argv: []string{plan.Etcd, "--listen-client-urls", "http://" + at("2379")},
	}
	nats := plan.Process{
		Name: "nats", Role: job.RoleInfra, Ready: check(plan.CheckTCP, "nats", at("4222")),
		NATS: &plan.NATS{Listen: at("4222"), MaxPayload: 1 << 20},
	}
	infra := slices.Concat(etcd.Ready, nats.Ready)
	worker := func(role job.Role, port string, gpus []int, argv ...string) plan.Process {
		name := string(role) + "-0"
		return plan.Process{
			Name: name, Role: role, GPUs: gpus, After: infra,
			Argv: append(argv, "--model", "/model", "--served-model-name", "org/M", "--disaggregation-mode",
				string(role)),
			Env: map[string]string{
				"DYN_SYSTEM_PORT": plan.NamedPort(port), "VLLM_NIXL_SIDE_CHANNEL_PORT": plan.NamedPort("nixl"),
			},
			Ready: check(plan.CheckHTTP, name, "http://"+at(port)+"/health"),
		}
	}
	prefill := worker(job.RolePrefill, "8081", []int{0, 1}, "python3", "-m", "dynamo.vllm")
	decode := worker(job.RoleDecode, "8082", []int{2, 3, 4, 5, 6, 7},
		"python3", "-m", "dynamo.trtllm", "--extra-engine-args", "/configs/decode.yaml")
	decode.MPI = &plan.MPI{Members: []int{0}, Ranks: 2}
	frontend := plan.Process{
		Name: "frontend", Role: job.RoleFrontend, After: infra,
		Argv: []string{"python3", "-m", "dynamo.frontend", "--http-port", plan.NamedPort("8180")},
	}
	proxy := plan.Process{
		Name: "proxy", Role: job.RoleProxy,
		Proxy: &plan.Proxy{Listen: ":" + plan.NamedPort("8000"), Upstreams: []string{at("8180")}},
	}
	return plan.Member{
		Hosts: []plan.Host{plan.Loopback},
		Env:   map[string]string{"ETCD_ENDPOINTS": "http://" + at("2379"), "NATS_SERVER": "nats://" + at("4222")},
		Mounts: []plan.Mount{
			{Source: plan.ModelPath, Target: "/model"}, {Source: plan.ScratchDir + "/configs", Target: "/configs"},
		},
		Copies:      []plan.Copy{{Path: "configs/decode.yaml"}},
		WeightsLink: "org/M",
		Processes:   []plan.Process{etcd, nats, prefill, decode, frontend, proxy},
		Head: &plan.Head{
			Ready: append(check(plan.CheckDynamo, "frontend", "http://"+at("8180")+"/health"),
				check(plan.CheckCompletion, "proxy", "http://"+at("8000")+"/v1/completions")...),
			Metrics: []plan.Endpoint{{Role: job.RoleDecode, URL: "http://" + at("8082") + "/metrics"}},
			Flush:   []string{"http://" + at("8081") + "/flush_cache"},
		},
	}
}

func TestSeveralWorkersOnOneHostNeedNoGang(t *testing.T) {
	t.Parallel()
	c, dir := &cluster{t: t}, rundir.Dir(t.TempDir())
	h := c.newHost("a", "b300", "SIMFLEET_ADDRESS=127.0.0.1")
	h.useReal("mpirun", "orted", "sh")
	point := writeFile(t, dir.Path("point.json"),
		`{"model": "org/M", "scenario": "fixed-seq-len", "tp": 8, "conc": 2, "isl": 256, "osl": 16}`)
	p := decode[plan.Plan](c.run(c.withRecipe([]string{"plan", "--json", "--point", point},
		"engine: vllm")...).wants(0))
	p.Member = dynamoOnOneHost()
	p.Point.Disagg = true
	p.Point.Prefill = &job.Workers{Count: 1, TP: 2, PP: 1, PCP: 1}
	p.Point.Decode = &job.Workers{Count: 1, TP: 6, PP: 1, PCP: 1}
	p.Workload.URL = "http://127.0.0.1:" + plan.NamedPort("8000")
	p.Workload.EngineURL = "http://127.0.0.1:" + plan.NamedPort("8082")
	p.Workload.RequirePower = true
	testrig.Check(t, rundir.WriteJSON(dir.Path(rundir.PlanFile), p))
	execute(t, h.command("exec", string(dir))).wants(0)

	output := func(name string) string {
		text, err := os.ReadFile(filepath.Join(dir.Path(rundir.OutputDir), name))
		testrig.Check(t, err)
		return string(text)
	}
	testrig.WantText(t, output("decode-0.log"), "rank 0 of 2", "rank 1 of 2")
	testrig.WantText(t, output("prefill-0.log"), "Cache flushed")
	result := gjson.Parse(output(journal.ResultFile))
	prefill, decode := result.Get("prefill_gpu_energy_j").Float(), result.Get("decode_gpu_energy_j").Float()
	if result.Get("decode_tp").Int() != 6 || prefill == 0 || decode < 2.9*prefill || decode > 3.1*prefill {
		t.Errorf("the result lacks its roles, or their shares of the energy: %s", result.Raw)
	}
	reported, err := journal.Read(dir.Path(journal.Runner))
	testrig.Check(t, err)
	testrig.WantText(t, strings.Join(reported.End.Measurement.Environment.Commands, "\n"), "# NATS was",
		"# the agent's proxy")
	h.wantNoProcesses()
}

func TestSrtSlurmRecipeThatFitsOneHostNeedsNoGang(t *testing.T) {
	c := newCluster(t)
	h := c.addHost("a", "b300")
	t.Cleanup(h.logAttemptsIfFailed)
	checkout := t.TempDir()
	writeFile(t, filepath.Join(checkout, srtRecipePath), `name: test
model: {path: model, container: engine, precision: fp8}
benchmark: {type: sa-bench, isl: 64, osl: 8, concurrencies: [2, 4]}
resources: {gpu_type: b300, gpus_per_node: 8, prefill_nodes: 1, prefill_workers: 1, gpus_per_prefill: 2,
  decode_nodes: 1, decode_workers: 1, gpus_per_decode: 4}
backend:
  type: vllm
  allow_prefill_decode_colocation: true
  mooncake_kv_store: {store_config: {protocol: tcp}}
  vllm_config: {prefill: {tensor-parallel-size: 2}, decode: {tensor-parallel-size: 4}}
`)
	sweep := c.gangSweep(`runner: "cluster:b300-nv", framework: dynamo-vllm`,
		`{conc-list: [2, 4], decode: {num-worker: 1, tp: 4, ep: 1, dp-attn: false},
  prefill: {num-worker: 1, tp: 2, ep: 1, dp-attn: false, additional-settings: [CONFIG_FILE=recipes/test.yaml]}}`)
	c.run(append(sweep, "--inferencex-dir", checkout, "--runner-config", "configs/runners.yaml", "--watch")...).wants(0)

	results := decode[[]job.Result](c.run("results", "--json"))
	if len(results) != 2 || results[0].Attempt != results[1].Attempt {
		t.Fatalf("two loads should have shared one launch: %+v", results)
	}
	for _, r := range results {
		testrig.WantText(t, string(r.Metrics), `"prefill_tp": 2`, `"decode_tp": 4`, "prefill_gpu_energy_j",
			"decode_gpu_energy_j")
	}
	testrig.WantText(t, h.logOf("mooncake-master"), "asked for /metadata")
	for _, process := range []string{"etcd", "mooncake-master", "frontend"} {
		log := h.logOf(process)
		if all := strings.Count(log, "listening on"); all == 0 || strings.Count(log, "listening on 127.0.0.1:") != all {
			t.Errorf("the %s does not keep to loopback:\n%s", process, log)
		}
	}
	c.run("logs", "j1").wants(0, "the decode-0 is ready")
	h.wantNoProcesses()
}
