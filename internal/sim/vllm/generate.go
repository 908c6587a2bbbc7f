package vllm

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"
)

type completion struct {
	ID      string   `json:"id"`
	Object  string   `json:"object"`
	Created int64    `json:"created"`
	Model   string   `json:"model"`
	Choices []choice `json:"choices"`
	Usage   *usage   `json:"usage,omitempty"`
}

type choice struct {
	Index   int     `json:"index"`
	Delta   *delta  `json:"delta,omitempty"`
	Message *delta  `json:"message,omitempty"`
	Text    string  `json:"text,omitempty"`
	Finish  *string `json:"finish_reason"`
}

type delta struct {
	Role      string  `json:"role,omitempty"`
	Content   *string `json:"content,omitempty"`
	Reasoning string  `json:"reasoning,omitempty"`
}

type usage struct {
	Prompt     int           `json:"prompt_tokens"`
	Completion int           `json:"completion_tokens"`
	Total      int           `json:"total_tokens"`
	Details    *usageDetails `json:"prompt_tokens_details,omitempty"`
}

type usageDetails struct {
	Cached int `json:"cached_tokens"`
}

func (s *server) generate(w http.ResponseWriter, r *http.Request, chat bool) {
	req := s.read(w, r)
	if req == nil {
		return
	}
	maxTokens := cmp.Or(req.MaxCompletion, req.MaxTokens, 16)
	n := s.requests.Add(1)
	faulty := n > faultAfter
	switch {
	case maxTokens < 1 || len(req.ids) == 0:
		refuse(w, http.StatusBadRequest, "The prompt may not be empty, and max_tokens must be at least 1.")
		return
	case len(req.ids)+maxTokens > s.maxLen:
		refuse(w, http.StatusBadRequest,
			"This model's maximum context length is %d tokens. However, you requested %d tokens.",
			s.maxLen, len(req.ids)+maxTokens)
		return
	case faulty && s.Fault.Kind == Errors && maxTokens > 1 && n%3 == 0:
		refuse(w, http.StatusInternalServerError, "Internal server error")
		return
	case faulty && s.Fault.Kind == Hang:
		<-r.Context().Done()
		return
	case faulty && s.Fault.Kind == Crash:
		s.crashed.Do(s.logCrash)
		s.die(errEngineDead)
	}
	seq := s.submit(req.ids, maxTokens)
	defer seq.aborted.Store(true)
	reply := completion{
		ID: fmt.Sprintf("cmpl-%d", n), Object: "text_completion", Created: time.Now().Unix(), Model: s.servedName,
	}
	if chat {
		reply.Object = "chat.completion"
	}
	if req.Stream {
		s.stream(r.Context(), w, seq, reply, chat, req.StreamOptions.Usage)
		return
	}
	if s.await(r.Context(), seq, maxTokens) == 0 {
		refuse(w, http.StatusInternalServerError, "%v", errEngineDead)
		return
	}
	reply.Choices = []choice{{Text: words(maxTokens), Finish: new("length")}}
	reply.Usage = s.usage(seq)
	if s.synthetic {
		reply.Choices[0].Text = strings.Repeat(" junk", maxTokens) // drafts are accepted whether or not they are right
	}
	if chat {
		c := &reply.Choices[0]
		c.Message = &delta{Role: "assistant", Content: new(c.Text)}
		c.Text = ""
	}
	writeJSON(w, http.StatusOK, reply)
}

func words(n int) string { return strings.Repeat(" sim", n) }

// await returns the sequence's length once it reaches n, or 0 if it never will.
func (s *server) await(ctx context.Context, seq *sequence, n int) int {
	for int(seq.generated.Load()) < n {
		select {
		case <-seq.advanced:
		case <-ctx.Done():
			return 0
		case <-s.alive.Done():
			return 0
		}
	}
	return int(seq.generated.Load())
}

func (s *server) usage(seq *sequence) *usage {
	u := &usage{Prompt: seq.prompt, Completion: seq.maxTokens, Total: seq.prompt + seq.maxTokens}
	if s.reportCached {
		u.Details = &usageDetails{seq.cached}
	}
	return u
}

func event[T any](w http.ResponseWriter, v T) {
	data, _ := json.Marshal(v) // plain data
	fmt.Fprintf(w, "data: %s\n\n", data)
	_ = http.NewResponseController(w).Flush() // the client has gone
}

// stream sends the first token at once and the rest in batches.
func (s *server) stream(ctx context.Context, w http.ResponseWriter, seq *sequence, reply completion, chat,
	withUsage bool) {
	w.Header().Set("Content-Type", "text/event-stream")
	defer fmt.Fprint(w, "data: [DONE]\n\n")
	if chat {
		reply.Object += ".chunk"
		reply.Choices = []choice{{Delta: &delta{Role: "assistant", Content: new("")}}}
		event(w, reply)
	}
	for sent, batch := 0, 1; sent < seq.maxTokens; batch = s.streamInterval {
		have := s.await(ctx, seq, min(sent+batch, seq.maxTokens))
		if have == 0 {
			event(w, newError(http.StatusInternalServerError, errEngineDead.Error()))
			return
		}
		var c choice
		text := words(have - sent)
		switch {
		case !chat:
			c.Text = text
		case s.reasoning && sent < seq.maxTokens/2:
			c.Delta = &delta{Reasoning: text}
		default:
			c.Delta = &delta{Content: &text}
		}
		sent = have
		if sent == seq.maxTokens {
			c.Finish = new("length")
		}
		reply.Choices = []choice{c}
		event(w, reply)
	}
	if withUsage {
		reply.Choices = []choice{}
		reply.Usage = s.usage(seq)
		event(w, reply)
	}
}
