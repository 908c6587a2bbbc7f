package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"gpusweep/internal/agent/services"
	"gpusweep/internal/journal"
	"gpusweep/internal/load/trace"
	"gpusweep/internal/measure"
	"gpusweep/internal/sim/vllm"
	"gpusweep/internal/testrig"
)

// A sink is a server with the stand-in's tokenizer that takes no time over a prompt.
type sink struct {
	url string
	// arrived has the time of each first byte of a chat request, while there is room.
	arrived chan time.Time
}

func startSink(b *testing.B) sink {
	engine := make(chan string)
	go func() {
		_ = vllm.Serve(b.Context(), []string{"m", "--port", "0", "-tp", "8"},
			vllm.Options{Log: io.Discard, Listening: func(addr string) { engine <- addr }})
	}()
	s, mux := sink{arrived: make(chan time.Time, 1)}, http.NewServeMux()
	mux.Handle("/tokenize", (&services.Proxy{Upstreams: []string{<-engine}}).Handler())
	mux.HandleFunc("/v1/chat/completions", func(w http.ResponseWriter, r *http.Request) {
		select {
		case s.arrived <- time.Now():
		default:
		}
		_, _ = io.Copy(io.Discard, r.Body)
		for range 20 {
			fmt.Fprint(w, `data: {"choices":[{"delta":{"content":"word"}}]}`+"\n\n")
			_ = http.NewResponseController(w).Flush()
			time.Sleep(50 * time.Millisecond)
		}
		fmt.Fprint(w, `data: {"usage":{"prompt_tokens":1,"completion_tokens":20}}`+"\n\ndata: [DONE]\n\n")
	})
	server := httptest.NewServer(mux)
	b.Cleanup(server.Close)
	s.url = server.URL
	return s
}

func (s sink) replay(b *testing.B, corpus string, args ...string) *daemon {
	return startDaemon(b, command("agent",
		append([]string{"replay", "--url", s.url, "--model", "m", "--traces", corpus, "--out", b.TempDir()}, args...)...))
}

// BenchmarkReplay runs `agent replay` on a corpus of the official size, which takes 3 GB of disk.
func BenchmarkReplay(b *testing.B) {
	dir := b.TempDir()
	testrig.Check(b, trace.Official.Write(dir))
	plain := filepath.Join(dir, "traces.jsonl")
	testrig.Check(b, exec.Command("gzip", "--keep", "--fast", plain).Run())
	var requests, tokens int
	for _, t := range decode[[]trace.Facts](execute(b, command("agent", "traces", plain, "--json"))) {
		requests, tokens = requests+t.Requests, tokens+t.InputTokens
	}
	b.Logf("%d requests of %d tokens on average", requests, tokens/requests)

	// The targets are 3 s, and 8 s.
	for name, args := range map[string][]string{
		"start": {plain}, "start-gzip-filtered": {plain + ".gz", "--max-context-length", "256000"},
	} {
		b.Run(name, func(b *testing.B) {
			var slowest time.Duration
			for b.Loop() {
				s, began := startSink(b), time.Now()
				client := s.replay(b, args[0], append(args[1:], "--concurrency", "64")...)
				slowest = max(slowest, (<-s.arrived).Sub(began))
				client.kill()
			}
			b.ReportMetric(slowest.Seconds(), "s-to-first-request")
		})
	}
	// The target is 300 MB, and flat.
	b.Run("memory", func(b *testing.B) {
		client := startSink(b).replay(b, plain, "--concurrency", "256", "--duration", "2m")
		var samples []float64
		for !client.Exited(time.Second) {
			if resident, _ := memoryOf(client.PID()); resident > 0 {
				samples = append(samples, resident)
			}
			if _, peak := memoryOf(client.PID()); peak > 0 {
				b.ReportMetric(peak, "peak-MB")
			}
		}
		testrig.Check(b, client.Err())
		b.ReportMetric(slices.Max(samples[len(samples)-120:len(samples)-90]), "first-30s-MB")
		b.ReportMetric(slices.Max(samples[len(samples)-30:]), "last-30s-MB")
	})
}

// BenchmarkLanes replays a corpus of the official size on the most lanes that any config has. The target is 2 GB.
func BenchmarkLanes(b *testing.B) {
	dir := b.TempDir()
	testrig.Check(b, trace.Official.Write(dir))
	// Replies are slow enough for nearly every lane to have one open.
	server := &pacedServer{firstToken: 5 * time.Second, nextToken: 100 * time.Millisecond}
	used := runAndWeigh(b,
		command("agent", "replay", "--url", server.start(b), "--model", "m", "--traces", dir, "--out", dir+"/out",
			"--concurrency", "4096", "--warmup-requests-per-lane", "0", "--duration", "60s"))
	a := testrig.ReadJSON[measure.Aggregate](b, filepath.Join(dir, "out", journal.ResultFile))
	if a.Run.Work.Failed > 0 {
		b.Errorf("the requests went %+v", a.Accounting)
	}
	b.Logf("the work is %+v, with the warnings %q", *a.Run.Work, a.Warnings)
	b.ReportMetric(used.peakMB, "peak-MB")
	b.ReportMetric(float64(server.mostOpen.Load()), "streams")
	b.ReportMetric(used.cpu.Seconds(), "CPU-s")
}

// memoryOf returns a process's resident megabytes, now and at most, or zeros.
func memoryOf(pid int) (now, peak float64) {
	p, _ := procfs.NewProc(pid)
	status, _ := p.NewStatus()
	return float64(status.VmRSS) / 1e6, float64(status.VmHWM) / 1e6
}
