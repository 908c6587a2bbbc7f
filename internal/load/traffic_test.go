package load_test

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"gpusweep/internal/job"
	"gpusweep/internal/journal"
	"gpusweep/internal/load"
	"gpusweep/internal/measure"
	"gpusweep/internal/testrig"
)

func writeWorkload(t *testing.T, lines ...string) string {
	path := filepath.Join(t.TempDir(), "workload")
	testrig.Check(t, os.WriteFile(path, []byte(strings.Join(lines, "\n")), 0o644))
	return path
}

// runWorkload runs without a warm-up, and returns the records in the order of the file.
func runWorkload(t *testing.T, cfg load.Config, lines ...string) (*measure.Notes, []measure.Record) {
	t.Helper()
	cfg.Point.ISL, cfg.Point.OSL, cfg.Fixed.Warmup = 0, 0, new(0)
	result, err := load.RunWorkload(t.Context(), cfg, writeWorkload(t, lines...))
	testrig.Check(t, err)
	records := readRequests(t, cfg)
	slices.SortFunc(records, func(a, b measure.Record) int { return cmp.Compare(a.Turn, b.Turn) })
	return measure.NotesOf(result), records
}

// A hostedAPI is a server of somebody else's under a path prefix. It has only the routes for completions.
type hostedAPI struct {
	// refuse may answer a request in place of the server.
	refuse func(w http.ResponseWriter, r *http.Request, body string) bool

	mu sync.Mutex
	// streamed has the path and the body of each streaming request.
	streamed []string
}

func (h *hostedAPI) start(t *testing.T) load.Config {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		path, ok := strings.CutPrefix(r.URL.Path, "/team/v1/")
		if !ok {
			http.NotFound(w, r)
			return
		}
		if h.refuse != nil && h.refuse(w, r, string(body)) {
			return
		}
		text := cmp.Or(gjson.GetBytes(body, "prompt").Str, gjson.GetBytes(body, "messages.0.content").Str)
		words := len(strings.Fields(text))
		if !gjson.GetBytes(body, "stream").Bool() {
			fmt.Fprintf(w, `{"usage":{"prompt_tokens":%d}}`, words)
			return
		}
		h.mu.Lock()
		h.streamed = append(h.streamed, path+" "+string(body))
		h.mu.Unlock()
		answer(exchange{w: w, r: r, prompt: words, output: 2})
	}))
	t.Cleanup(server.Close)
	url := server.URL + "/team/v1/"
	return load.Config{
		URL: url, Point: job.Point{Model: "m", Conc: 1, Endpoint: url}, StallTimeout: time.Minute, Dir: t.TempDir(),
	}
}

func TestTraceKeepsItsLengthsAndPrefixesOnEveryRound(t *testing.T) {
	cfg := setUp(t, "", "--enable-prompt-tokens-details")
	cfg.Point.Conc, cfg.Point.Requests = 1, 6
	notes, records := runWorkload(t, cfg,
		`{"timestamp":0,"input_length":1100,"output_length":3,"hash_ids":[0,1,2]}`,
		`{"timestamp":1,"input_length":1,"output_length":0,"hash_ids":[9]}`,
		`{"timestamp":2,"input_length":700,"output_length":4,"hash_ids":[0,3]}`,
		`{"timestamp":3,"input_length":600,"output_length":5,"hash_ids":[4,5]}`)
	var got [][3]int
	for _, r := range records {
		got = append(got, [3]int{r.InputTokens, r.OutputTokens, *r.CachedTokens})
	}
	if want := slices.Repeat([][3]int{{1100, 3, 0}, {700, 4, 512}, {600, 5, 0}}, 2); !slices.Equal(got, want) {
		t.Errorf("the input, output and cached tokens are %v, want %v", got, want)
	}
	testrig.WantText(t, strings.Join(notes.Run.Remarks, "\n"), "1 row with no input or no output", "workload 2 times")
}

func TestRequestsThatAreTooLongAreTheWorkloadsFault(t *testing.T) {
	cfg := setUp(t, "", "--max-model-len", "1000")
	cfg.Point.OSL = 0
	path := writeWorkload(t, `{"input_length":2000,"output_length":2}`, `{"input_length":20,"output_length":2}`)
	_, err := load.RunWorkload(t.Context(), cfg, path)
	testrig.WantError(t, err, "the workload cannot be used: its requests are too long")

	cfg.MaxContext = 1000
	result, err := load.RunWorkload(t.Context(), cfg, path)
	testrig.Check(t, err)
	testrig.WantText(t, strings.Join(result.Summary().Remarks, "\n"), "1 row with over 1000 tokens")
}

