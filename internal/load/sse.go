package load

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"gpusweep/internal/measure"
)

// A stream's buffer starts with room for a usual event, and grows to the longest.
const (
	usualEventBytes = 1 << 10
	maxEventBytes   = 16 << 20
)

// A chunk is one event of a streamed completion.
type chunk struct {
	Choices []struct {
		Text  *string `json:"text"`
		Delta struct {
			Content          string `json:"content"`
			Reasoning        string `json:"reasoning"`
			ReasoningContent string `json:"reasoning_content"`
			ToolCalls        []struct {
				Function struct{ Name, Arguments string }
			} `json:"tool_calls"`
		}
		// Finish is a word, or an object with that word as its type.
		Finish json.RawMessage `json:"finish_reason"`
	}
	Usage *usage
	Error *json.RawMessage
	// Object is "error" if the chunk is an error object itself.
	Object json.RawMessage
}

// failedFinishes are the finish reasons of a reply that the server gave up on. vLLM and SGLang have the
// first, vLLM the second, and TensorRT-LLM the next two. Any other reason, even an unknown one, ends a whole reply.
var failedFinishes = []string{"abort", "error", "cancelled", "timeout", "aborted", "canceled", "content_filter"}

// failure returns the error that a chunk reports, if any. data is the chunk's JSON.
func (c *chunk) failure(data []byte) *measure.RequestError {
	if c.Error != nil {
		return serverError(*c.Error)
	}
	if string(c.Object) == `"error"` {
		return serverError(data)
	}
	for _, choice := range c.Choices {
		finish := gjson.ParseBytes(choice.Finish)
		reason := cmp.Or(finish.Get("type").Str, finish.Str)
		if slices.Contains(failedFinishes, strings.ToLower(reason)) {
			return &measure.RequestError{Type: "Aborted", Message: "the stream ended with the finish reason " + reason}
		}
	}
	return nil
}

// usage is a server's count of a request's tokens. A broken server may give any number, so none is an int.
type usage struct {
	Prompt        float64 `json:"prompt_tokens"`
	Completion    float64 `json:"completion_tokens"`
	PromptDetails struct {
		Cached *float64 `json:"cached_tokens"`
	} `json:"prompt_tokens_details"`
	CompletionDetails struct {
		Reasoning float64 `json:"reasoning_tokens"`
	} `json:"completion_tokens_details"`
}

// content returns all the text of a chunk, and whether it stands for any tokens.
func (c *chunk) content() (text string, ok bool) {
	for _, choice := range c.Choices {
		// A plain completion has no empty opening chunk, and a special token has no text.
		if choice.Text != nil {
			text += *choice.Text
			ok = true
		}
		delta := choice.Delta
		text += delta.Content
		if delta.Reasoning != "" { // some servers repeat it under the older name
			text += delta.Reasoning
		} else {
			text += delta.ReasoningContent
		}
		for _, call := range delta.ToolCalls {
			text += call.Function.Name + call.Function.Arguments
		}
	}
	return text, ok || text != ""
}

// A shape is a content chunk's JSON on either side of its content. Nearly every
// chunk of a stream has the shape of the one before, and then needs no parsing.
type shape struct{ before, after []byte }

var contentPaths = []string{
	"choices.0.text", "choices.0.delta.content", "choices.0.delta.reasoning", "choices.0.delta.reasoning_content",
}

// learn takes the shape of a chunk that has content and nothing else of interest.
func (s *shape) learn(data []byte) {
	for _, path := range contentPaths {
		text := gjson.GetBytes(data, path)
		if text.Type == gjson.String && text.Str != "" && text.Index > 0 {
			s.before = append(s.before[:0], data[:text.Index]...)
			s.after = append(s.after[:0], data[text.Index+len(text.Raw):]...)
			return
		}
	}
}

// content returns the content of a chunk, still escaped, if it has this shape. Otherwise it returns nil.
func (s *shape) content(data []byte) []byte {
	quoted, starts := bytes.CutPrefix(data, s.before)
	quoted, ends := bytes.CutSuffix(quoted, s.after)
	if len(s.before) == 0 || !starts || !ends {
		return nil
	}
	if len(quoted) < 3 || quoted[0] != '"' || quoted[len(quoted)-1] != '"' {
		return nil
	}
	text := quoted[1 : len(quoted)-1]
	for _, c := range text {
		if c == '"' || c == '\\' || c < ' ' {
			if !json.Valid(quoted) {
				return nil
			}
			break
		}
	}
	return text
}

