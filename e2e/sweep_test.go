package e2e

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gpusweep/internal/job"
	"gpusweep/internal/measure"
	"gpusweep/internal/testrig"
)

func TestSweepGoesInAndResultsComeOut(t *testing.T) {
	c := newCluster(t)
	submit := []string{
		"submit", "test-config",
		"--config-files", "configs/sweeps/kimik2.6-b300.yaml", "configs/sweeps/kimik3-mi355x.yaml",
		"--config-keys", "kimik3*", "--conc", "4", "--duration", "1", "--warmup-requests-per-lane", "1",
		"--idempotency-key", "once",
	}
	c.run(submit...).wants(1, "kimik3-mi355x-dspark.yaml:", "needs patches/kimik3-mi355x.patch")
	library := t.TempDir()
	writeFile(t, filepath.Join(library, "patches", "kimik3-mi355x.patch"), "--- a/x\n+++ b/x\n@@ -0,0 +1 @@\n+x\n")
	submit = append(submit, "--recipes", library)
	c.run(submit...).wants(0, "s1\n", "1 point with recipe kimik3-mi355x-dspark")
	c.run("jobs", "s1").wants(0, "pool cluster:mi355x-amds has no live node")
	logs := startDaemon(t, c.command("logs", "-f", "j2"))

	h := c.addHost("g09.example.com", "mi355x")
	c.run(append(submit, "--watch")...).wants(0, "submitted before", "s1 succeeded: 3 succeeded", "SIMULATED")
	h.wantNoProcesses()

	got := decode[[]job.Result](c.run("results", "s1", "--json"))
	if len(got) != 3 {
		t.Fatalf("%d results, want 3", len(got))
	}
	for _, r := range got {
		a := testrig.Unmarshal[measure.Aggregate](t, r.Metrics)
		if !r.Simulated || !r.Shortened || r.Node != h.name || a.Conc != 4 || a.TP != 8 ||
			r.Summary.Requests != a.Successful {
			t.Errorf("%s is mislabelled: %+v", r.Job, r)
		}
		s := r.Summary
		if s.ThroughputPerGPU <= 0 || s.TTFT <= 0 || s.ITL <= 0 || s.Interactivity <= 0 || *s.CacheHitRate < 0.5 ||
			a.PoolTokens == nil {
			t.Errorf("%s has figures %+v", r.Job, s)
		}
		if length := a.Run.AcceptanceLength; length < 2.4 || length > 2.6 {
			t.Errorf("%s accepted %v tokens a step, want the golden 2.51", r.Job, length)
		}
	}

	testrig.Check(t, logs.Err()) // it ends with the job
	testrig.WantText(t, logs.log(), "attempt 1 on g09.example.com", "Application startup complete", "Shutting down")
	c.run("logs", "j2", "--file", "runner.log").wants(0, "no need to apply patches/", "lmcache==0.5.4rc4",
		"--l1-size-gb 1675", "HIP_VISIBLE_DEVICES=0,1,2,3,4,5,6,7")
	c.run("logs", "j2", "--file", "nope").wants(1, "lmcache.log", "result.json")
	c.run("sweeps").wants(0, "s1", "3 succeeded")
	c.run("nodes").wants(0, "g09.example.com", "healthy")
	for path, want := range map[string]string{
		"/healthz": "ok", "/readyz": "ok", "/api/v1/openapi.json": `"/sweeps/{id}/cancel"`,
		"/api/v1/jobs?limit=2": `"next":"2"`,

		"/metrics": `gpusweep_attempts_total{class="passed",node="g09.example.com",pool="cluster:mi355x-amds"} 3`,
	} {
		_, body := c.http(http.MethodGet, path, "")
		testrig.WantText(t, body, want)
	}

	// A plan can be rerun by hand, once.
	rerun := t.TempDir()
	plan, err := os.ReadFile(filepath.Join(h.home, "attempts", string(got[0].Attempt), "plan.json"))
	testrig.Check(t, err)
	writeFile(t, filepath.Join(rerun, "plan.json"), string(plan))
	execute(t, h.command("exec", rerun)).wants(0, "stage workload")
	execute(t, h.command("exec", rerun)).wants(1, "has been run already")
}

func TestDataParallelAttentionRunsBehindTheRouter(t *testing.T) {
	c := newCluster(t)
	c.addHost("a", "b300")
	c.run(append(c.sweep(1, "{tp: 8, ep: 8, dp-attn: true, spec-decoding: mtp, kv-offloading: none, conc-list: [2]}"),
		"--watch")...).wants(0)
	c.run("logs", "j1", "--file", "runner.log").
		wants(0, "--tensor-parallel-size 1 --data-parallel-size 8", "the vllm-router is ready")
	a := testrig.Unmarshal[measure.Aggregate](t, decode[[]job.Result](c.run("results", "--json"))[0].Metrics)
	if !a.Run.Calibrated || !a.Server.Present {
		t.Errorf("the engine was not reached past the router: %+v", a.Run)
	}
}

