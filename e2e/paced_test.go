package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// A pacedServer answers every request after the same delays, however many it
// has, and costs as little as it can. Each space in a prompt starts a token.
type pacedServer struct {
	firstToken, nextToken time.Duration
	// gather holds the first replies back until this many requests are open.
	gather int64

	open, mostOpen atomic.Int64
	gathered       chan struct{}
	closeGathered  func()

	mu       sync.Mutex
	arrivals []time.Time
}

// takeArrivals returns when the last few requests came, which leaves out a client's warm-up, and forgets them all.
func (s *pacedServer) takeArrivals(last int) []time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	arrivals := s.arrivals[max(len(s.arrivals)-last, 0):]
	s.arrivals = nil
	return arrivals
}

// start returns the server's URL.
func (s *pacedServer) start(t testing.TB) string {
	s.gathered = make(chan struct{})
	s.closeGathered = sync.OnceFunc(func() { close(s.gathered) })
	mux := http.NewServeMux()
	mux.HandleFunc("POST /tokenize", tokenizeAtSpaces)
	mux.HandleFunc("POST /v1/", s.complete)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL
}

func tokenizeAtSpaces(w http.ResponseWriter, r *http.Request) {
	var request struct{ Prompt string }
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	var ids []uint32
	for _, token := range strings.Split(request.Prompt, " ")[1:] {
		ids = append(ids, crc32.ChecksumIEEE([]byte(token)))
	}
	_ = json.NewEncoder(w).Encode(map[string][]uint32{"tokens": ids})
}

var (
	maxTokensField = regexp.MustCompile(`"max_(?:completion_)?tokens": ?(\d+)`)
	promptBuffers  = sync.Pool{New: func() any { return new([16 << 10]byte) }}
)

// skim counts a request's tokens without parsing it or holding it whole.
func skim(body io.Reader) (prompt, output int) {
	buffer := promptBuffers.Get().(*[16 << 10]byte)
	defer promptBuffers.Put(buffer)
	for {
		n, err := io.ReadFull(body, buffer[:])
		prompt += bytes.Count(buffer[:n], []byte(" "))
		if output == 0 {
			if match := maxTokensField.FindSubmatch(buffer[:n]); match != nil {
				output, _ = strconv.Atoi(string(match[1]))
			}
		}
		if err != nil {
			return prompt, output
		}
	}
}

func (s *pacedServer) complete(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	s.arrivals = append(s.arrivals, time.Now())
	s.mu.Unlock()
	prompt, output := skim(r.Body)
	open := s.open.Add(1)
	defer s.open.Add(-1)
	for most := s.mostOpen.Load(); open > most && !s.mostOpen.CompareAndSwap(most, open); {
		most = s.mostOpen.Load()
	}
	if open >= s.gather {
		s.closeGathered()
	}
	select {
	case <-s.gathered:
	case <-r.Context().Done():
		return
	}

	w.Header().Set("Content-Type", "text/event-stream")
	due := time.Now().Add(s.firstToken)
	for sent := 0; sent < output && r.Context().Err() == nil; sent++ {
		time.Sleep(time.Until(due))
		due = due.Add(s.nextToken)
		_, _ = io.WriteString(w, `data: {"id":"cmpl-8f3b1c2d4e5f60718293a4b5c6d7e8f9",`+
			`"object":"text_completion","created":1790000000,"model":"m",`+
			`"choices":[{"index":0,"text":" word","logprobs":null,"finish_reason":null}],"usage":null}`+"\n\n")
		_ = http.NewResponseController(w).Flush()
	}
	fmt.Fprintf(w, `data: {"choices":[],"usage":{"prompt_tokens":%d,"completion_tokens":%d}}`+"\n\ndata: [DONE]\n\n",
		prompt, output)
}
