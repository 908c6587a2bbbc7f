package replay

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"gpusweep/internal/job"
	"gpusweep/internal/results"
)

// newHTTPClient returns a client with no proxy, no cap on connections and no
// keep-alive. A new local connection costs microseconds, while a reused one
// that the server has just closed costs a failed request.
func newHTTPClient() *http.Client {
	return &http.Client{Transport: &http.Transport{
		DialContext:        (&net.Dialer{Timeout: time.Minute}).DialContext,
		DisableKeepAlives:  true,
		DisableCompression: true,
	}}
}

func post(ctx context.Context, client *http.Client, url string, body io.Reader, size int64, header http.Header) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, body)
	if err != nil {
		return nil, err
	}
	req.ContentLength = size
	maps.Copy(req.Header, header)
	req.Header.Set("Content-Type", "application/json")
	return client.Do(req)
}

// A client sends calls as streaming chat completions.
type client struct {
	Config
	http       *http.Client
	vocabulary *vocabulary
	calibrated bool
	born       time.Time
	monitor    *Monitor
	log        *requestLog
	// signs counts signs of life: content and completed responses.
	signs atomic.Int64
}

// newClient calibrates prompts against the server, and opens the run's files.
func newClient(ctx context.Context, cfg Config) (*client, error) {
	cfg.URL = strings.TrimSuffix(strings.TrimSuffix(cfg.URL, "/"), "/v1")
	cfg.EngineURL, cfg.Model = cmp.Or(cfg.EngineURL, cfg.URL), cmp.Or(cfg.Model, cfg.Point.Model)
	c := &client{Config: cfg, http: newHTTPClient(), born: time.Now()}
	var err error
	c.vocabulary, err = calibrate(ctx, tokenizer{c.http, cfg.EngineURL, cfg.Model})
	if c.calibrated = err == nil; errors.Is(err, errNoTokenizer) {
		c.vocabulary = guessedVocabulary()
	} else if err != nil {
		return nil, fmt.Errorf("calibrating prompts: %w", err)
	}
	if c.log, err = createRequestLog(cfg.Dir); err != nil {
		return nil, err
	}
	c.monitor = StartMonitor(ctx, cfg.EngineURL, cfg.Dir)
	return c, nil
}

// close returns the run's records.
func (c *client) close() ([]results.Record, error) {
	c.monitor.Close()
	return c.log.close()
}

func (c *client) progress(p job.Progress) {
	if p.KVUsage = c.monitor.KVUsage(); c.Progress != nil {
		c.Progress(p)
	}
}

func (c *client) send(ctx context.Context, call call) results.Record {
	s, turn := call.stream, &call.stream.Turns[call.turn]
	r := results.Record{
		Stream: s.Name, Turn: call.turn, Lane: s.play.lane, Warmup: call.phase != measuring,
		RecordedInput: turn.In, RequestedOutput: call.maxTokens(), HitBlocks: turn.HitBlocks, Blocks: turn.Blocks,
	}
	session := uuid.NewSHA1(uuid.Nil, []byte(s.play.marker+s.Name)).String()
	header := http.Header{"X-Request-Id": {uuid.NewString()}, "X-Correlation-Id": {session}}
	if c.SessionHeader != "" {
		header.Set(c.SessionHeader, session)
	}
	body := c.vocabulary.body(c.Model, call)
	size := body.size()
	c.exchange(ctx, chatPath, &body, size, header, &r, func(float64) {})
	return r
}

const chatPath = "/v1/chat/completions"

// exchange sends a streaming request, and completes its record.
func (c *client) exchange(ctx context.Context, path string, body io.Reader, size int64, header http.Header, r *results.Record, onContent func(at float64)) {
	r.Start = time.Now()
	if resp, err := post(ctx, c.http, c.URL+path, body, size, header); err != nil {
		r.Error = &results.RequestError{Type: "ConnectionError", Message: err.Error()}
	} else {
		if resp.StatusCode == http.StatusOK {
			r.Error = readStream(resp.Body, r, func(at float64) { c.signs.Add(1); onContent(at) })
		} else {
			r.Error = responseError(resp)
		}
		resp.Body.Close()
	}
	// Both are put on the run's own clock, which no step of the system's can move.
	r.Start, r.End = c.born.Add(r.Start.Sub(c.born)), c.born.Add(time.Since(c.born))
	r.Full = r.End.Sub(r.Start).Seconds()
	c.signs.Add(1)
}

func responseError(resp *http.Response) *results.RequestError {
	body, _ := io.ReadAll(io.LimitReader(resp.Body, 4096)) // a part is better than nothing
	var wrapped struct{ Error json.RawMessage }
	if json.Unmarshal(body, &wrapped) == nil && wrapped.Error != nil {
		body = wrapped.Error
	}
	e := serverError(body)
	e.Code = resp.StatusCode
	return e
}

// serverError reads an OpenAI error object, or keeps the text if it is not one.
func serverError(body []byte) *results.RequestError {
	var e struct{ Type, Message string }
	_ = json.Unmarshal(body, &e)
	return &results.RequestError{Type: e.Type, Message: cmp.Or(e.Message, string(bytes.TrimSpace(body)))}
}

func isOverflow(e *results.RequestError) bool {
	if e == nil {
		return false
	}
	text := strings.ToLower(e.Error())
	for _, sign := range []string{"context length", "maximum context", "context_length_exceeded", "prompt is too long", "exceed_context_size"} {
		if strings.Contains(text, sign) {
			return true
		}
	}
	return false
}
