package load

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strings"
	"time"

	"gpusweep/internal/job"
	"gpusweep/internal/measure"
)

const (
	chatPath        = "/v1/chat/completions"
	completionsPath = "/v1/completions"

	// probeTimeout is how long a server that is otherwise silent gets to answer a tiny request.
	probeTimeout = 30 * time.Second
)

// A client is what both loads share: it sends streaming requests, and watches the server.
type client struct {
	Config
	// chat sends prompts to chatPath, and not to completionsPath.
	chat bool
	// quotedModel is the model's name as JSON.
	quotedModel []byte
	// salt goes into the start of every prompt, so that none is in the cache from an earlier run.
	salt uint64

	transport  *transport
	flights    *flights
	vocabulary *vocabulary
	// uncalibrated says why the vocabulary is a guess, if it is one.
	uncalibrated error
	monitor      *Monitor
	log          *requestLog
}

// newClient calibrates prompts against the server, and opens the run's files.
func newClient(ctx context.Context, cfg Config, chat bool) (*client, error) {
	cfg.URL = strings.TrimSuffix(strings.TrimSuffix(cfg.URL, "/"), "/v1")
	server, err := url.Parse(cfg.URL)
	if err != nil || server.Host == "" || (server.Scheme != "http" && server.Scheme != "https") {
		return nil, fmt.Errorf("the server's URL %q is not like http://127.0.0.1:8000", cfg.URL)
	}
	cfg.EngineURL = cmp.Or(cfg.EngineURL, cfg.URL)
	cfg.Model = cmp.Or(cfg.Model, cfg.Point.Model)
	c := &client{Config: cfg, chat: chat, salt: rand.Uint64(), transport: &transport{server: server},
		flights: newFlights()}
	c.quotedModel, _ = json.Marshal(cfg.Model) // a string always marshals

	c.vocabulary, c.uncalibrated = calibrate(ctx, cfg)
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if isUnreachable(c.uncalibrated) {
		return nil, fmt.Errorf("cannot reach the server: %w", c.uncalibrated)
	}
	if c.uncalibrated != nil {
		c.vocabulary = guessedVocabulary()
	}
	c.log, err = createRequestLog(cfg.Dir)
	if err != nil {
		return nil, err
	}
	c.monitor = StartMonitor(ctx, cfg)
	return c, nil
}

func (c *client) close() error {
	c.monitor.Close()
	c.transport.stopReusing()
	return c.log.close()
}

// ticks paces the progress reports and the watch for a silent server.
func (c *client) ticks() <-chan time.Time { return time.Tick(min(time.Second, c.StallTimeout/4)) }

func (c *client) report(p job.Progress) {
	if c.Progress != nil {
		p.KVUsage = c.monitor.KVUsage()
		c.Progress(p)
	}
}

// describe adds to a result what the client knows of the run, and what it has to warn of.
func (c *client) describe(notes *measure.Notes, server measure.Readings, bottleneck string) {
	notes.Run = &measure.RunInfo{
		Driver:           job.DriverNative,
		Calibrated:       c.uncalibrated == nil,
		AcceptanceLength: server.AcceptanceLength(),
	}
	notes.ExpectAcceptance(c.Acceptance)
	if c.uncalibrated != nil {
		notes.Warn("prompt lengths are approximate: %.300s", c.uncalibrated)
	}
	if err := c.monitor.failure(); err != nil {
		notes.Remark("the server's own figures are missing: %.400s", err)
	}
	if bottleneck != "" {
		notes.Warn("the client was the bottleneck: %s", bottleneck)
	}
}

// send sends one of the load's requests, and completes its record. onContent
// gets the time of each chunk with content, in seconds from the send.
func (c *client) send(ctx context.Context, req request, r *measure.Record, onContent func(at float64)) {
	ctx, flight := c.flights.begin(ctx)
	defer c.flights.end(flight)
	c.exchange(ctx, req, r, func(at float64) {
		c.flights.noteContent(flight, seconds(at))
		onContent(at)
	})
	if r.Error == nil {
		return
	}
	if cause, ok := errors.AsType[*measure.RequestError](context.Cause(ctx)); ok {
		r.Error = cause
	}
}

func (c *client) exchange(ctx context.Context, req request, r *measure.Record, onContent func(at float64)) {
	r.Start = time.Now()
	r.Error = c.stream(ctx, req, r, onContent)
	// Both times are put on the run's own clock, which no step of the system's can move.
	epoch := c.flights.epoch
	r.End = epoch.Add(time.Since(epoch))
	r.Start = epoch.Add(r.Start.Sub(epoch))
	r.Full = r.End.Sub(r.Start).Seconds()
}

