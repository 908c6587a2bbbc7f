package replay

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"time"

	"github.com/tidwall/gjson"

	"gpusweep/internal/results"
)

const maxEventBytes = 16 << 20

// A chunk is one event of a streamed chat completion.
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
	}
	Usage *struct {
		Prompt     int `json:"prompt_tokens"`
		Completion int `json:"completion_tokens"`
		Details    struct {
			Cached *int `json:"cached_tokens"`
		} `json:"prompt_tokens_details"`
	}
	Error *json.RawMessage
}

func (c *chunk) hasContent() bool {
	for _, choice := range c.Choices {
		d := choice.Delta
		// A plain completion has no empty opening chunk, and a special token has no text.
		if choice.Text != nil || d.Content != "" || d.Reasoning != "" || d.ReasoningContent != "" {
			return true
		}
		for _, call := range d.ToolCalls {
			if call.Function.Name != "" || call.Function.Arguments != "" {
				return true
			}
		}
	}
	return false
}

// A shape is a content chunk's text on either side of its content. Nearly every
// chunk of a stream has the shape of the one before, and then needs no parsing.
type shape struct{ before, after []byte }

// learn takes the shape of a chunk that has content and nothing else of interest.
func (s *shape) learn(data []byte) {
	for _, path := range []string{"choices.0.delta.content", "choices.0.delta.reasoning", "choices.0.delta.reasoning_content", "choices.0.text"} {
		if text := gjson.GetBytes(data, path); text.Type == gjson.String && text.Str != "" && text.Index > 0 {
			s.before, s.after = append(s.before[:0], data[:text.Index]...), append(s.after[:0], data[text.Index+len(text.Raw):]...)
			return
		}
	}
}

// fits reports whether data is that chunk with some other content.
func (s *shape) fits(data []byte) bool {
	text, starts := bytes.CutPrefix(data, s.before)
	text, ends := bytes.CutSuffix(text, s.after)
	if len(s.before) == 0 || !starts || !ends || len(text) < 3 || text[0] != '"' || text[len(text)-1] != '"' {
		return false
	}
	for _, c := range text[1 : len(text)-1] {
		if c == '"' || c == '\\' || c < ' ' {
			return json.Valid(text)
		}
	}
	return true
}

// A stampedReader notes when bytes arrive, so that the time spent parsing one
// event is not added to the next.
type stampedReader struct {
	io.Reader
	at time.Time
}

func (r *stampedReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.at = time.Now()
	return n, err
}

// readStream fills in a record's timings and counts from a response. Token
// counts come from the usage event alone: a chunk may hold any number of tokens.
func readStream(body io.Reader, r *results.Record, onContent func(at float64)) *results.RequestError {
	incomplete := func(why string) *results.RequestError {
		return &results.RequestError{Type: "IncompleteResponse", Message: why}
	}
	reader := &stampedReader{Reader: body}
	lines := bufio.NewScanner(reader)
	lines.Buffer(nil, maxEventBytes)
	sawUsage, last := false, new(shape)
	content := func() {
		if r.E2EL = reader.at.Sub(r.Start).Seconds(); r.TTFT == 0 {
			r.TTFT = r.E2EL
		}
		onContent(r.E2EL)
	}
	for lines.Scan() {
		data, ok := bytes.CutPrefix(lines.Bytes(), []byte("data:"))
		if data = bytes.TrimSpace(data); !ok || len(data) == 0 {
			continue
		}
		if last.fits(data) {
			content()
			continue
		}
		if string(data) == "[DONE]" {
			switch {
			case !sawUsage:
				return incomplete("the stream had no usage")
			case r.TTFT == 0 && r.RequestedOutput > 1: // a parser may swallow a lone token
				return incomplete("the stream had no content")
			}
			return nil
		}
		var c chunk
		if err := json.Unmarshal(data, &c); err != nil {
			return incomplete("an event is malformed: " + err.Error())
		}
		if c.Error != nil {
			return serverError(*c.Error)
		}
		if c.hasContent() {
			if content(); c.Usage == nil {
				last.learn(data)
			}
		}
		if u := c.Usage; u != nil {
			sawUsage, r.InputTokens, r.OutputTokens, r.CachedTokens = true, u.Prompt, u.Completion, u.Details.Cached
		}
	}
	if err := lines.Err(); err != nil {
		return incomplete("the stream broke: " + err.Error())
	}
	return incomplete("the stream ended before [DONE]")
}
