// Package httpapi is the orchestrator's HTTP interface.
package httpapi

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strconv"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"gpusweep/internal/access"
	"gpusweep/internal/api"
	"gpusweep/internal/job"
	"gpusweep/internal/server/control"
	"gpusweep/internal/store"
	"gpusweep/internal/yamlfile"
)

const (
	// maxSubmission is forty times the size of InferenceX's whole catalog.
	maxSubmission = 16 << 20
	readyTimeout  = 3 * time.Second
)

type server struct {
	store   *store.Store
	control *control.Controller
}

// Register adds the API, the health checks and the metrics to a mux.
func Register(mux *http.ServeMux, st *store.Store, c *control.Controller) {
	s := &server{st, c}
	cfg := huma.DefaultConfig("gpusweep", "1")
	// The documentation page needs a CDN, and the hooks add "$schema" to every body.
	cfg.OpenAPIPath, cfg.DocsPath, cfg.SchemasPath, cfg.CreateHooks = "/openapi", "", "", nil
	cfg.Servers = []*huma.Server{{URL: api.Prefix}}
	cfg.Components.SecuritySchemes = map[string]*huma.SecurityScheme{"token": {Type: "http", Scheme: "bearer", Description: "Needed if the orchestrator runs with --auth"}}
	cfg.Security = []map[string][]string{{"token": {}}, {}}
	router := humago.NewWithPrefix(mux, api.Prefix, cfg)
	router.UseMiddleware(s.authorize(router))
	s.accessRoutes(router)
	s.pilotRoutes(router)
	s.sweepRoutes(router)
	s.jobRoutes(router)
	s.nodeRoutes(router)
	mux.HandleFunc(api.Prefix+"/", func(w http.ResponseWriter, r *http.Request) {
		WriteProblem(w, http.StatusNotFound, "there is no "+r.Method+" "+r.URL.Path+"; see "+api.Prefix+"/openapi.json")
	})

	mux.Handle("GET /metrics", metricsHandler(st))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("ok\n")) })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), readyTimeout)
		defer cancel()
		if err := c.Ready(ctx); err != nil {
			WriteProblem(w, http.StatusServiceUnavailable, err.Error())
			return
		}
		_, _ = w.Write([]byte("ok\n"))
	})
}

// huma reads an integer parameter as digits, so ids are wrapped to be read as text.
type (
	sweepParam struct{ job.SweepID }
	jobParam   struct{ job.ID }
)

type body[T any] struct{ Body T }

// route registers a handler that returns a JSON body.
func route[In, Out any](router huma.API, method, path, id, summary string, handle func(context.Context, *In) (Out, error)) {
	huma.Register(router, huma.Operation{Method: method, Path: path, OperationID: id, Summary: summary}, func(ctx context.Context, in *In) (*body[Out], error) {
		out, err := handle(ctx, in)
		return &body[Out]{out}, problem(err)
	})
}

// problem gives an error its status, as an RFC 9457 problem.
func problem(err error) error {
	if problems, ok := errors.AsType[yamlfile.Problems](err); ok {
		details := make([]error, len(problems))
		for i, p := range problems {
			details[i] = &huma.ErrorDetail{Location: p.Pos.String(), Message: p.Message}
		}
		return huma.Error422UnprocessableEntity(err.Error(), details...)
	}
	if _, ok := errors.AsType[store.NotFound](err); ok {
		return huma.Error404NotFound(err.Error())
	}
	if _, ok := errors.AsType[store.Conflict](err); ok {
		return huma.Error409Conflict(err.Error())
	}
	if _, ok := errors.AsType[access.Denied](err); ok {
		return huma.Error403Forbidden(err.Error())
	}
	if err == nil {
		return nil
	}
	if !errors.Is(err, context.Canceled) {
		slog.Error("a request failed", "cause", err)
	}
	return huma.Error500InternalServerError(err.Error())
}

// Paging is the query that selects a page.
type Paging struct {
	After int64 `query:"after" minimum:"0"`
	Limit int   `query:"limit" default:"500" minimum:"1" maximum:"5000"`
}

func (p Paging) page() store.Page { return store.Page{After: p.After, Limit: p.Limit} }

func paged[T any](p Paging, items []T, id func(*T) int64) api.List[T] {
	list := whole(items)
	if len(items) == p.Limit {
		list.Next = strconv.FormatInt(id(&items[len(items)-1]), 10)
	}
	return list
}

func whole[T any](items []T) api.List[T] { return api.List[T]{Items: append([]T{}, items...)} }
