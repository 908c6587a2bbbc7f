package httpapi

import (
	"context"
	"net/http"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"gpusweep/internal/access"
	"gpusweep/internal/api"
	"gpusweep/internal/job"
	"gpusweep/internal/store"
)

// The keys of an operation's metadata, which the OpenAPI document leaves out.
const (
	roleKey    = "role"
	auditedKey = "audited"
)

// operation describes a route, given as "GET /sweeps/{id}", and the role that it
// needs. Every method but GET is audited.
func operation(role access.Role, pattern, id, summary string) huma.Operation {
	method, path, _ := strings.Cut(pattern, " ")
	return huma.Operation{
		Method: method, Path: path, OperationID: id, Summary: summary,
		Metadata: map[string]any{roleKey: role, auditedKey: method != http.MethodGet},
	}
}

// body is a request or a response that has nothing but a JSON body.
type body[T any] struct{ Body T }

// route registers a handler that returns a JSON body.
func route[In, Out any](s *server, op huma.Operation, handle func(context.Context, *In) (Out, error)) {
	rawRoute(s, op, func(ctx context.Context, in *In) (*body[Out], error) {
		out, err := handle(ctx, in)
		return &body[Out]{out}, err
	})
}

// rawRoute registers a handler that also sets the status or the headers, or that streams its body.
func rawRoute[In, Out any](s *server, op huma.Operation, handle func(context.Context, *In) (*Out, error)) {
	huma.Register(s.router, op, func(ctx context.Context, in *In) (*Out, error) {
		out, err := handle(ctx, in)
		if err != nil {
			return nil, problem(err)
		}
		return out, nil
	})
}

// huma reads an integer parameter as digits, so ids are wrapped to be read as text.
type (
	sweepParam struct{ job.SweepID }
	jobParam   struct{ job.ID }
)

// noInput is a request without parameters or a body.
type noInput = struct{}

// named is a request about whatever its path names.
type named struct {
	Name string `path:"name" doc:"The name of the item, as its list gives it"`
}

// namedWith is a request with a body about whatever its path names.
type namedWith[T any] struct {
	Name string `path:"name" doc:"The name of the item, as its list gives it"`
	Body T
}

// Paging is the query that selects a page.
type Paging struct {
	After int64 `query:"after" minimum:"0" doc:"The next of the page before"`
	Limit int   `query:"limit" default:"500" minimum:"1" maximum:"5000" doc:"The most items to return in one page"`
}

func (p Paging) page() store.Page { return store.Page{After: p.After, Limit: p.Limit} }

// paged returns one page of a list. If the page is full, the id of its last item leads to the next.
func paged[T any](p Paging, items []T, id func(*T) int64) api.List[T] {
	list := unpaged(items)
	if len(items) == p.Limit {
		list.Next = strconv.FormatInt(id(&items[len(items)-1]), 10)
	}
	return list
}

// unpaged returns a list that has only one page.
func unpaged[T any](items []T) api.List[T] {
	if items == nil {
		items = []T{}
	}
	return api.List[T]{Items: items}
}
