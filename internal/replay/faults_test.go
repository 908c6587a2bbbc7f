package replay_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"gpusweep/internal/job"
	"gpusweep/internal/journal"
	"gpusweep/internal/replay"
	"gpusweep/internal/replay/trace"
	"gpusweep/internal/results"
	"gpusweep/internal/testrig"
)

// These are faults that load generators are known for. Those that lie in
// reading one response are cases of TestReadStream.

// bare returns a run against a server that has only chat completions.
func bare(t *testing.T, lanes int, server *http.Server) replay.Config {
	s := httptest.NewUnstartedServer(nil)
	s.Config = &http.Server{ConnState: server.ConnState, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, _ = io.Copy(io.Discard, r.Body); r.URL.Path == "/v1/chat/completions" {
			server.Handler.ServeHTTP(w, r)
		} else {
			http.NotFound(w, r)
		}
	})}
	s.Start()
	t.Cleanup(s.Close)
	cfg := replay.Config{URL: s.URL, Point: job.Point{Model: "m", Conc: lanes}, Duration: 200 * time.Millisecond, StallTimeout: time.Minute, Dir: t.TempDir()}
	testrig.Check(t, trace.Generator{Traces: 4, Turns: 4, Context: 600, Output: 4}.Write(cfg.Dir))
	cfg.Corpus = trace.Open(t.Context(), cfg.Dir, 0)
	return cfg
}

// reply sends 21 tokens in two chunks.
func reply(w http.ResponseWriter, _ *http.Request) {
	for _, event := range []string{
		`{"choices":[{"delta":{"content":"twenty tokens"}}]}`, `{"choices":[{"delta":{"content":"one"}}]}`,
		`{"choices":[],"usage":{"prompt_tokens":50,"completion_tokens":21}}`, "[DONE]",
	} {
		fmt.Fprintf(w, "data: %s\n\n", event)
	}
}

func TestBundledChunkCountsAsAllItsTokens(t *testing.T) {
	a, err := replay.Run(t.Context(), bare(t, 2, &http.Server{Handler: http.HandlerFunc(reply)}))
	if testrig.Check(t, err); *a.Requests.Tokens.Output.Mean != 21 {
		t.Errorf("a reply has %v tokens", *a.Requests.Tokens.Output.Mean)
	}
}

func TestStaleConnectionCannotAbortTheWarmUp(t *testing.T) {
	// The server drops a connection that is used again, as one does whose keep-alive has just run out.
	var used sync.Map
	cfg := bare(t, 2, &http.Server{Handler: http.HandlerFunc(reply), ConnState: func(conn net.Conn, state http.ConnState) {
		if _, again := used.LoadOrStore([2]any{conn, state}, true); again && state == http.StateActive {
			conn.Close()
		}
	}})
	cfg.Warmup = 5
	a, err := replay.Run(t.Context(), cfg)
	if testrig.Check(t, err); a.Accounting.Errors > 0 || a.Accounting.Warmup < 10 {
		t.Errorf("the requests went %+v", a.Accounting)
	}
}

func TestConnectionsAreNotCapped(t *testing.T) {
	const lanes = 300
	var arrived atomic.Int32
	all := make(chan struct{})
	cfg := bare(t, lanes, &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if arrived.Add(1) == lanes {
			close(all)
		}
		select {
		case <-all: // nobody is answered until every lane is waiting
			reply(w, r)
		case <-r.Context().Done():
		}
	})})
	_, err := replay.Run(t.Context(), cfg)
	testrig.Check(t, err)
}

func TestHangAtTheEndStillLeavesAReport(t *testing.T) {
	var measured atomic.Int32
	cfg := bare(t, 1, &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if measured.Add(1) > 5 {
			<-r.Context().Done()
		}
		reply(w, r)
	})})
	cfg.Duration, cfg.StallTimeout = time.Second, 2*time.Second
	_, err := replay.Run(t.Context(), cfg)
	testrig.WantError(t, err, "stopped making progress")
	if report := testrig.ReadJSON[results.Aggregate](t, filepath.Join(cfg.Dir, journal.ResultFile)); report.Total != 5 || len(report.Warnings) == 0 {
		t.Errorf("the report has %d requests, and warnings %q", report.Total, report.Warnings)
	}
}

// Not parallel, since it weighs the whole process.
func TestMemoryDoesNotGrowWithTheRun(t *testing.T) {
	const early, late = 500, 5500
	ctx, cancel := context.WithCancel(t.Context())
	var count atomic.Int32
	var heap [2]atomic.Int64
	cfg := bare(t, 1, &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if n := count.Add(1); n == early || n == late {
			var m runtime.MemStats
			runtime.GC()
			runtime.GC() // the second empties the pools
			runtime.ReadMemStats(&m)
			heap[n/late].Store(int64(m.HeapAlloc))
		} else if n > late {
			cancel()
		}
		reply(w, r)
	})})
	cfg.Duration = time.Hour
	_, err := replay.Run(ctx, cfg)
	testrig.WantError(t, err, "canceled")
	if each := (heap[1].Load() - heap[0].Load()) / (late - early); each > 50 {
		t.Errorf("each request leaves %d bytes behind", each)
	}
}
