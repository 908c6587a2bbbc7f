package load_test

import (
	"bytes"
	"context"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"gpusweep/internal/agent/services"
	"gpusweep/internal/job"
	"gpusweep/internal/journal"
	"gpusweep/internal/load"
	"gpusweep/internal/load/trace"
	"gpusweep/internal/measure"
	"gpusweep/internal/sim/vllm"
	"gpusweep/internal/testrig"
)

// setUp starts a stand-in server and returns a short run against it.
func setUp(t *testing.T, fault vllm.FaultKind, flags ...string) load.Config {
	t.Parallel()
	listening := make(chan string)
	stopped := make(chan error)
	go func() {
		stopped <- vllm.Serve(t.Context(), append([]string{"m", "--port", "0", "-tp", "8"}, flags...), vllm.Options{
			Log: io.Discard, Fault: vllm.Fault{Kind: fault}, Listening: func(addr string) { listening <- addr },
		})
	}()
	cfg := load.Config{
		Point:    job.Point{Model: "m", Conc: 4, ISL: 512, OSL: 4},
		Duration: time.Second, Warmup: 1, StallTimeout: time.Minute, Dir: t.TempDir(),
	}
	select {
	case addr := <-listening:
		cfg.URL = "http://" + addr
	case err := <-stopped:
		t.Fatal(err)
	}
	t.Cleanup(func() { t.Log("the server stopped:", <-stopped) })
	testrig.Check(t, trace.Generator{Traces: 4, Turns: 12, Context: 8000, Output: 4, Think: 0.001}.Write(cfg.Dir))
	cfg.Corpus = trace.Open(t.Context(), cfg.Dir, 0)
	return cfg
}

func readRequests(t *testing.T, cfg load.Config) (records []measure.Record) {
	log, err := os.ReadFile(filepath.Join(cfg.Dir, journal.RequestsFile))
	testrig.Check(t, err)
	for line := range bytes.Lines(log) {
		records = append(records, testrig.Unmarshal[measure.Record](t, line))
	}
	return records
}

// speculating has the stand-in yield exactly two tokens a step.
var speculating = []string{
	"--speculative-config",
	`{"method":"mtp","num_speculative_tokens":2,"rejection_sample_method":"synthetic","synthetic_acceptance_length":2}`,
}

// Everything here holds however many requests fit into the run, and wherever the samples fall.
func TestPromptsAreExactAndHitTheCacheAsTheirIdsDo(t *testing.T) {
	cfg := setUp(t, "", speculating...)
	cfg.Acceptance = 3
	a, err := load.Run(t.Context(), cfg)
	testrig.Check(t, err)
	testrig.WantText(t, strings.Join(a.Warnings, ""), "accepted 2.00 tokens a step, not the 3.00")
	if !a.Run.Calibrated || a.Run.AcceptanceLength != 2 || a.Run.Work.Differs {
		t.Errorf("the run is %+v, want it calibrated with an acceptance length of 2; warnings: %q", a.Run, a.Warnings)
	}
	// The marker and the template are in no block, and a partial block is never a hit.
	measured := float64(*a.Server.Cache.OverallHitRate)
	theoretical := float64(*a.Requests.Cache.Theoretical)
	if math.Abs(measured-theoretical) > 0.04 || measured < 0.5 {
		t.Errorf("the hit rate is %.3f, and should in theory be %.3f", measured, theoretical)
	}

	prompt := 0
	for _, r := range readRequests(t, cfg) {
		// The marker is at most 18 tokens, and the template adds up to 4 for each of at most 24 messages.
		extra := r.InputTokens - r.RecordedInput
		if extra < 5 || extra > 18+4*24 || r.OutputTokens != r.RequestedOutput {
			t.Errorf("%+v is not the recorded size", r)
		}
		if !r.Warmup {
			prompt += r.InputTokens
		}
	}
	if got := int(*a.Server.Tokens.Prompt); got != prompt {
		t.Errorf("the server counted %d prompt tokens in the measured phase, and the client %d", got, prompt)
	}
}

func TestMonitorSumsItsWorkersIntoATimeline(t *testing.T) {
	t.Parallel()
	worker := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `# TYPE sglang:cached_tokens_total counter
sglang:cached_tokens_total{cache_source="device"} 60
sglang:cached_tokens_total{cache_source="host"} 20
sglang:prompt_tokens_total 100
# TYPE sglang:token_usage gauge
sglang:token_usage 0.25
sglang:spec_accept_length NaN
`)
	}))
	defer worker.Close()
	cfg := load.Config{Dir: t.TempDir(), MetricsURLs: []string{worker.URL + "/a", worker.URL + "/b"}}
	monitor := load.StartMonitor(t.Context(), cfg)
	testrig.Eventually(t, "a sample", func() bool { return monitor.KVUsage() != nil })
	monitor.Close()
	timeline, err := os.ReadFile(filepath.Join(cfg.Dir, journal.ServerFile))
	testrig.Check(t, err)
	testrig.WantText(t, string(timeline), measure.TimelineHeader+"\n", ",0.25,,,200,120,40,,\n")
}

