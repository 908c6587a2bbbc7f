package replay_test

import (
	"bytes"
	"context"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"gpusweep/internal/job"
	"gpusweep/internal/journal"
	"gpusweep/internal/replay"
	"gpusweep/internal/replay/trace"
	"gpusweep/internal/results"
	"gpusweep/internal/sim/vllm"
	"gpusweep/internal/testrig"
)

// setUp starts a stand-in server and returns a short run against it.
func setUp(t *testing.T, fault vllm.FaultKind, flags ...string) replay.Config {
	t.Parallel()
	addr, stopped := make(chan string), make(chan error)
	go func() {
		stopped <- vllm.Serve(t.Context(), append([]string{"m", "--port", "0", "-tp", "8"}, flags...), vllm.Options{
			Log: io.Discard, Fault: vllm.Fault{Kind: fault}, Listening: func(a string) { addr <- a },
		})
	}()
	cfg := replay.Config{Point: job.Point{Model: "m", Conc: 4}, Duration: 2 * time.Second, Warmup: 1, StallTimeout: time.Minute, Dir: t.TempDir()}
	select {
	case a := <-addr:
		cfg.URL = "http://" + a
	case err := <-stopped:
		t.Fatal(err)
	}
	t.Cleanup(func() { t.Log("the server stopped:", <-stopped) })
	testrig.Check(t, trace.Generator{Traces: 4, Turns: 12, Context: 8000, Output: 4, Think: 0.001}.Write(cfg.Dir))
	cfg.Corpus = trace.Open(t.Context(), cfg.Dir, 0)
	return cfg
}

func TestPromptsAreExactAndHitTheCacheAsTheirIdsDo(t *testing.T) {
	cfg := setUp(t, "", "--speculative-config", `{"method":"mtp","num_speculative_tokens":2,"rejection_sample_method":"synthetic","synthetic_acceptance_length":2}`)
	var usage *float64
	cfg.Acceptance, cfg.Progress = 3, func(p job.Progress) { usage = p.KVUsage }
	a, err := replay.Run(t.Context(), cfg)
	testrig.Check(t, err)
	testrig.WantText(t, strings.Join(a.Warnings, ""), "accepted 2.00 tokens a step, not the 3.00")
	timeline, err := os.ReadFile(filepath.Join(cfg.Dir, journal.ServerFile))
	testrig.Check(t, err)
	if !regexp.MustCompile(`\n[\d.]+,[\d.]+,\d+,\d+,[1-9]\d*,[1-9]\d*,0,0,2\n`).Match(timeline) || usage == nil {
		t.Errorf("KV usage is %v, and the time series:\n%s", usage, timeline)
	}
	measured, theoretical := float64(*a.Server.Cache.OverallHitRate), float64(*a.Requests.Cache.Theoretical)
	if math.Abs(measured-theoretical) > 0.02 || measured < 0.5 {
		t.Errorf("the hit rate is %.3f, and should in theory be %.3f", measured, theoretical)
	}
	if !a.Run.Calibrated || a.Run.AcceptanceLength != 2 {
		t.Errorf("run is %+v, want it calibrated with an acceptance length of 2", a.Run)
	}

	log, err := os.ReadFile(filepath.Join(cfg.Dir, journal.RequestsFile))
	testrig.Check(t, err)
	prompt := 0
	for line := range bytes.Lines(log) {
		r := testrig.Unmarshal[results.Record](t, line)
		// The marker is at most 18 tokens, and the template adds up to 4 for each of at most 24 messages.
		if extra := r.InputTokens - r.RecordedInput; extra < 5 || extra > 18+4*24 || r.OutputTokens != r.RequestedOutput {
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

func TestRealTraces(t *testing.T) {
	cfg := setUp(t, "")
	cfg.Corpus, cfg.Warmup = trace.Open(t.Context(), testrig.Shared(t, "replay", "traces"), 17_000), 0
	a, err := replay.Run(t.Context(), cfg)
	testrig.Check(t, err)
	if s := a.Summary(); a.Dataset.Entries != 4 || s.Requests == 0 || s.TTFT <= 0 || *s.CacheHitRate <= 0 {
		t.Errorf("%d traces gave %+v", a.Dataset.Entries, s)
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
			if tc.fault == vllm.Hang {
				cfg.StallTimeout = 200 * time.Millisecond
			}
			_, err := replay.Run(t.Context(), cfg)
			testrig.WantError(t, err, tc.want)
			report := testrig.ReadJSON[results.Aggregate](t, filepath.Join(cfg.Dir, journal.ResultFile))
			testrig.WantText(t, strings.Join(report.Warnings, "\n"), "the run failed")
		})
	}
}

func TestInterruptedRunFails(t *testing.T) {
	cfg := setUp(t, "")
	ctx, cancel := context.WithCancel(t.Context())
	cfg.Duration, cfg.Progress = time.Hour, func(job.Progress) { cancel() }
	_, err := replay.Run(ctx, cfg)
	testrig.WantError(t, err, "canceled")
}

func TestServerWithoutTokenizeIsFlagged(t *testing.T) {
	cfg := setUp(t, "")
	engine, err := url.Parse(cfg.URL)
	testrig.Check(t, err)
	mux := http.NewServeMux()
	mux.Handle("/v1/", httputil.NewSingleHostReverseProxy(engine))
	router := httptest.NewServer(mux)
	defer router.Close()
	cfg.URL, cfg.Duration = router.URL, 300*time.Millisecond
	a, err := replay.Run(t.Context(), cfg)
	testrig.Check(t, err)
	if a.Run.Calibrated || !slices.ContainsFunc(a.Warnings, func(w string) bool { return strings.Contains(w, "approximate") }) {
		t.Errorf("run is %+v with warnings %q", a.Run, a.Warnings)
	}
}
