package submission_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gpusweep/internal/node"
	"gpusweep/internal/request"
	"gpusweep/internal/submission"
	"gpusweep/internal/testrig"
	"gpusweep/internal/yamlfile"
)

// labelled prepares a request, and describes each job as its plan does once it has been stored and claimed.
func labelled(t *testing.T, req submission.Draft) ([]string, error) {
	t.Helper()
	prepared, err := submission.Prepare(req, slices.Concat(builtInRecipes(t), library))
	if err != nil {
		return nil, err
	}
	var labels []string
	for _, j := range prepared.Jobs {
		plans, err := submission.NewPlanner(&prepared.Record)(&j, nil, node.Facts{})
		testrig.Check(t, err)
		p := plans.Head().Point
		if j.Point.GPUs() != p.GPUs() || j.Needs.Hosts() != len(plans) {
			t.Errorf("the job has %d GPUs on %d hosts, and its plan %d on %d", j.Point.GPUs(), j.Needs.Hosts(), p.GPUs(), len(plans))
		}
		shape, _, _ := strings.Cut(p.Shape(), fmt.Sprintf(" %d/", p.ISL))
		labels = append(labels, fmt.Sprintf("%s: %d GPUs, %dx%d", shape, p.GPUs(), len(plans), j.Needs.GPUs))
	}
	return slices.Compact(labels), nil
}

// oneServer requests a config of tp 4 with a recipe of its own.
func oneServer(framework, recipe string, options request.Options) submission.Draft {
	master := strings.Replace(config("c", fixed("{tp: 4, conc-list: [1]}")), "framework: vllm", "framework: "+framework, 1)
	req := draft(master, options)
	req.Recipes = []yamlfile.File{{Name: "m.yaml", Content: "match: {model-prefix: m, framework: " + framework + "}\n" + recipe}}
	return req
}

func withFlag(name, value string) request.Options {
	return request.Options{Tweaks: request.Tweaks{Flags: map[string]string{name: value}}}
}

func TestAParallelSizeChangesTheLabelAndTheGPUsTogether(t *testing.T) {
	const trtllm = `model: {path: alias, container: alias}
resources: {gpus_per_node: 8, prefill_nodes: 1, prefill_workers: 1, decode_nodes: 1, decode_workers: 1}
backend: {type: trtllm, trtllm_config: {prefill: {tensor_parallel_size: 8}, decode: {tensor_parallel_size: 8}}}
benchmark: {type: sa-bench, isl: 8192, osl: 1024, concurrencies: [16]}`
	trtllmRow := srtRequest(trtllm, "", withFlag("tensor_parallel_size", "4"))
	trtllmRow.Masters[0].Content = strings.Replace(trtllmRow.Masters[0].Content, "dynamo-sglang", "dynamo-trt", 1)
	varyTP := request.Options{Vary: vary("tensor-parallel-size", "2", "8")}

	for name, tc := range map[string]struct {
		req  submission.Draft
		want []string
	}{
		"vLLM":                {oneServer("vllm", "engine: vllm", varyTP), []string{"tp2: 2 GPUs, 1x2", "tp8: 8 GPUs, 1x8"}},
		"SGLang":              {oneServer("sglang", "engine: sglang", varyTP), []string{"tp2: 2 GPUs, 1x2", "tp8: 8 GPUs, 1x8"}},
		"TensorRT-LLM":        {oneServer("trt", "engine: trtllm", withFlag("pp_size", "2")), []string{"tp4 pp2: 8 GPUs, 1x8"}},
		"ATOM":                {oneServer("atom", "engine: atom", withFlag("-tp", "1")), []string{"tp1: 1 GPUs, 1x1"}},
		"a switch":            {oneServer("vllm", "engine: vllm", withFlag("-ep", "true")), []string{"tp4 ep4: 4 GPUs, 1x4"}},
		"copies of an engine": {oneServer("sglang", "engine: sglang", withFlag("dp-size", "2")), []string{"tp4 dp2: 8 GPUs, 1x8"}},
		"a command with the size written out": {
			oneServer("vllm", "command: [vllm, serve, m, -tp, 4]", withFlag("tensor_parallel_size", "2")),
			[]string{"tp2: 2 GPUs, 1x2"},
		},
		"roles": {
			gangRequest("dynamo-vllm", "", request.Options{Vary: vary("tensor-parallel-size", "2", "16")}),
			[]string{"1xtp2 + 1xtp2: 4 GPUs, 2x2", "1xtp16 + 1xtp16: 32 GPUs, 4x8"},
		},
		"an srt-slurm recipe": {
			srtRequest(srtRecipe, "", request.Options{Vary: vary("tensor-parallel-size", "2", "16")}),
			[]string{"1xtp2 + 1xtp2: 4 GPUs, 2x2", "1xtp16 + 1xtp16: 32 GPUs, 4x8"},
		},
		"sizes in a file of settings": {trtllmRow, []string{"1xtp4 + 1xtp4: 8 GPUs, 2x4"}},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := labelled(t, tc.req)
			testrig.Check(t, err)
			if diff := cmp.Diff(tc.want, got); diff != "" {
				t.Errorf("-want +got:\n%s", diff)
			}
		})
	}
}