func (c *client) stream(ctx context.Context, req request, r *measure.Record,
	onContent func(float64)) *measure.RequestError {
	resp, err := c.transport.post(ctx, req)
	if err != nil {
		return &measure.RequestError{Type: "ConnectionError", Message: err.Error()}
	}
	if resp.StatusCode != http.StatusOK {
		defer resp.abandon()
		return responseError(resp.Response)
	}
	if failure := readStream(resp.Body, r, onContent); failure != nil {
		resp.abandon()
		return failure
	}
	c.transport.finish(resp)
	return nil
}

// textRequest asks for some tokens after a prompt. appendPrompt appends the prompt, escaped for JSON.
func (c *client) textRequest(maxTokens int, appendPrompt func([]byte) []byte) request {
	path, before, after := completionsPath, `"prompt":"`, `"}`
	if c.chat {
		path, before, after = chatPath, `"messages":[{"role":"user","content":"`, `"}]}`
	}
	return request{path: path, body: func() (io.Reader, int64) {
		text := fmt.Appendf(nil, `{"model":%s,`+streamOptions+`,"temperature":0,"max_tokens":%d,%s`,
			c.quotedModel, maxTokens, before)
		text = append(appendPrompt(text), after...)
		return bytes.NewReader(text), int64(len(text))
	}}
}

// streamOptions are in every request of a load.
const streamOptions = `"stream":true,"stream_options":{"include_usage":true},"ignore_eos":true`

// answersProbe reports whether the server can still serve a tiny request.
func (c *client) answersProbe(ctx context.Context) bool {
	const tokens = 2 // the second takes a step of decoding
	ctx, cancel := context.WithTimeout(ctx, min(probeTimeout, c.StallTimeout))
	defer cancel()
	req := c.textRequest(tokens, func(body []byte) []byte { return append(body, "Are you there?"...) })
	var r measure.Record
	c.exchange(ctx, req, &r, func(float64) {})
	return r.Error == nil
}

// checkSilence acts once nothing has arrived for the stall timeout. A server
// that answers a probe has only lost the requests in flight, which then fail, and
// the time spent waiting for them is returned. Any other server has hung.
//
// No request is given up on while others are being served, since an overloaded
// server can rightly keep one waiting for longer than any timeout.
func (c *client) checkSilence(ctx context.Context) (waited time.Duration, err error) {
	if c.flights.silence() <= c.StallTimeout {
		return 0, nil
	}
	alive := c.answersProbe(ctx)
	silence := c.flights.silence()
	switch {
	case ctx.Err() != nil:
		return 0, context.Cause(ctx)
	case silence <= c.StallTimeout:
		return 0, nil // it woke up meanwhile
	case !alive:
		return 0, fmt.Errorf("the server stopped making progress: nothing arrived for %s with %d requests in flight",
			c.StallTimeout, c.flights.count())
	}
	c.giveUpOn(c.StallTimeout / 2)
	return silence, nil
}

// giveUpOn fails the requests for which nothing has arrived for some time.
func (c *client) giveUpOn(silence time.Duration) {
	c.flights.cancelSilent(silence, &measure.RequestError{
		Type: measure.Unanswered,
		Message: fmt.Sprintf("nothing arrived for over %s, though the server was working",
			silence.Round(time.Millisecond)),
	})
}

func responseError(resp *http.Response) *measure.RequestError {
	body, _ := io.ReadAll(io.LimitReader(resp.Body, 4096)) // a part is better than nothing
	e := serverError(body)
	e.Code = resp.StatusCode
	return e
}

// serverError reads an OpenAI error object, bare or as the member "error", or keeps the text if it is not one.
func serverError(body []byte) *measure.RequestError {
	var wrapped struct{ Error json.RawMessage }
	if json.Unmarshal(body, &wrapped) == nil && wrapped.Error != nil {
		body = wrapped.Error
	}
	var e struct{ Type, Message string }
	_ = json.Unmarshal(body, &e)
	return &measure.RequestError{Type: e.Type, Message: cmp.Or(e.Message, string(bytes.TrimSpace(body)))}
}

// overflowSigns are how servers say that a request does not fit the model's context.
var overflowSigns = []string{
	"context length", "maximum context", "context_length_exceeded", "prompt is too long", "exceed_context_size",
}

func isOverflow(e *measure.RequestError) bool {
	if e == nil {
		return false
	}
	text := strings.ToLower(e.Error())
	for _, sign := range overflowSigns {
		if strings.Contains(text, sign) {
			return true
		}
	}
	return false
}
