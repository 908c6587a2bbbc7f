package recipes_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gpusweep/internal/job"
	"gpusweep/internal/node"
	"gpusweep/internal/plan"
	"gpusweep/internal/recipes"
	"gpusweep/internal/request"
	"gpusweep/internal/testrig"
	"gpusweep/internal/yamlfile"
)

// renderWhole renders a recipe that names its own engine or command, for point() with some changes.
func renderWhole(t *testing.T, text string, tweaks request.Tweaks, changes ...func(*job.Point)) (*rendered, error) {
	t.Helper()
	library, err := recipes.Open(append(builtIn(t), yamlfile.File{Name: "r.yaml", Content: text}))
	if err != nil {
		return nil, err
	}
	r, err := library.Named("r")
	if err != nil {
		return nil, err
	}
	p := point()
	p.Framework = "any"
	for _, change := range changes {
		change(&p)
	}
	return renderRecipe(r, p, node.Facts{}, tweaks)
}

func dpAttention(p *job.Point) { p.DPAttn, p.EP = true, p.TP }

// launchText is a plan's commands and files on one line.
func launchText(p *rendered) string {
	return strings.ReplaceAll(p.Script(), " \\\n  ", " ")
}

func TestEnginesLaunchWhatThePointSays(t *testing.T) {
	const speculation = "use: [gsm8k]\nspeculation: {method: m, draft: org/D, tokens: 3, curve: dsv4-mtp}\n"
	const command = "command: [serve]\n" + speculation +
		"flags: {--draft: $(draft_model), --k: $(draft_tokens), --accept: $(acceptance_length)}\n" +
		"offload: {x: {flags: {--pool: $(offload_bytes), --each: '$(div(offload_gib, tp))'}}}"
	type changes = []func(*job.Point)
	for _, tc := range []struct {
		name, recipe string
		changes      changes
		want         []string
		absent       string
	}{
		{
			name: "trtllm topology", recipe: "engine: trtllm", changes: changes{dpAttention},
			want: []string{"trtllm-serve", "--tp_size 4 --ep_size 4", `{"enable_attention_dp":true}`},
		},
		{
			name: "trtllm replay", recipe: "engine: trtllm\n" + speculation, changes: changes{drafting},
			want: []string{
				`"speculative_config":{"decoding_type":"m","max_draft_len":3,"speculative_model":"org/D"}`,
				"TLLM_SPEC_DECODE_FORCE_NUM_ACCEPTED_TOKENS=1.49 ",
			},
		},
		{
			name: "trtllm eval", recipe: "engine: trtllm\n" + speculation, changes: changes{drafting, evaluating},
			want: []string{"-u TLLM_SPEC_DECODE_FORCE_NUM_ACCEPTED_TOKENS"}, absent: "TOKENS=",
		},
		{
			name: "trtllm offload", changes: changes{offloading},
			recipe: "engine: trtllm\nfiles: {trtllm.yaml: {kv_cache_config: {dtype: fp8}}}\noffload: {x: {connector: host-cache}}",
			want:   []string{`"kv_cache_config":{"dtype":"fp8","host_cache_size":299750000000}`},
		},
		{
			name: "atom topology", recipe: "engine: atom", changes: changes{dpAttention},
			want: []string{"--server-port", "--tensor-parallel-size 4 --enable-dp-attention --enable-expert-parallel"},
		},
		{
			name: "atom replay", recipe: "engine: atom\n" + speculation, changes: changes{drafting},
			want: []string{"--method m --draft-model org/D --num-speculative-tokens 3 --spec-decode-acceptance-length 2.49"},
		},
		{
			name: "atom eval", recipe: "engine: atom\n" + speculation, changes: changes{drafting, evaluating},
			want: []string{"--num-speculative-tokens 3"}, absent: "acceptance",
		},
		{
			name: "atom offload", recipe: "engine: atom\noffload: {x: {connector: lmcache}}", changes: changes{offloading},
			want: []string{"LMCACHE_MAX_LOCAL_CPU_SIZE=279 ", `"kv_connector":"lmcache_offload"`},
		},
		{
			name: "command replay", recipe: command, changes: changes{drafting, offloading},
			want: []string{"serve --draft org/D --k 3 --accept 2.49 --pool 1199000000000 --each 279"},
		},
		{name: "command eval", recipe: command, changes: changes{drafting, evaluating}, want: []string{"--k 3"}, absent: "--accept"},
		{name: "command without speculation", recipe: command, want: []string{"serve &"}},
		{
			name: "AMD", recipe: "engine: vllm\nuse: [rocm]",
			want: []string{"env -u CUDA_VISIBLE_DEVICES HIP_VISIBLE_DEVICES="},
		},
	} {
		t.Run(tc.name, func(t *testing.T) {
			got, err := renderWhole(t, tc.recipe, request.Tweaks{}, tc.changes...)
			testrig.Check(t, err)
			testrig.WantText(t, launchText(got), tc.want...)
			if tc.absent != "" && strings.Contains(launchText(got), tc.absent) {
				t.Errorf("%q is in:\n%s", tc.absent, launchText(got))
			}
		})
	}
}

