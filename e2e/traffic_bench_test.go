package e2e

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"gpusweep/internal/journal"
	"gpusweep/internal/testrig"
)

// The requests of the open loops are short, so that the client and not the server sets the limit.
const shortInput, shortOutput = "128", "4"

// runAtRate runs `agent replay` in an open loop.
func runAtRate(b *testing.B, url string, rate, requests int) fixedResult {
	out := b.TempDir()
	runAndWeigh(b, command("agent", "replay", "--url", url, "--model", "m", "--out", out, "--range-ratio", "1",
		"--isl", shortInput, "--osl", shortOutput,
		"--request-rate", strconv.Itoa(rate), "--requests", strconv.Itoa(requests)))
	return testrig.ReadJSON[fixedResult](b, filepath.Join(out, journal.ResultFile))
}

// The target is 2,000 requests a second on two cores, with a p99 send lag under 5 ms.
func BenchmarkOpenLoop(b *testing.B) {
	const rate, seconds = 2000, 15
	url := (&pacedServer{firstToken: 50 * time.Millisecond, nextToken: 10 * time.Millisecond}).start(b)
	result := runAtRate(b, url, rate, rate*seconds)
	if work := result.Run.Work; work.Completed != rate*seconds {
		b.Errorf("the work is %+v", work)
	}
	b.ReportMetric(float64(result.Run.RateReached), "requests/s")
	b.ReportMetric(1000*float64(result.Run.SendWait), "p99-send-lag-ms")
}

// runVLLMClient runs `vllm bench serve` as runAtRate runs ours.
func runVLLMClient(b *testing.B, url string, rate, requests int) fixedResult {
	vllm := os.Getenv("VLLM_DIR")
	python := filepath.Join(vllm, "bin", "python3.11")
	if _, err := os.Stat(python); err != nil {
		b.Skip("this needs the vLLM that make test-vllm installs")
	}
	out := b.TempDir()
	cmd := exec.Command(python, "-m", "vllm.entrypoints.cli.main", "bench", "serve",
		"--base-url", url, "--model", "m", "--tokenizer", filepath.Join(vllm, "models", "tiny"),
		"--dataset-name", "random", "--random-input-len", shortInput, "--random-output-len", shortOutput,
		"--request-rate", strconv.Itoa(rate), "--num-prompts", strconv.Itoa(requests), "--ignore-eos",
		"--disable-tqdm", "--percentile-metrics", "ttft,tpot,e2el",
		"--save-result", "--result-dir", out, "--result-filename", "client.json")
	cmd.Env = []string{
		"HOME=" + out, "TMPDIR=" + out, "HF_HUB_OFFLINE=1", "VLLM_NO_USAGE_STATS=1",
		"PYTHONDONTWRITEBYTECODE=1", "PYTHONPATH=" + filepath.Join(vllm, "shim"),
	}
	runAndWeigh(b, cmd)
	theirs := testrig.ReadJSON[struct {
		Output float64 `json:"output_throughput"`
		TTFT   float64 `json:"median_ttft_ms"`
		TPOT   float64 `json:"median_tpot_ms"`
		E2EL   float64 `json:"median_e2el_ms"`
	}](b, filepath.Join(out, "client.json"))
	return fixedResult{
		OutputThroughput: theirs.Output, TTFT: theirs.TTFT / 1000, TPOT: theirs.TPOT / 1000, E2EL: theirs.E2EL / 1000,
	}
}