// A streamReader fills in a record from a response.
type streamReader struct {
	body      io.Reader
	record    *measure.Record
	onContent func(at float64)

	// arrived is when the latest bytes came, so that the time spent parsing one event is not added to the next.
	arrived      time.Time
	lastShape    shape
	usage        *usage
	sawReasoning bool
}

func (s *streamReader) Read(p []byte) (int, error) {
	n, err := s.body.Read(p)
	s.arrived = time.Now()
	return n, err
}

func incomplete(why string) *measure.RequestError {
	return &measure.RequestError{Type: "IncompleteResponse", Message: why}
}

// readStream fills in a record's timings and counts from a response. Token
// counts come from the usage event alone: a chunk may hold any number of tokens.
func readStream(body io.Reader, r *measure.Record, onContent func(at float64)) *measure.RequestError {
	s := &streamReader{body: body, record: r, onContent: onContent}
	lines := bufio.NewScanner(s)
	lines.Buffer(make([]byte, usualEventBytes), maxEventBytes)
	for lines.Scan() {
		field, value, _ := bytes.Cut(lines.Bytes(), []byte(":"))
		value = bytes.TrimSpace(value)
		switch {
		case string(field) == "error": // as older versions of llama.cpp write it
			return serverError(value)
		case string(field) == "event" && string(value) == "error":
			return errorEvent(lines)
		case string(field) != "data" || len(value) == 0:
		case string(value) == "[DONE]":
			return s.end()
		default:
			if err := s.event(value); err != nil {
				return err
			}
		}
	}
	if err := lines.Err(); err != nil {
		return incomplete("the stream broke: " + err.Error())
	}
	return incomplete("the stream ended before [DONE]")
}

// errorEvent reads the rest of an event whose type is error.
func errorEvent(lines *bufio.Scanner) *measure.RequestError {
	for lines.Scan() && len(lines.Bytes()) > 0 {
		if data, ok := bytes.CutPrefix(lines.Bytes(), []byte("data:")); ok {
			return serverError(data)
		}
	}
	return incomplete("the stream had an error event")
}

func (s *streamReader) event(data []byte) *measure.RequestError {
	if text := s.lastShape.content(data); text != nil {
		s.content(text)
		return nil
	}
	var c chunk
	if err := json.Unmarshal(data, &c); err != nil {
		return incomplete("an event is malformed: " + err.Error())
	}
	if err := c.failure(data); err != nil {
		return err
	}
	if text, ok := c.content(); ok {
		s.content([]byte(text))
		if c.Usage == nil {
			s.lastShape.learn(data)
		}
	}
	if c.Usage != nil {
		s.usage = c.Usage
	}
	for _, choice := range c.Choices {
		s.sawReasoning = s.sawReasoning || choice.Delta.Reasoning != "" || choice.Delta.ReasoningContent != ""
	}
	return nil
}

func (s *streamReader) content(text []byte) {
	r := s.record
	at := s.arrived.Sub(r.Start).Seconds()
	if r.Streamed.Chunks == 0 {
		r.TTFT = at
	} else {
		r.Pace.Add(at - r.E2EL)
	}
	r.E2EL = at
	r.Streamed.Add(text)
	s.onContent(r.E2EL)
}

func (s *streamReader) end() *measure.RequestError {
	r := s.record
	if s.usage == nil {
		return incomplete("the stream had no usage")
	}
	r.InputTokens = measure.TokenCount(s.usage.Prompt)
	r.OutputTokens = measure.TokenCount(s.usage.Completion)
	if cached := s.usage.PromptDetails.Cached; cached != nil {
		r.CachedTokens = new(measure.TokenCount(*cached))
	}
	if !s.sawReasoning {
		r.Streamed.WithheldTokens = measure.TokenCount(s.usage.CompletionDetails.Reasoning)
	}
	if r.Streamed.Chunks == 0 && r.RequestedOutput > 1 { // a parser may swallow a lone token
		return incomplete("the stream had no content")
	}
	return nil
}
