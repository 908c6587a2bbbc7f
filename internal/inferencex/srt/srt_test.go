package srt_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gpusweep/internal/inferencex/repo"
	"gpusweep/internal/inferencex/srt"
	"gpusweep/internal/job"
	"gpusweep/internal/launch"
	"gpusweep/internal/request"
	"gpusweep/internal/testrig"
)

const (
	fixedLoad = "benchmark: {type: sa-bench, isl: 8192, osl: 1024, concurrencies: 4x8}\n"
	model     = "model: {path: alias, container: alias}\n"
	// pair is one prefill worker and one decode worker, each on a host of its own.
	pair = "resources: {prefill_nodes: 1, prefill_workers: 1, decode_nodes: 1, decode_workers: 1}\n"
	// plain is a recipe that lacks only its backend.
	plain = model + fixedLoad + pair
)

// A row is a test's point, with the files that it can read.
type row struct {
	recipe   string
	settings []string
	runner   string
	eval     bool
	scenario job.Scenario
	// configs are the files under srt-slurm's configs/.
	configs map[string]string
}

func (r row) render() (*launch.Spec, error) {
	side := job.Workers{Count: 1, TP: 4, PP: 1, DCP: 1, PCP: 1, EP: 1}
	prefill := side
	prefill.Settings = append([]string{"CONFIG_FILE=recipes/r.yaml"}, r.settings...)
	point := job.Point{
		Model: "org/M", Image: "engine:1", Runner: r.runner, Framework: "dynamo-sglang", Scenario: job.FixedSeqLen,
		ISL: 8192, OSL: 1024, EvalOnly: r.eval, Prefill: &prefill, Decode: &side,
	}
	if r.scenario != "" {
		point.Scenario = r.scenario
	}
	at := request.Location{Repo: request.InferenceX, Path: "benchmarks/multi_node/srt-slurm-recipes/r.yaml"}
	files := request.Copies{{Location: at, Content: []byte(r.recipe)}}
	for name, content := range r.configs {
		at := request.Location{Repo: request.SrtSlurm, Ref: "main", Path: "configs/" + name}
		files = append(files, request.RepoFile{Location: at, Content: []byte(content)})
	}
	return launch.Read(srt.Reader(&repo.Reader{Checkout: files}, ""), launch.Request{Point: point})
}

// lines writes each process on one line: its name, host, GPUs, variables and command.
func lines(l *launch.Spec) map[string]string {
	described := map[string]string{}
	for _, p := range l.Processes {
		described[p.Name] = fmt.Sprintf("host=%d gpus=%v %v %s", p.Member, p.GPUs, p.Env, strings.Join(p.Argv, " "))
	}
	return described
}