func TestRealTraces(t *testing.T) {
	cfg := setUp(t, "")
	cfg.Corpus = trace.Open(t.Context(), testrig.Shared(t, "replay", "traces"), 17_000)
	cfg.Warmup = 0
	a, err := load.Run(t.Context(), cfg)
	testrig.Check(t, err)
	if s := a.Summary(); a.Dataset.Entries != 4 || s.Requests == 0 || s.TTFT <= 0 || *s.CacheHitRate <= 0 ||
		s.Work.Differs {
		t.Errorf("%d traces gave %+v, with warnings %q", a.Dataset.Entries, s, a.Warnings)
	}
}

func TestBadServersFailTheRun(t *testing.T) {
	for _, tc := range []struct {
		fault vllm.FaultKind
		flags []string
		want  string
	}{
		{vllm.Errors, nil, "over the limit of 10%"},
		{vllm.Hang, nil, "stopped making progress"},
		{vllm.Crash, nil, "a warm-up request failed"},
		{"", []string{"--max-model-len", "100"}, "overflow the model's context"},
	} {
		t.Run(tc.want, func(t *testing.T) {
			cfg := setUp(t, tc.fault, tc.flags...)
			cfg.Duration = time.Hour // the fault must end the run
			if tc.fault == vllm.Hang {
				cfg.StallTimeout = 200 * time.Millisecond
			}
			_, err := load.Run(t.Context(), cfg)
			testrig.WantError(t, err, tc.want)
			report := testrig.ReadJSON[measure.Aggregate](t, filepath.Join(cfg.Dir, journal.ResultFile))
			testrig.WantText(t, strings.Join(report.Warnings, "\n"), "the run failed")
		})
	}
}

func TestInterruptedRunFails(t *testing.T) {
	cfg := setUp(t, "")
	ctx, cancel := context.WithCancel(t.Context())
	cfg.Duration = time.Hour
	cfg.Progress = func(job.Progress) { cancel() }
	_, err := load.Run(ctx, cfg)
	testrig.WantError(t, err, "canceled")
}

func TestBrokenTokenizeIsReplacedByUsage(t *testing.T) {
	cfg := setUp(t, "")
	engine, err := url.Parse(cfg.URL)
	testrig.Check(t, err)
	mux := http.NewServeMux()
	mux.Handle("/v1/", (&services.Proxy{Upstreams: []string{engine.Host}}).Handler())
	mux.HandleFunc("/tokenize", func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "Integer exceeds 64-bit range", http.StatusInternalServerError)
	})
	router := httptest.NewServer(mux)
	defer router.Close()
	cfg.URL = router.URL
	result, err := load.RunFixed(t.Context(), cfg)
	testrig.Check(t, err)
	if input := result.Run.Work.Input; !result.Run.Calibrated || input.Actual != input.Asked {
		t.Errorf("the run is %+v, with prompts of %+v and the warnings %q", result.Run, input, result.Warnings)
	}
}

func TestLaterLoadsDoNotHitTheCacheOfEarlierOnes(t *testing.T) {
	cfg := setUp(t, "", "--enable-prompt-tokens-details")
	cfg.Point.Conc = 1
	cfg.Duration = time.Millisecond
	for round := range 2 {
		_, err := load.RunFixed(t.Context(), cfg)
		testrig.Check(t, err)
		for _, r := range readRequests(t, cfg) {
			if *r.CachedTokens != 0 {
				t.Errorf("a prompt of fixed-length load %d had %d tokens in the cache", round, *r.CachedTokens)
			}
		}
	}
	// This trace has a system prompt, which comes before the marker of a play.
	cfg.Corpus = trace.Open(t.Context(), filepath.Join("testdata", "system-prompt.json"), 0)
	cfg.Duration = time.Second
	for round := range 2 {
		_, err := load.Run(t.Context(), cfg)
		testrig.Check(t, err)
		if first := readRequests(t, cfg)[0]; *first.CachedTokens != 0 {
			t.Errorf("the first prompt of replay %d had %d tokens in the cache", round, *first.CachedTokens)
		}
	}
}
