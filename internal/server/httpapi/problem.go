package httpapi

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"gpusweep/internal/access"
	"gpusweep/internal/store"
	"gpusweep/internal/tree"
	"gpusweep/internal/yamlfile"
)

// problem gives an error its status, as an RFC 9457 problem.
func problem(err error) error {
	if problems, ok := errors.AsType[yamlfile.Problems](err); ok {
		details := make([]error, len(problems))
		for i, p := range problems {
			details[i] = &huma.ErrorDetail{Location: p.Pos.String(), Message: p.Message}
		}
		return huma.Error422UnprocessableEntity(err.Error(), details...)
	}
	_, denied := errors.AsType[access.Denied](err)
	_, invalidTree := errors.AsType[tree.InvalidError](err)
	switch {
	case invalidTree:
		return huma.Error422UnprocessableEntity(err.Error())
	case denied:
		return huma.Error403Forbidden(err.Error())
	case store.IsNotFound(err):
		return huma.Error404NotFound(err.Error())
	case store.IsConflict(err):
		return huma.Error409Conflict(err.Error())
	case !errors.Is(err, context.Canceled):
		slog.Error("a request failed", "cause", err)
	}
	return huma.Error500InternalServerError(err.Error())
}

// WriteProblem sends an RFC 9457 problem.
func WriteProblem(w http.ResponseWriter, status int, detail string) {
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(huma.NewError(status, detail)) // it fails only if the client has gone
}

// abort breaks off a streamed response, so that a part cannot pass for the whole.
func abort(cause error) {
	slog.Warn("a download broke off", "cause", cause)
	panic(http.ErrAbortHandler)
}