func TestLaunches(t *testing.T) {
	const vllmDP = model + fixedLoad + `resources: {agg_nodes: 2, agg_workers: 1}
backend: {type: vllm, connector: null, vllm_config: {aggregated: {data-parallel-size: 8}}}`
	const speculating = plain + `backend:
  type: vllm
  vllm_config: {decode: {speculative-config: '{"method": "mtp", "rejection_sample_method": "synthetic", "n": 3}'}}`

	for name, test := range map[string]struct {
		row row
		// want has texts that each process must have, and with a leading "!" those that it must not.
		want map[string][]string
	}{
		"values print as in Python": {
			row{recipe: plain + `backend: {sglang_config: {decode: {
				z_last: 0.80, a: 1e-3, b: 1.0e-5, c: yes, d: false, e: ~, f: [1, x], g: 0x10, h: "${HOME}"}}}`},
			map[string][]string{"decode-0": {"--a 1e-3 --b 1e-05 --c --f 1 x --g 16 --h $${HOME} --z-last 0.8"}},
		},
		"merge keys apply, and the last of a repeated key wins": {
			row{recipe: plain + "backend: {sglang_config: {prefill: &p {a: 1, b: 1}, decode: {<<: *p, b: 2, b: 3}}}"},
			map[string][]string{"decode-0": {"--a 1 --b 3"}},
		},
		"a zipped variant": {
			row{settings: []string{"CONFIG_FILE=recipes/r.yaml:zip_override_z[1]"}, recipe: "base:\n" +
				indent(plain+"backend: {sglang_config: {decode: {kept: 1, gone: 1}}}") +
				"\nzip_override_z: {backend: {sglang_config: {decode: {each: [5, 6], all: [7], gone: null}}}}"},
			map[string][]string{"decode-0": {"--all 7 --each 6 --kept 1", "!--gone"}},
		},
		"small workers share a host, and a wide one has a leader": {
			row{recipe: model + fixedLoad + `infra: {etcd_nats_dedicated_node: true}
resources: {prefill_nodes: 1, prefill_workers: 2, decode_nodes: 2, decode_workers: 1}
backend: {sglang_config: {prefill: {tp-size: 4}, decode: {tensor_parallel_size: 8}}}`},
			map[string][]string{
				"etcd":           {"host=0"},
				"prefill-1":      {"host=1 gpus=[2 3]", "CUDA_VISIBLE_DEVICES:2,3", "--port 6132", "bootstrap-port 7201"},
				"decode-0-rank1": {"host=3", "--port 0", "--dist-init-addr 10.0.0.12:8300 --nnodes 2 --node-rank 1"},
				"proxy":          {"host=1"},
				"frontend-1":     {"host=3", "--http-port=8180", "ETCD_ENDPOINTS:http://node00:2379"},
			},
		},
		"decode shares the prefill host": {
			row{recipe: model + fixedLoad +
				"resources: {prefill_nodes: 1, prefill_workers: 1, gpus_per_prefill: 2, decode_nodes: 0, decode_workers: 1}"},
			map[string][]string{"decode-0": {"host=0 gpus=[2 3]"}, "frontend": {"host=0", "--http-port=${PORT_8000}"}},
		},
		"the H100 launcher has the old ports and an edit": {
			row{runner: "h100-multinode", recipe: plain + "backend: {sglang_config: {decode: {watchdog-timeout: 9}}}"},
			map[string][]string{
				"decode-0":  {"--port 30000", "--request-plane nats --dist-timeout 1800 --watchdog-timeout 9"},
				"prefill-0": {"!--dist-timeout", "!bootstrap-port"},
			},
		},
		"data-parallel vLLM has a process for each host": {
			row{recipe: vllmDP},
			map[string][]string{"agg-0-rank1": {"--data-parallel-size-local 4 --data-parallel-start-rank 4", "hybrid-lb"}},
		},
		"or for each GPU, at a ref that the row names": {
			row{recipe: vllmDP, settings: []string{"SRT_SLURM_REF=v1.0.53"}},
			map[string][]string{"agg-0-rank5": {"host=1 gpus=[1]", "--device-ids 1 --data-parallel-rank 5"}},
		},
		"synthetic acceptance": {
			row{recipe: speculating, settings: []string{"SYNTHETIC_ACCEPTANCE=true", "SYNTHETIC_ACCEPTANCE_LENGTH=3"}},
			map[string][]string{"decode-0": {
				`{"method":"mtp","rejection_sample_method":"synthetic","n":3,"synthetic_acceptance_length":3.0}`,
			}},
		},
		"an eval has none, even if the recipe does": {
			row{eval: true, recipe: speculating + "\n  decode_environment: {SGLANG_SIMULATE_ACC_LEN: '2'}"},
			map[string][]string{"decode-0": {`{"method":"mtp","n":3}`, "!SIMULATE"}},
		},
		"TensorRT-LLM's follower has the leader's environment and no command": {
			row{recipe: model + fixedLoad + "resources: {agg_nodes: 2, agg_workers: 1}\nbackend: {type: trtllm}"},
			map[string][]string{
				"agg-0":       {"trtllm-llmapi-launch", "--extra-engine-args /logs/trtllm_config_agg.yaml"},
				"agg-0-rank1": {"host=1", "DYN_SYSTEM_PORT:7500", "!python3"},
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			spec, err := test.row.render()
			testrig.Check(t, err)
			got := lines(spec)
			for process, texts := range test.want {
				for _, text := range texts {
					text, absent := strings.CutPrefix(text, "!")
					if got[process] == "" || strings.Contains(got[process], text) == absent {
						t.Errorf("%s: whether it has %q should be %t, in: %s", process, text, !absent, got[process])
					}
				}
			}
		})
	}
}

func indent(text string) string { return "  " + strings.ReplaceAll(text, "\n", "\n  ") }

func TestRefusals(t *testing.T) {
	variants := "base:\n" + indent(plain) + "\nzip_override_z: {name: [a, b]}"
	for want, r := range map[string]row{
		`r.yaml:4:11: unknown field "turbo"`:  {recipe: plain + "backend: {turbo: true}"},
		`command "bash mine.sh" is not`:       {recipe: model + pair + "benchmark: {type: custom, command: bash mine.sh}"},
		`benchmark.type "mmlu"`:               {recipe: model + pair + "benchmark: {type: mmlu}"},
		`frontend.type "trtllm_serve"`:        {recipe: plain + "frontend: {type: trtllm_serve}"},
		"vllm_config has no effect":           {recipe: plain + "backend: {vllm_config: {decode: {a: 1}}}"},
		"write it as JSON":                    {recipe: plain + "backend: {sglang_config: {decode: {a: {b: 1}}}}"},
		"written as hf:ORG/NAME":              {recipe: "model: {path: 'hf:/etc', container: alias}\n" + fixedLoad + pair},
		"not the hash of a commit":            {recipe: plain + "dynamo: {hash: 'main; reboot'}"},
		"a path under configs/":               {recipe: plain + "setup_script: ../../x.sh"},
		"one of base, zip_override_z[i]":      {recipe: variants},
		"the indexes are 0 to 1":              {recipe: variants, settings: []string{"CONFIG_FILE=recipes/r.yaml:zip_override_z[2]"}},
		"missing-recipe: recipes/none.yaml":   {settings: []string{"CONFIG_FILE=recipes/none.yaml"}},
		"must be a path under recipes/":       {settings: []string{"CONFIG_FILE=recipes/../../x"}},
		"only in the fork cquil11":            {runner: "gb200", settings: []string{"CONFIG_FILE=recipes/none.yaml"}},
		"needs a SYNTHETIC_ACCEPTANCE_LENGTH": {recipe: plain, settings: []string{"SYNTHETIC_ACCEPTANCE=true"}},
		"need 3 hosts, and the recipe gives them 2": {
			recipe: model + fixedLoad + "resources: {agg_nodes: 2, agg_workers: 3, gpus_per_agg: 4}",
		},
		"the limit of 128 hosts": {recipe: model + fixedLoad + "resources: {agg_nodes: 2000000000, agg_workers: 1}"},
	} {
		t.Run(want, func(t *testing.T) {
			_, err := r.render()
			testrig.WantError(t, err, want)
		})
	}
}

