package e2e

import (
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strconv"
	"syscall"
	"testing"
	"time"

	"gpusweep/internal/job"
	"gpusweep/internal/journal"
	"gpusweep/internal/measure"
	"gpusweep/internal/testrig"
)

// A cost is what a command used, with the children that it waited for.
type cost struct {
	cpu    time.Duration
	peakMB float64
}

func runAndWeigh(b *testing.B, cmd *exec.Cmd) cost {
	// On Linux a child starts with its parent's peak of memory, so that is brought down first.
	debug.FreeOSMemory()
	_ = os.WriteFile("/proc/self/clear_refs", []byte("5"), 0)
	output, err := cmd.CombinedOutput()
	if err != nil {
		b.Fatalf("%s: %v\n%s", cmd, err, output)
	}
	state := cmd.ProcessState
	peak := float64(state.SysUsage().(*syscall.Rusage).Maxrss)
	if runtime.GOOS == "linux" {
		peak *= 1024 // elsewhere it is in bytes already
	}
	return cost{cpu: state.UserTime() + state.SystemTime(), peakMB: peak / 1e6}
}

// runFixed runs `agent replay` at fixed lengths.
func runFixed(b *testing.B, url string, p job.Point) (fixedResult, cost) {
	out := b.TempDir()
	used := runAndWeigh(b, command("agent", "replay", "--url", url, "--model", "m", "--out", out,
		"--isl", strconv.Itoa(p.ISL), "--osl", strconv.Itoa(p.OSL), "--concurrency", strconv.Itoa(p.Conc)))
	result := testrig.ReadJSON[fixedResult](b, filepath.Join(out, journal.ResultFile))
	if work := result.Run.Work; work.Completed != measure.RequestsPerLane*p.Conc || work.Differs {
		b.Errorf("the work is %+v", work)
	}
	if len(result.Warnings) > 0 {
		b.Logf("the result is flagged: %q", result.Warnings)
	}
	return result, used
}

// The targets are 600 MB and 0.6 CPU-ms a request, and no failed request.
func BenchmarkStreams(b *testing.B) {
	const streams = 16_384
	server := &pacedServer{firstToken: 2 * time.Second, nextToken: 500 * time.Millisecond, gather: streams}
	_, used := runFixed(b, server.start(b), job.Point{ISL: 1024, OSL: 5, Conc: streams})
	const requests = (measure.WarmupPerLane + measure.RequestsPerLane) * streams
	b.ReportMetric(used.peakMB, "peak-MB")
	b.ReportMetric(used.cpu.Seconds()*1000/requests, "CPU-ms/request")
	b.ReportMetric(float64(server.mostOpen.Load()), "streams")
}

// runInferenceXClient runs InferenceX's benchmark_serving.py as its scripts do, where it can write only its result.
func runInferenceXClient(b *testing.B, url string, p job.Point) (fixedResult, cost) {
	checkout := os.Getenv("INFERENCEX_DIR")
	vllm := os.Getenv("VLLM_DIR")
	python := filepath.Join(vllm, "bin", "python3.11")
	if _, err := os.Stat(python); err != nil || checkout == "" {
		b.Skip("this needs the Python that make test-vllm installs, and make bench INFERENCEX_DIR=a-checkout")
	}
	out := b.TempDir()
	cmd := exec.Command(testrig.Tool(b, "bwrap", "apt-get install bubblewrap"),
		"--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--bind", out, out,
		"--unshare-pid", "--die-with-parent", "--as-pid-1", // so that bwrap waits for it, and its cost is counted
		python, filepath.Join(checkout, "utils", "bench_serving", "benchmark_serving.py"),
		"--backend", "vllm", "--base-url", url, "--model", "m", "--tokenizer", filepath.Join(vllm, "models", "tiny"),
		"--dataset-name", "random", "--random-range-ratio", "0.8",
		"--random-input-len", strconv.Itoa(p.ISL), "--random-output-len", strconv.Itoa(p.OSL),
		"--num-prompts", strconv.Itoa(measure.RequestsPerLane*p.Conc), "--num-warmups",
		strconv.Itoa(measure.WarmupPerLane*p.Conc),
		"--max-concurrency", strconv.Itoa(p.Conc), "--request-rate", "inf", "--ignore-eos", "--disable-tqdm",
		"--percentile-metrics", "ttft,tpot,itl,e2el", "--save-result", "--result-dir", out, "--result-filename",
		"client.json")
	cmd.Env = []string{"HOME=" + out, "TMPDIR=" + out, "HF_HUB_OFFLINE=1", "PYTHONPATH=" + filepath.Join(vllm, "shim")}
	used := runAndWeigh(b, cmd)

	data, err := os.ReadFile(filepath.Join(out, "client.json"))
	testrig.Check(b, err)
	result, err := measure.ReadFixed(p, data)
	testrig.Check(b, err)
	measurement, err := measure.Measure(result)
	testrig.Check(b, err)
	if len(measurement.Warnings) > 0 {
		b.Errorf("its result is flagged: %q", measurement.Warnings)
	}
	return testrig.Unmarshal[fixedResult](b, measurement.Metrics), used
}

// BenchmarkBesideInferenceX runs both fixed-length clients against one server. Their figures must agree.
func BenchmarkBesideInferenceX(b *testing.B) {
	// Each client draws its own lengths, and the draws alone move a figure by about 1%.
	const noise = 0.05
	url := (&pacedServer{firstToken: 500 * time.Millisecond, nextToken: 20 * time.Millisecond}).start(b)
	point := job.Point{TP: 1, ISL: 1024, OSL: 256, Conc: 64}
	theirs, theirCost := runInferenceXClient(b, url, point)
	ours, ourCost := runFixed(b, url, point)
	for name, figure := range map[string][2]float64{
		"throughput":        {ours.Throughput, theirs.Throughput},
		"output-throughput": {ours.OutputThroughput, theirs.OutputThroughput},
		"TTFT":              {ours.TTFT, theirs.TTFT},
		"TPOT":              {ours.TPOT, theirs.TPOT},
		"ITL":               {ours.ITL, theirs.ITL},
		"E2EL":              {ours.E2EL, theirs.E2EL},
	} {
		difference := figure[0]/figure[1] - 1
		b.ReportMetric(100*difference, "%-"+name)
		if !(math.Abs(difference) <= noise) {
			b.Errorf("our %s is %g, and InferenceX's %g", name, figure[0], figure[1])
		}
	}

	if theirCost.cpu < time.Second {
		b.Fatalf("Python cannot have started in %s of CPU time, so its cost was not counted", theirCost.cpu)
	}
	// A run with short replies shows what each client spends on starting and on its prompts.
	short := point
	short.OSL = 10
	_, theirOverhead := runInferenceXClient(b, url, short)
	_, ourOverhead := runFixed(b, url, short)
	requests := (measure.WarmupPerLane + measure.RequestsPerLane) * point.Conc
	tokens := float64(requests*(point.OSL-short.OSL)) * (1 + measure.RangeRatio) / 2
	b.Logf("our runs cost %+v and %+v, and InferenceX's %+v and %+v", ourCost, ourOverhead, theirCost, theirOverhead)
	b.ReportMetric((ourCost.cpu-ourOverhead.cpu).Seconds()*1e6/tokens, "our-CPU-µs/token")
	b.ReportMetric((theirCost.cpu-theirOverhead.cpu).Seconds()*1e6/tokens, "their-CPU-µs/token")
	b.ReportMetric(ourCost.peakMB, "our-MB")
	b.ReportMetric(theirCost.peakMB, "their-MB")
}