func TestEnginesRefuseWhatWouldMislabelAResult(t *testing.T) {
	const drafts = "speculation: {method: m, tokens: 3, curve: dsv4-mtp"
	for _, tc := range []struct {
		recipe string
		change func(*job.Point)
		want   string
	}{
		{"engine: trt", nil, "sglang, trtllm, vllm; write its command instead"},
		{"engine: trtllm\nflags: {--tp_size: 2}", nil, "the config says tp4, and the command starts the server as tp2"},
		{"engine: trtllm\nflags: {--extra_llm_api_options: x}", nil, "comes from trtllm.yaml"},
		{"engine: trtllm\nfiles: {trtllm.yaml: {enable_attention_dp: true}}", nil, "comes from the config's dp-attn"},
		{"engine: trtllm\nfiles: {trtllm.yaml: {kv_cache_config: {host_cache_size: 1}}}", nil, "comes from the offload section"},
		{"engine: trtllm\nfiles: {trtllm.yaml: 'a: 1'}", nil, "must be a mapping"},
		{"engine: trtllm\n" + drafts + ", extra: {max_draft_len: 5}}", drafting, "is not an extra"},
		{"engine: trtllm", func(p *job.Point) { p.DCP = 2 }, "label-mismatch"},
		{"engine: trtllm\noffload: {x: {connector: lmcache}}", nil, "needs engine: atom or vllm"},
		{"engine: atom\nflags: {--spec_decode_acceptance_rate: 1}", nil, "speculation section"},
		{"engine: atom\n" + drafts + ", verify: block}", drafting, "dead-setting"},
		{"engine: atom\noffload: {x: {connector: lmcache, env: {LMCACHE_MAX_LOCAL_CPU_SIZE: 9}}}", offloading, "dram-utilization"},
		{"engine: vllm\noffload: {x: {}}", nil, "is not one of lmcache, mooncake"},
		{"command: [serve]\n" + drafts + "}", drafting, "pass $(acceptance_length)"},
		{"command: [serve]\nwhen: [{if: acceptance_length > 0}]", nil, "unknown name acceptance_length"},
		{"command: [serve]\nfiles: {../x: y}", nil, "must be a path inside"},
		{"command: [serve, \"a\\0\"]", nil, "NUL"},
	} {
		t.Run(tc.recipe, func(t *testing.T) {
			var changes []func(*job.Point)
			if tc.change != nil {
				changes = append(changes, tc.change)
			}
			got, err := renderWhole(t, tc.recipe, request.Tweaks{}, changes...)
			if err == nil {
				err = got.Errors.Err()
			}
			testrig.WantError(t, err, "r.yaml:", tc.want)
		})
	}
}

func TestFilesMergeKeyByKey(t *testing.T) {
	got, err := renderWhole(t, `command: [serve]
files:
  a.yaml: {keep: 1, nested: {keep: 0.90, change: 1, drop: 1}, list: [1, 2]}
  notes/b.txt: "conc $(conc)\n"
  gone.txt: x
when:
  - if: tp == 4
    files: {a.yaml: {nested: {change: $(conc), drop: null}, list: [3]}, gone.txt: null}`, request.Tweaks{})
	testrig.Check(t, err)
	same(t, "files", map[string]string{
		"a.yaml":      `{"keep":1,"nested":{"keep":0.90,"change":6},"list":[3]}`,
		"notes/b.txt": "conc 6\n",
	}, got.Files)
}