func TestOnlyTheNamedConfigsAreCopied(t *testing.T) {
	r := row{
		recipe: plain + "setup_script: deps.sh\nbackend: {sglang_config: {decode: {deepep-config: /configs/deepep.json}}}",
		configs: map[string]string{
			"patches/deps.sh": "python3 /configs/patches/fix.py",
			"patches/fix.py":  "",
			"deepep.json":     "{}",
			"unused.pt":       "",
		},
	}
	spec, err := r.render()
	testrig.Check(t, err)
	testrig.Check(t, spec.Missing.Err())
	var copied []string
	for _, file := range spec.Copies {
		copied = append(copied, file.Path)
	}
	slices.Sort(copied)
	want := []string{"configs/deepep.json", "configs/patches/deps.sh", "configs/patches/fix.py"}
	if diff := cmp.Diff(want, copied); diff != "" {
		t.Error(diff)
	}
	testrig.WantText(t, fmt.Sprint(spec.Prepare[0].Commands), "bash /configs/patches/deps.sh")

	r.configs = nil
	spec, err = r.render()
	testrig.Check(t, err) // a script is needed to submit, and not to plan
	testrig.WantError(t, spec.Missing.Err(), "configs/deps.sh", "configs/deepep.json")
}

func TestTheRecipeWinsOverTheRowsLabels(t *testing.T) {
	spec, err := row{recipe: `model: {path: alias, container: org/engine:2}
benchmark: {type: sa-bench, isl: 1024, osl: 1024, concurrencies: [1]}
resources: {prefill_nodes: 1, prefill_workers: 1, decode_nodes: 2, decode_workers: 1}
backend: {sglang_config: {prefill: {tp-size: 4}, decode: {tensor_parallel_size: 8}}}`}.render()
	testrig.Check(t, err)
	testrig.WantText(t, spec.Warnings.Error(), "image-mismatch", "length-mismatch", "says 1xtp4, but the decode workers will run as 1xtp8")
	if p := spec.Point; p.Image != "org/engine:2" || p.ISL != 1024 || p.Decode.TP != 8 || p.Decode.GPUs() != 8 || !p.Wide() {
		t.Errorf("the point is labelled %+v, with decode %+v", p, p.Decode)
	}
}

func TestAnotherHubModelIsTheOnlyOneFetchedAndLabelsTheResult(t *testing.T) {
	spec, err := row{recipe: "model: {path: 'hf:other/N', container: alias}\n" + fixedLoad + pair}.render()
	testrig.Check(t, err)
	testrig.WantText(t, spec.Warnings.Error(), "model-mismatch", "labelled org/M, but the recipe's other/N")
	if spec.Point.Model != "other/N" || spec.WeightsLink != "other/N" {
		t.Errorf("the point has the model %s, and the weights are linked as %s", spec.Point.Model, spec.WeightsLink)
	}
	if fetched := slices.Concat(spec.Downloads, spec.EngineDownloads); len(fetched) != 1 || fetched[0].Repo != "other/N" {
		t.Errorf("the members fetch %+v", fetched)
	}
}

func TestKeysThatChangeTheMeasurementAreFollowedOrRefused(t *testing.T) {
	spec, err := row{recipe: plain + "telemetry: {enabled: true, provider: dcgm-power, required: true}"}.render()
	testrig.Check(t, err)
	if !spec.Load.RequirePower {
		t.Error("the recipe requires power figures, and the load does not")
	}

	spec, err = row{recipe: plain + "telemetry: {enabled: true, provider: scraper}"}.render()
	testrig.Check(t, err)
	testrig.WantError(t, spec.Errors.Err(), `telemetry.provider "scraper" is not supported`)

	const replay = "benchmark: {type: custom, command: bash /infmax-workspace/benchmarks/multi_node/agentic_srt.sh, env: "
	for env, want := range map[string]string{
		"{DURATION: 600}":       "DURATION to 600, and only 3600",
		"{AIPERF_NEW_KNOB: on}": "AIPERF_NEW_KNOB, which is not supported",
	} {
		spec, err = row{recipe: model + pair + replay + env + "}", scenario: job.Agentic}.render()
		testrig.Check(t, err)
		testrig.WantError(t, spec.Errors.Err(), want)
	}
}