func TestBadInputIsRefusedAndQueuesNothing(t *testing.T) {
	c := newCluster(t)
	for entry, want := range map[string]string{
		"{tp: 8":                                 "not valid YAML",
		strings.Replace(plain, "tp:", "tpp:", 1): `master.yaml:3:`,
		strings.Replace(plain, "mtp", "draft_model", 1):     "no recipe matches",
		strings.Replace(offloaded, "native", "mooncake", 1): `does not support the offload backend "mooncake"`,
	} {
		c.run(c.sweep(1, plain, entry)...).wants(1, "master.yaml:", want)
	}
	c.run(append(c.sweep(1, plain), "--config-keys", "tset")...).
		wants(1, `no config key matches "tset"; did you mean "test"?`)
	c.run(append(c.withRecipe(c.sweep(1, bare), "engine: vllm"), "--evals-only")...).
		wants(1, "own.yaml:", "eval-ignored")
	c.run(append(c.sweep(1, plain), "--min-conc", "99")...).wants(1, "no points to run")

	master, _ := json.Marshal("a: {imag: x}")
	request := `{"masters":[{"name":"m.yaml","content":` + string(master) + `}],` +
		`"runners":{"name":"r.yaml","content":"labels: {}"}}`
	for _, tc := range []struct {
		body    string
		headers []string
		status  int
		want    string
	}{
		{request, nil, http.StatusUnprocessableEntity, `"location":"m.yaml:1:5"`},
		{`{"masterz":[]}`, nil, http.StatusUnprocessableEntity, "masterz"},
		{`{"masters":`, nil, http.StatusBadRequest, "unexpected end"},
		{`{"description":"` + strings.Repeat("x", 16<<20) + `"}`, nil, http.StatusRequestEntityTooLarge, "too large"},
		{request, []string{"Sec-Fetch-Site", "cross-site"}, http.StatusForbidden, "cross-origin"},
		{request, []string{"Host", "rebound.example.com"}, http.StatusForbidden, "only to localhost"},
	} {
		status, body := c.http(http.MethodPost, "/api/v1/sweeps", tc.body, tc.headers...)
		if status != tc.status || !strings.Contains(body, tc.want) {
			t.Errorf("%.40s: got %d %.300s, want %d with %q", tc.body, status, body, tc.status, tc.want)
		}
	}
	if sweeps := decode[[]job.Sweep](c.run("sweeps", "--json")); len(sweeps) != 0 {
		t.Errorf("queued %+v", sweeps)
	}

	c.run(append(c.sweep(1, plain), "--idempotency-key", "k")...).wants(0)
	c.run(append(c.sweep(2, plain), "--idempotency-key", "k")...).wants(1, "a different request")
	c.run("jobs", "s9").wants(1, "there is no sweep s9")
}

func TestJobTooLargeForItsPoolFailsAtOnce(t *testing.T) {
	c := newCluster(t)
	h := c.newHost("small", "b300")
	h.flags = append(h.flags, "--dram-gb", "512")
	h.start()
	if sweep := decode[job.Sweep](c.run(append(c.sweep(1, offloaded), "--json")...)); sweep.State != job.Failed {
		t.Errorf("the sweep is %s", sweep.State)
	}
	c.run("jobs", "j1").wants(0, "on small it needs 2399 GB of DRAM and has 512 GB")
}

func TestCancelStopsTheAttemptAndRetryRunsAgain(t *testing.T) {
	c := newCluster(t)
	h := c.addHost("a", "b300")
	watcher := startDaemon(t, c.command(append(c.sweep(3600, plain, offloaded), "--watch")...))
	watcher.await(t, "running on a")
	c.awaitJob("j1", "measure", inWorkload)
	c.run("cancel", "s1").wants(0, "2 cancelled")
	if j := c.awaitJob("j1", "stop", ended); j.Attempts[0].State != job.AttemptCancelled {
		t.Errorf("the attempt is %s", j.Attempts[0].State)
	}
	h.wantNoProcesses()
	testrig.WantError(t, watcher.Err(), "exit status 1")

	c.run("retry", "j2").wants(0)
	c.awaitJob("j2", "measure", inWorkload)
	c.run("jobs", "j1").wants(0, "cancelled")
}

func TestOfflineCommands(t *testing.T) {
	t.Parallel()
	run := func(args ...string) outcome { return execute(t, command("orchestrator", args...)) }
	const b300 = "configs/sweeps/kimik2.6-b300.yaml"
	rows := decode[[]json.RawMessage](run("expand", "full-sweep", "--config-files", b300, "--conc", "32", "64",
		"--no-evals"))
	if len(rows) != 5 {
		t.Errorf("%d rows, want 5", len(rows))
	}
	run("lint", "--config-files", b300).wants(0, "12 points with recipe kimik2.6-b300-eagle3")
	run("plan", "--config-files", b300, "--conc", "128").
		wants(0, "--decode-context-parallel-size 4", `"cpu_bytes_to_use":1199000000000`)
	log := writeFile(t, filepath.Join(t.TempDir(), "log"),
		"ok\nNVRM: Xid (PCI:0000:3b:00): 79, GPU has fallen off the bus.\n")
	if f := decode[job.Finding](run("classify", log, "--json")); f.Class != "gpu-off-bus" || f.Line != 2 {
		t.Errorf("got %+v", f)
	}
	run("serve", "--listen", "0.0.0.0:0", "--data-dir", t.TempDir()).wants(1, "refusing to listen")
	for _, usage := range [][]string{
		{"bogus"}, {"sweeps", "--bogus"}, {"submit"}, {"cancel", "12"}, {"nodes", "cordon", "a"},
		{"expand", "test-config", "--config-files", b300},
		{"expand", "--config-files", b300, "--no-evals", "--evals-only"},
	} {
		run(usage...).wants(2, "--help")
	}
}