func TestListFunctions(t *testing.T) {
	for expression, want := range map[string]string{
		"sort(uniq(concat(steps(4, 12, 4), powers_of_two(1, 16), [conc])))": "[1,2,4,6,8,12,16]",
		"uniq([3, 1, 3, 2, 1])":            "[3,1,2]",
		"uniq(['a', 'b', 'a'])":            `["a","b"]`,
		"sort(1..3, 'desc')":               "[3,2,1]",
		"len(uniq(concat(1..9, 5..tp*3)))": "12",
	} {
		got, err := renderWhole(t, `command: ["$(`+expression+`)"]`, request.Tweaks{})
		testrig.Check(t, err)
		same(t, expression, []string{want}, got.Server().Argv)
	}
}

func TestOffloadingConnectorNeedsShmForItsPool(t *testing.T) {
	const pool = 1116 << 30 // 1199 GB
	simple := map[string]string{"VLLM_USE_SIMPLE_KV_OFFLOAD": "1"}
	for _, tc := range []struct {
		name, settings string
		env            map[string]string
		dpAttention    bool
		want           int64
	}{
		{name: "one engine", want: pool},
		{name: "four engines", dpAttention: true, want: pool},
		{name: "the simple connector", settings: ", env: {VLLM_USE_SIMPLE_KV_OFFLOAD: 1}"},
		{name: "the simple connector by --env", env: simple},
		{name: "the simple connector turned off", settings: ", env: {VLLM_USE_SIMPLE_KV_OFFLOAD: 0}", want: pool},
		{name: "waived", settings: ", waive: {shm-fit: this image pins its pool}"},
		{name: "waived for another backend", settings: "}, y: {connector: lmcache, waive: {shm-fit: no}", want: pool},
	} {
		recipe := "engine: vllm\noffload: {x: {connector: offloading" + tc.settings + "}}"
		got, err := renderWhole(t, recipe, request.Tweaks{Env: tc.env}, offloading, func(p *job.Point) { p.DPAttn = tc.dpAttention })
		testrig.Check(t, err)
		same(t, tc.name, tc.want, got.Needs.Shm)
	}
}

func TestAIPerfInstallsWithoutGitOrTheImagesPython(t *testing.T) {
	got, err := renderWhole(t, "engine: vllm\nload: {chat-template: true}", request.Tweaks{Driver: job.DriverAIPerf})
	testrig.Check(t, err)
	testrig.WantText(t, launchText(got), "uv venv --no-cache --python 3.11", ".tar.gz", "--apply-chat-template")
	if strings.Contains(launchText(got), "git+") {
		t.Error("the install needs git")
	}
}

// fakeLMEval reads replies as lm-eval does, and prints the answers that it would score.
var fakeLMEval = map[string]string{
	"lm_eval/__init__.py":        "",
	"lm_eval/models/__init__.py": "",
	"lm_eval/models/openai_completions.py": `class LocalChatCompletion:
    @staticmethod
    def parse_generations(outputs, **options):
        return [choice["message"]["content"] for choice in outputs["choices"]]
`,
	"lm_eval/__main__.py": `import sys
from lm_eval.models.openai_completions import LocalChatCompletion
messages = [
    {"content": "said", "reasoning_content": "thought"},
    {"content": None, "reasoning_content": "thought"},
    {"content": "", "reasoning": "mused"},
    {"content": None},
]
print(sys.argv[1], LocalChatCompletion().parse_generations(outputs={"choices": [{"message": m} for m in messages]}))
`,
}

func TestLMEvalScoresAReplyWithoutContentByItsReasoning(t *testing.T) {
	python := testrig.Tool(t, "python3", "install Python 3")
	got, err := renderWhole(t, "engine: vllm\nuse: [gsm8k]", request.Tweaks{}, evaluating)
	testrig.Check(t, err)
	packages, results := t.TempDir(), t.TempDir()
	for dir, files := range map[string]map[string]string{packages: fakeLMEval, results: got.Files} {
		for name, content := range files {
			testrig.Check(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
			testrig.Check(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
		}
	}
	cmd := exec.Command(python, got.Eval.Commands[0][1:]...)
	cmd.Dir = strings.Replace(got.Eval.Dir, plan.ResultDir, results, 1)
	cmd.Env = slices.Concat(os.Environ(), []string{"PYTHONPATH=" + packages})
	out, _ := cmd.CombinedOutput() // a failure shows in the output
	testrig.WantText(t, string(out), "--model=local-chat-completions ['said', 'thought', 'mused', '']")
}
