package vllm

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
)

func (s *server) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /health", func(w http.ResponseWriter, _ *http.Request) {
		if s.alive.Err() != nil {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	mux.Handle("GET /metrics", s.metrics.handler)
	mux.HandleFunc("GET /version", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"version":"simulated"}`)
	})
	mux.HandleFunc("GET /v1/models", s.models)
	mux.HandleFunc("POST /tokenize", s.tokenize)
	mux.HandleFunc("POST /v1/chat/completions", func(w http.ResponseWriter, r *http.Request) { s.generate(w, r, true) })
	mux.HandleFunc("POST /v1/completions", func(w http.ResponseWriter, r *http.Request) { s.generate(w, r, false) })
	if os.Getenv("VLLM_SERVER_DEV_MODE") == "1" {
		mux.HandleFunc("POST /reset_prefix_cache", func(_ http.ResponseWriter, r *http.Request) {
			s.reset(r.URL.Query().Get("reset_external") == "true")
		})
	}
	return mux
}

func writeJSON[T any](w http.ResponseWriter, status int, v T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(v) // the client has gone
}

type errorBody struct {
	Error struct {
		Message string `json:"message"`
		Type    string `json:"type"`
		Code    int    `json:"code"`
	} `json:"error"`
}

func newError(status int, message string) (e errorBody) {
	e.Error.Code, e.Error.Message = status, message
	e.Error.Type = map[int]string{400: "BadRequestError", 404: "NotFoundError", 500: "InternalServerError"}[status]
	return e
}

func refuse(w http.ResponseWriter, status int, format string, args ...any) {
	writeJSON(w, status, newError(status, fmt.Sprintf(format, args...)))
}

func (s *server) models(w http.ResponseWriter, _ *http.Request) {
	type model struct {
		ID     string `json:"id"`
		Object string `json:"object"`
		Root   string `json:"root"`
		MaxLen int    `json:"max_model_len"`
	}
	writeJSON(w, http.StatusOK, struct {
		Object string  `json:"object"`
		Data   []model `json:"data"`
	}{"list", []model{{s.servedName, "model", s.model, s.maxLen}}})
}

type request struct {
	Model         string
	Prompt        json.RawMessage // text or token ids
	Messages      []message
	MaxTokens     int `json:"max_tokens"`
	MaxCompletion int `json:"max_completion_tokens"`
	Stream        bool
	StreamOptions struct {
		Usage bool `json:"include_usage"`
	} `json:"stream_options"`

	ids []int
}

// read decodes and tokenizes a request, or refuses it and returns nil.
func (s *server) read(w http.ResponseWriter, r *http.Request) *request {
	var req request
	var text string
	switch err := json.NewDecoder(r.Body).Decode(&req); {
	case err != nil:
		refuse(w, http.StatusBadRequest, "%v", err)
	case req.Model != "" && req.Model != s.servedName && !s.AnyModel:
		refuse(w, http.StatusNotFound, "The model `%s` does not exist.", req.Model)
	case len(req.Messages) > 0:
		req.ids = applyTemplate(req.Messages)
		return &req
	case json.Unmarshal(req.Prompt, &text) == nil:
		req.ids = appendTokens([]int{}, text)
		return &req
	case json.Unmarshal(req.Prompt, &req.ids) == nil:
		return &req
	default:
		refuse(w, http.StatusBadRequest, "Either prompt or messages is required.")
	}
	return nil
}

func (s *server) tokenize(w http.ResponseWriter, r *http.Request) {
	if req := s.read(w, r); req != nil {
		writeJSON(w, http.StatusOK, struct {
			Count  int   `json:"count"`
			MaxLen int   `json:"max_model_len"`
			Tokens []int `json:"tokens"`
		}{len(req.ids), s.maxLen, req.ids})
	}
}