func TestKeyGoesOnlyToItsOwnHost(t *testing.T) {
	t.Setenv("TEST_KEY", "made-up")
	other := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			t.Errorf("%s was sent the key", r.URL)
		}
	}))
	defer other.Close()
	cfg := (&hostedAPI{refuse: func(w http.ResponseWriter, r *http.Request, _ string) bool {
		if r.Header.Get("Authorization") != "Bearer made-up" {
			t.Errorf("%s was not sent the key", r.URL)
		}
		if r.Method == http.MethodGet {
			http.Redirect(w, r, other.URL, http.StatusTemporaryRedirect)
		}
		return r.Method == http.MethodGet
	}}).start(t)
	cfg.APIKeyEnv, cfg.EngineURL, cfg.MetricsURLs = "TEST_KEY", other.URL, []string{cfg.URL + "metrics", other.URL}
	cfg.Point.ISL, cfg.Point.OSL = 8, 2
	_, err := load.RunFixed(t.Context(), cfg)
	testrig.Check(t, err)
}

func TestRecordedTimesAreKeptAtASpeed(t *testing.T) {
	cfg := mockRun(t, 0, answer)
	cfg.Point.Speed = 100
	_, records := runWorkload(t, cfg, "Timestamp,Request tokens,Response tokens", "500,9,2", "510,9,2", "540,9,2")
	for i, want := range []time.Duration{0, 100 * time.Millisecond, 400 * time.Millisecond} {
		if due := records[i].Start.Sub(records[0].Start); (due - want).Abs() > time.Millisecond {
			t.Errorf("request %d counts from %s, want %s", i, due, want)
		}
	}
}

func TestOpenLoopDoesNotWaitForTheServer(t *testing.T) {
	const count = 50
	var arrived atomic.Int32
	all := make(chan struct{})
	cfg := mockRun(t, 0, func(e exchange) {
		if arrived.Add(1) == count {
			close(all)
		}
		select {
		case <-all:
			answer(e)
		case <-e.r.Context().Done():
		}
	})
	cfg.Point.Rate, cfg.StopAfter, cfg.Fixed.Warmup = 500, 100*time.Millisecond, new(0)
	result, err := load.RunFixed(t.Context(), cfg)
	testrig.Check(t, err)
	if s := result.Summary(); s.Requests != count || s.InFlight < 2 {
		t.Errorf("the summary is %+v", s)
	}
}

func TestCappedRateSaysThatItWasNotReached(t *testing.T) {
	cfg := mockRun(t, 1, func(e exchange) {
		<-time.After(50 * time.Millisecond) // the engine's work
		answer(e)
	})
	cfg.Fixed.Rate = 1000
	result, err := load.RunFixed(t.Context(), cfg)
	testrig.Check(t, err)
	testrig.WantText(t, strings.Join(result.Run.Remarks, "\n"), "rate of 1000 requests a second was not reached")
	if run := result.Run; run.RateReached > 20 || float64(run.SendWait) < 2*result.Stats["median_e2el"] {
		t.Errorf("the run is %+v, with a median latency of %v s", run, result.Stats["median_e2el"])
	}
}

func TestTurnsWaitForTheOneBefore(t *testing.T) {
	const exchange = `{"from":"human","value":"a"},{"from":"gpt","value":"b"}`
	const conversation = `{"conversations":[` + exchange + "," + exchange + "," + exchange + `]}`
	for name, p := range map[string]job.Point{"at once": {Conc: 4}, "at a rate": {Rate: 1e5}} {
		t.Run(name, func(t *testing.T) {
			cfg := mockRun(t, p.Conc, answer)
			cfg.Point.Rate = p.Rate
			_, records := runWorkload(t, cfg, conversation, conversation)
			if len(records) != 6 {
				t.Fatalf("%d requests were sent", len(records))
			}
			for i, r := range records {
				if i%3 > 0 && r.Start.Before(records[i-1].End) {
					t.Errorf("request %d began before the turn before it had ended", r.Turn)
				}
			}
		})
	}
}

func TestTextIsSentAsItIsAndMarkedOnlyOnLaterRounds(t *testing.T) {
	t.Parallel()
	var api hostedAPI
	cfg := api.start(t)
	cfg.Point.Requests = 3
	const messages = `"messages":[{"role":"user","content":"caf\u00e9"}]}`
	runWorkload(t, cfg,
		`{"url":"/v1/chat/completions","body":{"model":"x","stream":false,"tools":[{"type":"function"}],`+messages+"}",
		`{"url":"/v1/completions","body":{"prompt":"rivers","max_tokens":24}}`)
	testrig.WantText(t, api.streamed[0], `chat/completions {"model":"m","stream":true`,
		`"tools":[{"type":"function"}],`+messages)
	testrig.WantText(t, api.streamed[1], `"max_tokens":24,"prompt":"rivers"}`)
	testrig.WantText(t, api.streamed[2], `]\ncaf\u00e9"}]}`)
	if all := strings.Join(api.streamed, "\n"); strings.Contains(all, "ignore_eos") || strings.Contains(all, "false") {
		t.Errorf("the requests are %s", all)
	}
}

