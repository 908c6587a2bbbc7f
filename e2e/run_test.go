package e2e

import (
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"gpusweep/internal/job"
	"gpusweep/internal/process"
	"gpusweep/internal/testrig"
)

// A laptop is a machine with engines on its PATH, and no orchestrator.
type laptop struct {
	t    *testing.T
	home string
	env  []string
}

// newLaptop returns one whose engines and GPUs are stand-ins.
func newLaptop(t *testing.T, env ...string) *laptop {
	l := &laptop{t: t, home: t.TempDir()}
	bin := filepath.Join(l.home, "bin")
	execute(t, command("simfleet", "install", bin, "--gpu", "b300")).wants(0)
	l.env = slices.Concat([]string{"PATH=" + bin + ":/usr/bin:/bin", "SIMFLEET_HOME=" + l.home}, env)
	return l
}

func (l *laptop) command(args ...string) *exec.Cmd {
	cmd := command("orchestrator", slices.Concat([]string{"run", "--data-dir", filepath.Join(l.home, "data")}, args)...)
	cmd.Env = append(cmd.Env, l.env...)
	return cmd
}

// wantNothingLeft fails if anything that a run started is still there when it has ended.
func (l *laptop) wantNothingLeft() {
	l.t.Helper()
	left, err := process.Find(func(p process.Info) bool { return p.HasEnv("SIMFLEET_HOME=" + l.home) })
	testrig.Check(l.t, err)
	if pidFiles, _ := filepath.Glob(filepath.Join(l.home, "data", "postgres", "postmaster.pid")); len(left)+len(pidFiles) > 0 {
		l.t.Errorf("these are left: %v %v", left, pidFiles)
	}
}

func TestRunNeedsOnlyACommand(t *testing.T) {
	t.Parallel()
	l := newLaptop(t)
	execute(t, l.command("--conc", "1,8", "--osl", "8", "--", "vllm", "serve", "Qwen/Qwen3-0.6B")).
		wants(0, "prompts of 1024 tokens", "s1 succeeded", "TOK/S")
	l.wantNothingLeft()

	results := decode[[]job.Result](execute(t, l.command("--json", "--workload", "examples/chats.jsonl", "--rate", "20",
		"--goodput", "ttft < 10s", "--", "vllm", "serve", "Qwen/Qwen3-0.6B", "-tp", "2")).wants(0, "s2 succeeded"))
	if len(results) != 1 || results[0].Point.GPUs() != 2 || results[0].Summary.Goodput == nil || results[0].Experimental {
		t.Errorf("the results are %+v", results)
	}

	execute(t, l.command("--conc", "1", "--gpus", "0", "--model", "m", "--",
		"sh", "-c", "echo no weights for port ${PORT} in $(pwd); exit 3")).wants(1, " in "+testrig.Root(), "s3 failed")
	l.wantNothingLeft()
}

func TestAnInterruptedRunLeavesNothingRunning(t *testing.T) {
	t.Parallel()
	l := newLaptop(t)
	run := startDaemon(t, l.command("--conc", "1,2", "--duration", "10m", "--", "vllm", "serve", "Qwen/Qwen3-0.6B"))
	testrig.Eventually(t, "the server to start", func() bool {
		logs, _ := filepath.Glob(filepath.Join(l.home, "data", "agent", "attempts", "*", "*", "server.log"))
		return len(logs) > 0
	})
	run.Stop(syscall.SIGINT, 3*time.Minute)
	testrig.WantText(t, run.log(), "interrupted", "s1 cancelled")
	l.wantNothingLeft()
}

func TestEveryExampleRunsOnAFleet(t *testing.T) {
	c := newCluster(t)
	for _, name := range []string{"a", "b"} {
		h := c.newHost(name, "b300")
		// SGLang's stand-in cannot fetch a model, so it starts only if it is shown the staged one.
		execute(t, command("simfleet", "hf", "download", "Qwen/Qwen3-32B", "--local-dir",
			filepath.Join(h.home, "models", "Qwen3-32B"))).wants(0)
		h.start()
	}
	examples, err := filepath.Glob(filepath.Join(testrig.Root(), "examples", "*.yaml"))
	if err != nil || len(examples) == 0 {
		t.Fatalf("found %v, %v", examples, err)
	}
	for _, example := range examples {
		points := decode[[]struct{ Point job.Point }](execute(t, command("orchestrator", "plan", "--json", "-f", example)))
		results := decode[[]job.Result](c.run("run", "--json", "-f", example, "--duration", "2").wants(0))
		if len(results) != len(points) || slices.ContainsFunc(results, func(r job.Result) bool { return r.Experimental }) {
			t.Errorf("%s has %d points, and gave %+v", example, len(points), results)
		}
	}
}

func TestTheAPITakesASweepFileAsJSON(t *testing.T) {
	c := newCluster(t)
	const sweep = `{
	"pool": "cluster:h200", "idempotency-key": "once", "repeat": 2,
	"servers": {"vllm": {"command": "vllm serve a/b", "env": {"A": 1}, "vary": {"max-num-seqs": [8, 16]}}},
	"loads": {"short": {"isl": 64, "osl": 8, "conc": 4, "duration": "1m"}}
}`
	for _, want := range []int{http.StatusCreated, http.StatusOK} {
		if status, body := c.http("POST", "/api/v1/sweeps", sweep); status != want {
			t.Fatalf("got %d, want %d: %s", status, want, body)
		}
	}
	if jobs := get[job.Sweep](c, "/sweeps/s1").Jobs; jobs.Queued != 4 {
		t.Errorf("the jobs are %+v", jobs)
	}
	status, body := c.http("POST", "/api/v1/sweeps", strings.NewReplacer(`"conc"`, `"conk"`, "once", "twice").Replace(sweep))
	if status != http.StatusUnprocessableEntity {
		t.Errorf("a mistake got %d", status)
	}
	testrig.WantText(t, body, "did you mean", "the request:4:")
}
