package e2e

import (
	"path/filepath"
	"testing"
	"time"

	"gpusweep/internal/journal"
	"gpusweep/internal/measure"
	"gpusweep/internal/testrig"
)

// fixedResult is what the tests read of a fixed-length result.
type fixedResult struct {
	measure.Notes
	Throughput       float64 `json:"tput_per_gpu"`
	OutputThroughput float64 `json:"output_tput_per_gpu"`
	TTFT             float64 `json:"median_ttft"`
	TPOT             float64 `json:"median_tpot"`
	ITL              float64 `json:"median_itl"`
	E2EL             float64 `json:"median_e2el"`
}

func TestFixedLengthClientWorksAlone(t *testing.T) {
	t.Parallel()
	url := (&pacedServer{firstToken: time.Millisecond}).start(t)
	out := t.TempDir()
	replay := func(flags ...string) outcome {
		args := append([]string{"replay", "--url", url, "--model", "m", "--out", out}, flags...)
		return execute(t, command("agent", args...))
	}

	replay("--isl", "100", "--osl", "8", "--range-ratio", "1", "--request-rate", "200", "--requests", "30").
		wants(0, "TOK/S/GPU")
	run := testrig.ReadJSON[fixedResult](t, filepath.Join(out, journal.ResultFile)).Run
	work := run.Work
	if work.Completed != 30 || work.Input.Actual != 100 || work.Output.Actual != 8 || run.RequestRate != 200 {
		t.Errorf("the run is %+v, and its work %+v", run, work)
	}

	replay("--isl", "100").wants(2, "both --isl and --osl")
	replay("--isl", "100", "--osl", "8", "--traces", "x").wants(2, "--traces is for traces and --isl for fixed lengths")
	replay("--isl", "100", "--osl", "0").wants(2, "must be from 1")
	replay("--isl", "100", "--osl", "8", "--request-rate", "NaN").wants(2, "--request-rate")
	replay("--isl", "100", "--osl", "8", "--request-rate", "inf", "--arrival", "bursty").wants(2, "--arrival needs")
	replay("--isl", "100", "--osl", "8", "--range-ratio", "1", "--seed", "7").wants(2, "--seed would have no effect")
}

func TestWorkloadClientWorksAlone(t *testing.T) {
	t.Parallel()
	url := (&pacedServer{firstToken: time.Millisecond}).start(t)
	out := t.TempDir()
	trace := writeFile(t, filepath.Join(out, "trace.csv"),
		"Timestamp,Request tokens,Response tokens\n5,40,2\n6,0,0\n9,60,2")
	prompts := writeFile(t, filepath.Join(out, "prompts.jsonl"), `{"prompt":"Why is it so?","output_tokens":2}`)
	replay := func(path string, flags ...string) outcome {
		args := append([]string{"replay", "--url", url, "--model", "m", "--out", out, "--workload", path}, flags...)
		return execute(t, command("agent", args...))
	}

	replay(trace, "--speed", "40", "--goodput", "ttft < 1m").wants(0, "1 row with no input or no output tokens")
	run := testrig.ReadJSON[fixedResult](t, filepath.Join(out, journal.ResultFile)).Run
	if run.Work.Completed != 2 || *run.Goodput != run.RateReached || run.Workload.LeftOut != 1 {
		t.Errorf("the run is %+v, and its work %+v", run, run.Work)
	}
	replay(prompts, "--request-rate", "100", "--arrival", "bursty", "--requests", "3").wants(0, "workload 3 times")

	replay(prompts, "--speed", "1").wants(1, "has no recorded times")
	replay(trace, "--osl", "8").wants(1, "has its own lengths")
	replay(trace, "--speed", "1", "--concurrency", "2").wants(2, "--speed keeps the recorded times")
	replay(trace, "--range-ratio", "1").wants(2, "--workload is for a workload and --range-ratio for fixed lengths")
	replay(trace, "--goodput", "fast").wants(2, "--goodput")
}

func TestComparisonFailsWhenPointsDid(t *testing.T) {
	c := newCluster(t)
	c.addHost("a", "b300")
	// sweep submits points on 8 GPUs, which run, and on 16, which no host has.
	sweep := func(entries string) outcome {
		master := writeFile(t, filepath.Join(t.TempDir(), "master.yaml"), `test:
  {image: vllm, model: org/M, model-prefix: m, precision: fp4, framework: vllm,
   runner: "cluster:b300-nv", multinode: false,
   scenarios: {fixed-seq-len: [{isl: 64, osl: 4, search-space: [`+entries+`]}]}}
`)
		submit := []string{"submit", "--watch", "--no-evals", "--config-files", master}
		return c.run(c.withRecipe(submit, "engine: vllm")...)
	}
	sweep("{tp: 8, conc-list: [1]}, {tp: 16, conc-list: [1, 2]}").wants(1)
	c.forgetFlags()
	c.run("results", "compare", "s1", "s1").wants(0, "+0.0%")
	c.run("results", "compare", "s1", "s1", "--threshold", "5").
		wants(1, "2 points without a result", "j2 (m tp16 64/4 conc 1) failed")
	c.run("results", "compare", "s1", "j1", "--threshold", "5").wants(0)
}
