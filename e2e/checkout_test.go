package e2e

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"gpusweep/internal/agent/services"
	"gpusweep/internal/inferencex/script"
	"gpusweep/internal/job"
	"gpusweep/internal/testrig"
	"gpusweep/internal/testrig/pgtest"
)

const (
	ownScript = "benchmarks/single_node/fixed_seq_len/m_fp4_b300.sh"
	// ownLibrary stands for InferenceX's. It reports the throughput that the script has set.
	ownLibrary = `report() {
	echo '{"completed": 20, "total_token_throughput": '$1', "output_throughput": 80, "median_ttft_ms": 50, "median_tpot_ms": 20}' > result.json
}`
	changelogEntry = "- config-keys: [%s]\n  description: [%s]\n  pr-link: XXX\n"
)

// A checkout is a small repository that is laid out as InferenceX is.
type checkout struct {
	t   testing.TB
	dir string
}

func (c checkout) write(path, content string) { writeFile(c.t, filepath.Join(c.dir, path), content) }

func (c checkout) git(args ...string) {
	c.t.Helper()
	settings := []string{"-C", c.dir, "-c", "user.name=test", "-c", "user.email=test@example.com"}
	execute(c.t, exec.Command(testrig.Tool(c.t, "git", "it lists a checkout's files"), append(settings, args...)...)).wants(0)
}

func (c checkout) writeScript(throughput int) {
	c.write(ownScript, fmt.Sprintf("source \"${0%%/*}/../../benchmark_lib.sh\"\nreport %d\n", throughput))
}

// newPullRequest returns a branch that has added a changelog entry, while main has moved on.
func newPullRequest(t testing.TB) checkout {
	c := checkout{t, t.TempDir()}
	const config = `%s: {image: vllm, model: org/M, model-prefix: %[1]s, precision: fp4, framework: vllm, runner: "cluster:b300-nv",
  multinode: false, scenarios: {fixed-seq-len: [{isl: 256, osl: 16, search-space: [{tp: 8, conc-list: [2]}]}]}}
`
	c.write("configs/nvidia-master.yaml", fmt.Sprintf(config, "m")+fmt.Sprintf(config, "scriptless"))
	c.write("configs/runners.yaml", `labels: {"cluster:b300-nv": [a]}`)
	c.write("benchmarks/benchmark_lib.sh", ownLibrary)
	c.writeScript(800)
	history := fmt.Sprintf(changelogEntry, "m", "First") + "\n"
	c.write("perf-changelog.yaml", strings.TrimSuffix(history, "\n"))
	c.git("init", "--initial-branch", "main")
	c.git("add", ".")
	c.git("commit", "-m", "First")
	c.git("branch", "change")
	c.write("perf-changelog.yaml", history+fmt.Sprintf(changelogEntry, "m", "Merged meanwhile"))
	c.git("commit", "--all", "-m", "Another change")
	c.git("switch", "change")
	c.write("perf-changelog.yaml", history+fmt.Sprintf(changelogEntry, "m, scriptless", "Faster"))
	return c
}

func (c *cluster) submitPullRequest(pr checkout, flags ...string) outcome {
	c.t.Helper()
	args := []string{"submit", "--inferencex-dir", ".", "--changelog", "perf-changelog.yaml", "--base", "main"}
	cmd := c.command(append(args, flags...)...)
	cmd.Dir = pr.dir
	return execute(c.t, cmd)
}

// pretendResultsRanInTheirImages lets results of the process sandbox be reused, as those of a container are.
func (c *cluster) pretendResultsRanInTheirImages() {
	pgtest.Exec(c.t, c.databaseURL(), `UPDATE results SET sandbox = 'podman'`)
}

func TestPullRequestRunsFromItsCheckout(t *testing.T) {
	c, pr := newCluster(t), newPullRequest(t)
	h := c.newHost("a", "b300")
	h.flags = []string{"--label", "cluster:b300-nv"} // simulated results are never reused
	h.lend("bash")
	h.start()
	pr.writeScript(1600)

	c.submitPullRequest(pr).wants(1, "scriptless: the checkout has no script", "--skip-unsupported")
	c.submitPullRequest(pr, "--skip-unsupported", "--model-prefix", "scriptless").wants(1, "was skipped", "scriptless_fp4_b300.sh")
	c.submitPullRequest(pr, "--skip-unsupported", "--watch").wants(0, "skipped: ", "with script "+ownScript, "1 succeeded")
	if r := c.onlyResult(); r.Summary.ThroughputPerGPU != 200 || !r.Tree.Valid() || r.ScriptPath != ownScript {
		t.Errorf("the result is not that of the uncommitted script: %+v", r)
	}

	again := []string{"--skip-unsupported", "--reuse", "--dry-run"}
	c.pretendResultsRanInTheirImages()
	pr.write("NOTES.md", "Faster.")
	c.submitPullRequest(pr, again...).wants(0, "reuse j1")
	pr.write("utils/scale.txt", "2")
	if o := c.submitPullRequest(pr, again...).wants(0); strings.Contains(o.stdout, "reuse") {
		t.Errorf("a result was reused although the script could read a new file:\n%s", o.stdout)
	}

	pr.write(ownScript, "vllm serve > /workspace/server.log")
	c.submitPullRequest(pr, "--skip-unsupported").wants(0)
	c.awaitJob("j2", "say what it waits for", func(j job.Job) bool { return strings.Contains(j.Reason, "needs a container sandbox") })
}

