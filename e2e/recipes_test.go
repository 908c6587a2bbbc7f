package e2e

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gpusweep/internal/job"
	"gpusweep/internal/testrig"
)

func (c *cluster) onlyResult() job.Result {
	c.t.Helper()
	results := decode[[]job.Result](c.run("results", "--json"))
	if len(results) != 1 {
		c.t.Fatalf("%d results, want 1", len(results))
	}
	return results[0]
}

// lend puts one of this machine's programs on a host's PATH, in place of any stand-in.
func (h *host) lend(name string) {
	t, link := h.cluster.t, filepath.Join(h.home, "bin", name)
	testrig.Check(t, os.RemoveAll(link))
	testrig.Check(t, os.Symlink(testrig.Tool(t, name, "your package manager has it"), link))
}

func TestEveryKindOfPreparationRuns(t *testing.T) {
	c := newCluster(t)
	h := c.newHost("a", "b300")
	for _, tool := range []string{"git", "patch", "cp"} {
		h.lend(tool)
	}
	h.start()
	packages, repo := filepath.Join(h.home, "site-packages"), t.TempDir()
	engine := writeFile(t, filepath.Join(packages, "engine.py"), "slow\n")
	writeFile(t, filepath.Join(repo, "built"), "")
	commitAll(t, repo)
	args := c.withRecipe(c.sweep(1, bare), `engine: vllm
patches: [fix.patch]
install:
  - pip: [wheel==1.0]
  - {pip: [skipped==1.0], unless-import: engine}
  - {git: `+repo+`, ref: v1.0, build: [[cp, built, "${SITE_PACKAGES}"]]}
imports: [wheel, built]
`)
	c.run(args...).wants(1, "missing-file", "patches/fix.patch")

	const patch = "--- a/engine.py\n+++ b/engine.py\n@@ -1 +1 @@\n-slow\n+fast\n"
	writeFile(t, filepath.Join(args[len(args)-3], "patches", "fix.patch"), patch)
	c.run(append(args, "--watch")...).wants(0)
	patched, _ := os.ReadFile(engine)
	skipped, _ := filepath.Glob(filepath.Join(packages, "skipped*"))
	if string(patched) != "fast\n" || skipped != nil {
		t.Errorf("engine.py holds %q, and %v was installed", patched, skipped)
	}
	testrig.WantText(t, c.onlyResult().Patches["fix.patch"], fmt.Sprintf("%x", sha256.Sum256([]byte(patch))))

	writeFile(t, engine, "something else\n")
	c.run(append(args, "--watch")...).wants(1, "fix.patch")
}

func TestMooncakeRunsBesideTheServer(t *testing.T) {
	c := newCluster(t)
	c.addHost("a", "b300")
	entry := "{tp: 8, kv-offloading: dram, kv-offload-backend: {name: mooncake}, conc-list: [2]}"
	c.run(append(c.withRecipe(c.sweep(1, entry), "engine: vllm\noffload: {mooncake: {connector: mooncake, store: {protocol: tcp}}}"), "--watch")...).wants(0)
	c.run("logs", "j1", "--file", "mooncake_master.log").wants(0)
}

func TestOverridesMakeAResultExperimental(t *testing.T) {
	c := newCluster(t)
	c.addHost("a", "b300")
	c.run(append(c.sweep(1, plain), "--image", "vllm:nightly", "--env", "A=b c", "--flag", "max-num-seqs=77", "--watch")...).wants(0)
	result := c.onlyResult()
	if !result.Experimental || result.Point.Image != "vllm:nightly" {
		t.Errorf("the result is %+v", result)
	}
	_, attempt := c.http(http.MethodGet, fmt.Sprint("/api/v1/attempts/", result.Attempt), "")
	testrig.WantText(t, attempt, `"--max-num-seqs","77"`, `"A":"b c"`)
}

func TestAIPerfCanMakeTheLoad(t *testing.T) {
	c := newCluster(t)
	c.addHost("a", "b300")
	args := append(c.sweep(1, plain), "--driver", "aiperf")
	c.run(append([]string{"plan"}, args[1:]...)...).wants(0, "--public-dataset semianalysis_cc_traces_weka_062126_256k", "--unsafe-override")
	c.run(append(args, "--watch")...).wants(0, "AIPerf does not call the run a valid submission")
	if result := c.onlyResult(); result.Driver != "aiperf" || result.Summary.ThroughputPerGPU == 0 {
		t.Errorf("the result is %+v", result)
	}
	c.run("logs", "j1", "--file", "profile_export.jsonl").wants(0, "time_to_first_token")
}

func TestEvals(t *testing.T) {
	for name, tc := range map[string]struct {
		eval, accuracy, flag string
		status               int
	}{
		"passes":        {"gsm8k", "1", "--evals-only", 0},
		"falls short":   {"gsm8k", "0.2", "--evals-only", 1},
		"runs an agent": {"swebench", "1", "--evals-only", 0},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			c.addHost("a", "b300", "SIMFLEET_ACCURACY="+tc.accuracy)
			untimed := c.sweep(1, bare)[:3] // an eval has no duration
			args := c.withRecipe(untimed, "engine: vllm\nflags: {--enable-auto-tool-choice: true, --tool-call-parser: kimi_k2}\nuse: ["+tc.eval+"]")
			c.run(append(args, tc.flag, "--eval-limit", "10", "--watch")...).wants(tc.status)
			if tc.status != 0 {
				c.run("jobs", "j1").wants(0, "minimum")
				return
			}
			if s := c.onlyResult().Summary; s.Eval == nil || s.Eval.Score != 1 || s.Requests != 0 {
				t.Errorf("the summary is %+v", s)
			}
		})
	}
}

