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
	c.run("results", "compare", "s1", "s1").wants(0, "+0.0%")
	c.run("results", "compare", "s1", "s1", "--threshold", "5").
		wants(1, "2 points without a result", "j2 (m tp16 64/4 conc 1) failed")
	c.run("results", "compare", "s1", "j1", "--threshold", "5").wants(0)
}