func TestOnlySubmittersUploadTrees(t *testing.T) {
	c, pr := newCluster(t, "--auth"), newPullRequest(t)
	c.as("v", "--role", "viewer").submitPullRequest(pr, "--skip-unsupported").wants(1, "uploading", "needs the role submitter")
	c.as("s", "--role", "submitter").submitPullRequest(pr, "--skip-unsupported").wants(0)
}

// The targets are 3 s for the first submission, and 100 KB for a repeat with one script changed.
func BenchmarkSubmitCatalogWithItsTree(b *testing.B) {
	catalog := newCatalogCheckout(b)
	for range b.N {
		b.StopTimer()
		c := startCluster(b)
		var sent atomic.Int64
		c.url = countingProxy(b, c.url, &sent)
		submit := func() (seconds, kilobytes float64) {
			sent.Store(0)
			start := time.Now()
			c.run("submit", "--inferencex-dir", catalog.dir, "--single-node", "--skip-unsupported").wants(0)
			return time.Since(start).Seconds(), float64(sent.Load()) / 1000
		}
		b.StartTimer()
		seconds, kilobytes := submit()
		b.ReportMetric(seconds, "first-s")
		b.ReportMetric(kilobytes, "first-KB")

		path := filepath.Join(catalog.dir, "benchmarks/single_node/agentic/dsv4_fp4_b300_vllm_mtp.sh")
		script, err := os.ReadFile(path)
		testrig.Check(b, err)
		writeFile(b, path, string(script)+"\nexport EDITED=1\n")
		seconds, kilobytes = submit()
		b.ReportMetric(seconds, "repeat-s")
		b.ReportMetric(kilobytes, "repeat-KB")
	}
}

// newCatalogCheckout copies the checkout that -inferencex.dir names. Without one, it
// puts InferenceX's catalog among made-up files that are as many and as large as the real ones.
func newCatalogCheckout(b *testing.B) checkout {
	c := checkout{b, b.TempDir()}
	if *inferencexDir != "" {
		c.git("clone", "--quiet", "--shared", *inferencexDir, ".")
		return c
	}
	for _, name := range []string{"nvidia-master.yaml", "amd-master.yaml", "runners.yaml"} {
		content, err := os.ReadFile(testrig.Shared(b, "sweeps", "head", name))
		testrig.Check(b, err)
		c.write("configs/"+name, string(content))
	}
	random := rand.New(rand.NewPCG(1, 1))
	text := func(bytes int) string {
		var lines strings.Builder
		for lines.Len() < bytes {
			fmt.Fprintf(&lines, "export SETTING_%d=%d\n", random.IntN(300), random.IntN(100))
		}
		return lines.String()
	}
	c.write("benchmarks/benchmark_lib.sh", text(90_000))
	for i := range 1200 {
		c.write(fmt.Sprintf("benchmarks/multi_node/%d/%d/%d.yaml", i%10, i%150, i), text(12_000))
	}
	expand := command("orchestrator", "expand", "--single-node", "--runner-config", filepath.Join(c.dir, "configs/runners.yaml"),
		"--config-files", filepath.Join(c.dir, "configs/nvidia-master.yaml"), filepath.Join(c.dir, "configs/amd-master.yaml"))
	for _, point := range decode[[]job.Point](execute(b, expand)) {
		point.Scenario = job.FixedSeqLen
		if point.ISL == 0 {
			point.Scenario = job.Agentic
		}
		c.write(script.Candidates(point)[0], "source \"${0%/*}/../../benchmark_lib.sh\"\n"+text(8_000))
	}
	return c
}

// countingProxy returns the URL of a proxy that adds up the bodies of its requests.
func countingProxy(t testing.TB, upstream string, sent *atomic.Int64) string {
	target, err := url.Parse(upstream)
	testrig.Check(t, err)
	proxy := (&services.Proxy{Upstreams: []string{target.Host}}).Handler()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		sent.Add(req.ContentLength)
		proxy.ServeHTTP(w, req)
	}))
	t.Cleanup(server.Close)
	return server.URL
}
