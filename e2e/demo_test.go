package e2e

import (
	"encoding/json"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"gpusweep/internal/conclusion"
	"gpusweep/internal/job"
	"gpusweep/internal/node"
	"gpusweep/internal/process"
	"gpusweep/internal/server/demo"
	"gpusweep/internal/testrig"
	"gpusweep/internal/testrig/browsertest"
)

// Not parallel: the demo is a fleet of eleven, and wants the machine to itself.
// It runs as `make install` leaves it, away from the checkout.
func TestDemo(t *testing.T) {
	testrig.Long(t)
	prefix := t.TempDir()
	install := exec.Command("make", "install", "PREFIX="+prefix, "BIN="+t.TempDir())
	install.Dir = testrig.Root()
	execute(t, install).wants(0)
	c := &cluster{t: t, url: "http://" + freeAddress(t)}
	cmd := exec.Command(filepath.Join(prefix, "bin", "orchestrator"), "demo", "--listen", address(c.url), "--json")
	cmd.Dir = prefix
	d := startDaemon(t, cmd)
	prometheus := startPrometheus(t, c)
	d.await(t, "Still serving")
	log := d.log()
	testrig.WantText(t, log, "blocked as a config fault")
	var s demo.Snapshot
	testrig.Check(t, json.NewDecoder(strings.NewReader(regexp.MustCompile(`(?s)\{\n.*`).FindString(log))).Decode(&s))

	t.Run("outcome", func(t *testing.T) { wantDemoOutcome(t, s, log) })
	t.Run("grafana", func(t *testing.T) { wantGrafanaToShowSomething(t, prometheus) })
	t.Run("browser", func(t *testing.T) { tourDemo(t, &cluster{t: t, url: c.url}) })
}

func wantDemoOutcome(t *testing.T, s demo.Snapshot, log string) {
	good := 0
	for i, want := range []job.State{job.Succeeded, job.Succeeded, job.Failed, job.Succeeded}[:len(s.Sweeps)] {
		good += s.Sweeps[i].Jobs.Succeeded
		if s.Sweeps[i].State != want {
			t.Errorf("%q is %s, want %s", s.Sweeps[i].Description, s.Sweeps[i].State, want)
		}
	}
	byJob, onBadNode := map[job.ID]bool{}, 0
	for _, r := range s.Results {
		byJob[r.Job] = true
		if !r.Simulated {
			t.Errorf("%s is not marked as simulated", r.Job)
		}
		if r.Node == "mia1-p01-g11" {
			onBadNode++
		}
	}
	if len(s.Results) != good || len(byJob) != good || onBadNode == 0 {
		t.Errorf("%d results for %d of %d jobs, %d of them from the quarantined node", len(s.Results), len(byJob),
			good, onBadNode)
	}
	for _, n := range s.Nodes {
		switch {
		case n.Name == "b300-102":
			if n.Crashed == 0 {
				t.Errorf("the bad member was never named\n%s", log)
			}
		case n.Name != "mia1-p01-g11" && n.State != node.Healthy:
			t.Errorf("a healthy node is blamed: %s", n.Evidence)
		case n.Name != "mia1-p01-g11":
		case n.State != node.Quarantined || !slices.Equal(n.Scope, job.Traits{job.KVOffload}) || n.Crashed == 0:
			t.Errorf("the bad node is %s after %d crashes\n%s", n.Verdict(), n.Crashed, log)
		default:
			testrig.WantText(t, n.Evidence, "gpu-illegal-access", "passed a control without kv-offload")
		}
	}
}

func TestInterruptedDemoLeavesNothingRunning(t *testing.T) {
	dir := t.TempDir()
	d := startDaemon(t, command("orchestrator", "demo", "--listen", "127.0.0.1:0", "--data-dir", dir))
	testrig.Eventually(t, "a server to start", func() bool {
		logs, _ := filepath.Glob(filepath.Join(dir, "nodes", "*", "attempts", "*", "out", "requests.jsonl"))
		return len(logs) > 0 || d.Exited(0)
	})
	family, err := process.Find(func(p process.Info) bool { return p.PID == d.PID() })
	if err != nil || len(family) < 10 {
		t.Fatalf("the demo has processes %v (%v)", family, err)
	}
	testrig.Check(t, syscall.Kill(-d.PID(), syscall.SIGINT)) // to the group, as a terminal sends it
	testrig.Check(t, d.Err())
	homes, _ := filepath.Glob(filepath.Join(dir, "nodes", "*"))
	for _, home := range homes {
		family = append(family, processesOf(t, home, nil)...)
	}
	for _, pid := range family {
		if _, alive := process.Lookup(pid); alive {
			t.Errorf("process %d is alive", pid)
		}
	}
}

func tourDemo(t *testing.T, c *cluster) {
	b := browsertest.Start(t).NewTab(t, c.url)
	b.Open("/")
	b.Await("is quarantined for kv-offload")
	b.Click(".alert a")
	b.Await("Failures by trait")
	b.Type(`[name="reason"]`, "reseated")
	b.Click(`[data-post$="/release"]`)
	b.Await("reseated")

	b.Open("/sweeps/s1")
	b.Await("Pareto frontier")
	b.Click(`td a[href^="/attempts/"]`)
	for _, text := range []string{
		"KV cache in use", "Prompt tokens from cache", "Power per GPU", "Made with", "simulated",
	} {
		b.Await(text)
	}
	_, csv := c.http(http.MethodGet, "/api/v1/sweeps/s1/results.csv", "")
	testrig.WantText(t, csv, "throughput_per_gpu", "\ns1,j1,")

	const agree = "window.confirm = () => true"
	b.Open("/sweeps/s3")
	b.Click(`[data-post$="/retry"]`)
	b.Await("Cancel")
	b.Eval(agree)
	b.Click(`[data-post$="/cancel"]`)
	b.Await("cancelled")
	b.Open("/nodes/mia1-p01-g11")
	b.Eval(agree)
	b.Click(`[data-post$="/diagnose"]`)
	b.Await("Verdict on mia1-p01-g11")

	// The same is on the command line.
	attempt := decode[[]job.Attempt](c.run("attempts", "--node", "mia1-p01-g11", "--json"))[0].ID
	c.run("attempts", string(attempt)).wants(0, "workload", "server.log", "vllm")
	c.run("sweeps", "s1").wants(0, "SHARE")
	c.run("__complete", "nodes", "cordon", "").wants(0, "b300-001\thealthy")
	if same := get[conclusion.Comparison](c, "/sweeps/s1/compare/s1"); len(same.Points) == 0 {
		t.Error("a sweep shares no point with itself")
	}
}