func TestErrorsQuoteNeitherTextNorKey(t *testing.T) {
	const key = "made-up-key-0123456789"
	t.Setenv("TEST_KEY", key)
	for name, echo := range map[string]func(w http.ResponseWriter, quote string){
		"status": func(w http.ResponseWriter, quote string) { http.Error(w, quote, http.StatusInternalServerError) },
		"event": func(w http.ResponseWriter, quote string) {
			fmt.Fprintf(w, `data: {"error":{"type":%q}}`+"\n\n", quote)
		},
		"denial": func(w http.ResponseWriter, quote string) { http.Error(w, quote, http.StatusUnauthorized) },
	} {
		cfg := (&hostedAPI{refuse: func(w http.ResponseWriter, r *http.Request, body string) bool {
			if r.Header.Get("Authorization") != "Bearer "+key {
				t.Errorf("%s: a request has no key", name)
			}
			echo(w, key[3:15]+body)
			return true
		}}).start(t)
		cfg.APIKeyEnv = "TEST_KEY"
		_, textErr := load.RunWorkload(t.Context(), cfg, writeWorkload(t, `{"prompt":"confidential"}`))
		textLog, _ := os.ReadFile(filepath.Join(cfg.Dir, journal.RequestsFile))
		cfg.Point.ISL, cfg.Point.OSL = 8, 2
		_, fixedErr := load.RunFixed(t.Context(), cfg)
		fixedLog, _ := os.ReadFile(filepath.Join(cfg.Dir, journal.RequestsFile))
		shown := fmt.Appendf(nil, "%v %s %v %s", textErr, textLog, fixedErr, fixedLog)
		if textErr == nil || fixedErr == nil || bytes.Contains(shown, []byte("confidential")) ||
			bytes.Contains(shown, []byte(key[3:15])) {
			t.Errorf("%s: the runs showed %s", name, shown)
		}
	}
}

func TestKeyThatIsMissingIsNamed(t *testing.T) {
	t.Parallel()
	cfg := (&hostedAPI{refuse: func(w http.ResponseWriter, _ *http.Request, _ string) bool {
		w.WriteHeader(http.StatusUnauthorized)
		return true
	}}).start(t)
	for variable, want := range map[string]string{
		"": "wants an API key", "NO_SUCH_KEY": "NO_SUCH_KEY, which should hold", "sk-abc": "give its name, not the key",
	} {
		cfg.APIKeyEnv = variable
		_, err := load.RunFixed(t.Context(), cfg)
		testrig.WantError(t, err, want)
	}
}

func TestFixedLengthsAdaptToAPlainChatAPI(t *testing.T) {
	t.Parallel()
	cfg := (&hostedAPI{refuse: func(w http.ResponseWriter, r *http.Request, body string) bool {
		switch {
		case !strings.Contains(r.URL.Path, "chat"):
			w.WriteHeader(http.StatusNotFound)
		case strings.Contains(body, "ignore_eos"):
			w.WriteHeader(http.StatusBadRequest)
		default:
			return false
		}
		return true
	}}).start(t)
	cfg.Point.ISL, cfg.Point.OSL = 300, 50
	result, err := load.RunFixed(t.Context(), cfg)
	testrig.Check(t, err)
	testrig.WantText(t, strings.Join(result.Run.Remarks, "\n"),
		"as chat messages", "refused ignore_eos", "no /tokenize")
	testrig.WantText(t, strings.Join(result.Warnings, "\n"), "generated 2 output tokens")
	if input := result.Run.Work.Input; !result.Run.Calibrated || input.Actual != input.Asked {
		t.Errorf("the prompts are %+v", input)
	}
}

func TestCorpusOfAgentXIsAWorkloadToo(t *testing.T) {
	cfg := mockRun(t, 1, answer)
	cfg.Point.OSL, cfg.Point.Goodput, cfg.StopAfter = 0, "e2el < 1m", 100*time.Millisecond
	result, err := load.RunWorkload(t.Context(), cfg, cfg.Dir)
	testrig.Check(t, err)
	if s := result.Summary(); s.Requests == 0 || *s.Goodput != s.RequestRate {
		t.Errorf("the summary is %+v", s)
	}
	cfg.Point.Rate = 1
	_, err = load.RunWorkload(t.Context(), cfg, cfg.Dir)
	testrig.WantError(t, err, "only at a concurrency")
}