func TestACommandThatBeliesItsConfigIsRefused(t *testing.T) {
	var none request.Options
	const otherSize = "the config says tp4, and the command starts the server as "
	roles := gangRequest("dynamo-vllm", "", none)
	roles.Recipes = []yamlfile.File{{Name: "vllm-disagg.yaml", Content: `match: {framework: dynamo-vllm}
engine: vllm
frontend: {kind: dynamo}
roles: {prefill: {}, decode: {flags: {-tp: 2}}}`}}

	for name, tc := range map[string]struct {
		req  submission.Draft
		want string
	}{
		"a command":       {oneServer("vllm", "command: [vllm, serve, m, --tensor-parallel-size, 8]", none), otherSize + "tp8"},
		"a size left out": {oneServer("vllm", "command: [vllm, serve, m]", none), otherSize + "tp1"},
		"a long name":     {oneServer("sglang", "engine: sglang\nflags: {--tensor-parallel-size: 8}", none), otherSize + "tp8"},
		"a short name":    {oneServer("vllm", "engine: vllm\nflags: {-ep: true}", none), otherSize + "tp4 ep4"},
		"a wrapper":       {oneServer("vllm", "command: [./serve.sh, --tensor-parallel-size=2]", none), otherSize + "tp2"},
		"a file": {
			oneServer("vllm", "engine: vllm\nflags: {--config: '${RESULT_DIR}/a.yaml'}\nfiles: {a.yaml: {data_parallel_size: 2}}", none),
			otherSize + "tp4 dp2",
		},
		"a file on the host":     {oneServer("vllm", "engine: vllm\nflags: {--config: /etc/a.yaml}", none), "give it under files"},
		"another engine":         {oneServer("vllm", "engine: sglang", none), "framework is vllm, and the command starts sglang"},
		"a role":                 {roles, "the config says 1xtp8, and the command starts the decode workers as 1xtp2"},
		"more experts than GPUs": {oneServer("sglang", "engine: sglang", withFlag("ep-size", "8")), "more expert ranks than GPUs"},
		"speculation on a gang":  {gangRequest("dynamo-vllm", "", withFlag("speculative_config", "{}")), "the config's spec-decoding"},
		"a gang's port":          {gangRequest("dynamo-vllm", "", withFlag("port", "1")), "it comes from the node"},
		"a flag that a shell would swallow": {
			oneServer("vllm", "command: [sh, -c, 'vllm serve m -tp 4']", withFlag("max-num-seqs", "1")), "a shell starts the server",
		},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := labelled(t, tc.req)
			testrig.WantError(t, err, tc.want)
		})
	}
}
