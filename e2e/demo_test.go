package e2e

import (
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"gpusweep/internal/demo"
	"gpusweep/internal/job"
	"gpusweep/internal/node"
	"gpusweep/internal/process"
	"gpusweep/internal/testrig"
)

// Not parallel: the demo is a fleet of seven, and wants the machine to itself.
func TestDemo(t *testing.T) {
	o := execute(t, command("orchestrator", "demo", "--listen", "127.0.0.1:0", "--exit", "--json"))
	s := decode[demo.Snapshot](o)
	testrig.WantText(t, o.stderr, "blocked as a config fault")

	good := 0
	for i, want := range []job.State{job.Succeeded, job.Succeeded, job.Failed} {
		if good += s.Sweeps[i].Jobs.Succeeded; s.Sweeps[i].State != want {
			t.Errorf("%q is %s, want %s", s.Sweeps[i].Description, s.Sweeps[i].State, want)
		}
	}
	byJob, onBadNode := map[job.ID]bool{}, 0
	for _, r := range s.Results {
		if byJob[r.Job] = true; !r.Simulated {
			t.Errorf("%s is not marked as simulated", r.Job)
		}
		if r.Node == "mia1-p01-g11" {
			onBadNode++
		}
	}
	if len(s.Results) != good || len(byJob) != good || onBadNode == 0 {
		t.Errorf("%d results for %d of %d jobs, %d of them from the quarantined node", len(s.Results), len(byJob), good, onBadNode)
	}
	for _, n := range s.Nodes {
		switch {
		case n.Name != "mia1-p01-g11" && n.State != node.Healthy:
			t.Errorf("a healthy node is blamed: %s", n.Evidence)
		case n.Name != "mia1-p01-g11":
		case n.State != node.Quarantined || !slices.Equal(n.Scope, job.Traits{job.KVOffload}) || n.Crashed == 0:
			t.Errorf("the bad node is %s after %d crashes\n%s", n.Verdict(), n.Crashed, o.stderr)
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