// The target is to hold four times the rate that `vllm bench serve` does, with figures that agree at a low rate.
// A rate is held if the server sees the requests arrive within 1% of it.
func BenchmarkBesideVLLM(b *testing.B) {
	server := &pacedServer{firstToken: 200 * time.Millisecond, nextToken: 30 * time.Millisecond}
	url := server.start(b)

	// Its throughput includes the drain, which is 3% of this run.
	const lowRate, lowRequests, noise = 20, 200, 0.05
	theirs := runVLLMClient(b, url, lowRate, lowRequests)
	ours := runAtRate(b, url, lowRate, lowRequests)
	for name, figure := range map[string][2]float64{
		"output-throughput": {ours.OutputThroughput, theirs.OutputThroughput},
		"TTFT":              {ours.TTFT, theirs.TTFT},
		"TPOT":              {ours.TPOT, theirs.TPOT},
		"E2EL":              {ours.E2EL, theirs.E2EL},
	} {
		difference := figure[0]/figure[1] - 1
		b.ReportMetric(100*difference, "%-"+name)
		if !(math.Abs(difference) <= noise) {
			b.Errorf("our %s is %g, and vLLM's %g", name, figure[0], figure[1])
		}
	}

	// highestRate doubles a rate until it is missed, and then halves the gap twice.
	highestRate := func(run func(*testing.B, string, int, int) fixedResult, rate int) float64 {
		const seconds = 4
		var held, missed int
		for halvings := 0; halvings < 3; {
			run(b, url, rate, rate*seconds)
			arrivals := server.takeArrivals(rate * seconds)
			seen := float64(len(arrivals)-1) / arrivals[len(arrivals)-1].Sub(arrivals[0]).Seconds()
			b.Logf("of %d requests a second, the server saw %.0f", rate, seen)
			if seen >= 0.99*float64(rate) {
				held = rate
			} else {
				missed = rate
			}
			if rate *= 2; missed > 0 {
				rate = (held + missed) / 2
				halvings++
			}
		}
		return float64(held)
	}
	theirRate, ourRate := highestRate(runVLLMClient, 500), highestRate(runAtRate, 2000)
	b.ReportMetric(theirRate, "their-requests/s")
	b.ReportMetric(ourRate, "our-requests/s")
	b.ReportMetric(ourRate/theirRate, "times-theirs")
}

func writeShareGPT(w io.Writer) {
	const records = 100_000 // of 7 kB
	turn := `{"from":"human","value":"` + strings.Repeat(" why", 120) + `"},` +
		`{"from":"gpt","value":"` + strings.Repeat(` so\n`, 360) + `"}`
	before := "["
	for i := range records {
		fmt.Fprintf(w, `%s{"id":"%d","conversations":[%[3]s,%[3]s,%[3]s]}`, before, i, turn)
		before = ",\n"
	}
	fmt.Fprint(w, "]")
}

func writeMooncake(w io.Writer) {
	for i := range 2_000_000 {
		fmt.Fprintf(w, `{"timestamp":%d,"input_length":2000,"output_length":4,"hash_ids":[0,%d,%d,%d]}`+"\n",
			i, 3*i+1, 3*i+2, 3*i+3)
	}
}

// The targets are a first request in 5 s, and 300 MB. The figures of `agent traces` are for reading all of a file.
func BenchmarkLargeWorkload(b *testing.B) {
	for name, write := range map[string]func(io.Writer){"ShareGPT": writeShareGPT, "Mooncake": writeMooncake} {
		b.Run(name, func(b *testing.B) {
			path := filepath.Join(b.TempDir(), "workload")
			file, err := os.Create(path)
			testrig.Check(b, err)
			buffered := bufio.NewWriter(file)
			write(buffered)
			testrig.Check(b, errors.Join(buffered.Flush(), file.Close()))
			info, err := os.Stat(path)
			testrig.Check(b, err)
			b.ReportMetric(float64(info.Size())/1e6, "file-MB")

			const requests = 2000
			server := new(pacedServer)
			cmd := command("agent", "replay", "--url", server.start(b), "--model", "m", "--out", b.TempDir(),
				"--workload", path, "--concurrency", "16", "--requests", strconv.Itoa(requests))
			began := time.Now()
			used := runAndWeigh(b, cmd)
			b.ReportMetric(server.takeArrivals(requests)[0].Sub(began).Seconds(), "first-request-s")
			b.ReportMetric(used.peakMB, "peak-MB")

			began = time.Now()
			used = runAndWeigh(b, command("agent", "traces", path))
			b.ReportMetric(time.Since(began).Seconds(), "traces-s")
			b.ReportMetric(used.peakMB, "traces-peak-MB")
		})
	}
}