// fixedSweep returns the arguments that submit one point of fixed lengths.
func (c *cluster) fixedSweep(conc int) []string {
	return []string{"submit", "--watch", "--config-files", writeFile(c.t, filepath.Join(c.t.TempDir(), "master.yaml"), fmt.Sprintf(`test:
  {image: vllm, model: org/M, model-prefix: m, precision: fp4, framework: vllm, runner: "cluster:b300-nv", multinode: false,
   scenarios: {fixed-seq-len: [{isl: 256, osl: 16, search-space: [{tp: 8, conc-list: [%d]}]}]}}
`, conc))}
}

func TestFixedLengths(t *testing.T) {
	c := newCluster(t)
	c.addHost("a", "b300")
	c.run(c.withRecipe(c.fixedSweep(2), "engine: vllm")...).wants(0)
	if s := c.onlyResult().Summary; s.Requests != 20 || s.ThroughputPerGPU < 10*s.OutputPerGPU {
		t.Errorf("the summary is %+v, want 10 requests a lane, with 16 tokens in for each one out", s)
	}
}

func TestPlanRunsOfflineWithALoadAndThenAnEval(t *testing.T) {
	t.Parallel()
	c, dir := &cluster{t: t}, t.TempDir()
	point := writeFile(t, filepath.Join(dir, "point.json"), `{"model": "org/M", "scenario": "fixed-seq-len", "tp": 8, "conc": 2, "isl": 256, "osl": 16, "run-eval": true}`)
	planned := c.run(c.withRecipe([]string{"plan", "--json", "--point", point, "--eval-limit", "10"}, "engine: vllm\nuse: [gsm8k]")...).wants(0)
	writeFile(t, filepath.Join(dir, "plan.json"), planned.stdout)
	execute(t, c.newHost("a", "b300", "SIMFLEET_ACCURACY=1").command("exec", dir)).wants(0)
	files, _ := filepath.Glob(filepath.Join(dir, "out", "*"))
	testrig.WantText(t, fmt.Sprint(files), "out/result.json", "out/samples") // the load's, and the eval's
}

func TestScriptRecipeRunsAScriptOfTheCheckout(t *testing.T) {
	c := newCluster(t)
	h, checkout := c.newHost("a", "b300"), t.TempDir()
	h.lend("bash")
	h.flags = append(h.flags, "--inferencex-dir", checkout)
	h.start()
	writeFile(t, filepath.Join(checkout, "benchmarks/single_node/fixed_seq_len/m_fp4_b300.sh"), `
echo "$MODEL tp=$TP isl=$ISL" > server.log
echo '{"completed": '$CONC', "total_token_throughput": 800, "output_throughput": 80, "median_tpot_ms": 20}' > "$RESULT_FILENAME.json"`)
	c.run(append(c.fixedSweep(3), "--recipe", "script")...).wants(0)
	if result := c.onlyResult(); result.Driver != "script" || result.Summary.Requests != 3 {
		t.Errorf("the result is %+v", result)
	}
	c.run("logs", "j1", "--file", "server.log").wants(0, "org/M tp=8 isl=256")
	c.run(append(c.sweep(1, plain), "--recipe", "script", "--watch")...).wants(1, "agentic/kimik2.5_fp4_b300_mtp.sh")
}

func TestOneBoxNeedsOneServeAndOneSubmit(t *testing.T) {
	t.Parallel()
	c := &cluster{t: t, dir: t.TempDir(), url: "http://127.0.0.1:0", natsURL: "nats://127.0.0.1:0", flags: []string{"--local-agent"}}
	c.env = c.newHost("box", "b300", "SIMFLEET_HOME="+c.dir).env
	c.serve()
	c.run("submit", "--config-files", "configs/sweeps/one-gpu.yaml", "--max-conc", "1", "--duration", "3", "--warmup-requests-per-lane", "1", "--watch").wants(0, "vllm-local")
	if result := c.onlyResult(); result.Summary.Requests == 0 {
		t.Errorf("the result is %+v", result)
	}
}

func TestPlanComparesAndLintWarns(t *testing.T) {
	t.Parallel()
	c := &cluster{t: t}
	config := c.sweep(1, strings.Replace(plain, "[2]", "[2, 4]", 1))[1:3]
	c.run(append([]string{"plan", "--diff"}, config...)...).wants(0, "--max-num-seqs")
	both := c.sweep(1, plain, offloaded)[2]
	c.run(append([]string{"lint", "--base-config-files", both}, config...)...).wants(0, "lost-arm")
}

func TestPlanReportsWhatLintFinds(t *testing.T) {
	dir := t.TempDir()
	writeFile(t, filepath.Join(dir, "own", "vllm-local.yaml"), "match: {framework: vllm, gpu: local}\nengine: vllm")
	plan := func(flags ...string) outcome {
		cmd := exec.Command(filepath.Join(binDir, "orchestrator"), slices.Concat([]string{"plan", "--config-files"}, flags)...)
		cmd.Dir = testrig.Root()
		return execute(t, cmd)
	}
	const oneGPU, gang = "configs/sweeps/one-gpu.yaml", "configs/sweeps/disagg-b300.yaml"
	plan(oneGPU, "--recipes", filepath.Join(dir, "own")).wants(1, "vllm serve", "parsers-missing")
	plan(oneGPU, "--against", "built-in-old").wants(1, "reading recipes from built-in-old")
	plan(gang, "--conc", "2", "4", "--diff").wants(0, "decode-0 --max-num-seqs")
}
