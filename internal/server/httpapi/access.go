package httpapi

import (
	"context"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"gpusweep/internal/access"
	"gpusweep/internal/api"
	"gpusweep/internal/yamlfile"
)

func (s *server) accessRoutes(router huma.API) {
	route(router, http.MethodGet, "/tokens", "list-tokens", "List the live tokens", func(ctx context.Context, _ *struct{}) (api.List[access.Token], error) {
		tokens, err := s.store.Tokens(ctx)
		return whole(tokens), err
	})
	route(router, http.MethodPost, "/tokens", "create-token", "Make a token", func(ctx context.Context, in *body[access.Grant]) (*access.Issued, error) {
		if err := in.Body.Check(); err != nil {
			return nil, yamlfile.Pos{}.Errorf("%v", err)
		}
		audit(ctx, "%s, as %s", in.Body.Name, strings.TrimSpace(string(in.Body.Role)+" "+in.Body.Scope))
		return s.store.Issue(ctx, in.Body, access.Name(ctx, ""))
	})
	route(router, http.MethodDelete, "/tokens/{name}", "revoke-token", "Revoke a token", func(ctx context.Context, in *named) (*access.Token, error) {
		return s.control.Revoke(ctx, in.Name)
	})
	route(router, http.MethodGet, "/audit", "list-audit", "List requests for changes, the latest first", func(ctx context.Context, in *Paging) (api.List[api.AuditEntry], error) {
		entries, err := s.store.Audit(ctx, in.page())
		return paged(*in, entries, func(e *api.AuditEntry) int64 { return e.ID }), err
	})
	route(router, http.MethodGet, "/set-aside", "list-set-aside", "List agents' messages that could not be acted on", func(ctx context.Context, in *Paging) (api.List[api.SetAside], error) {
		messages, err := s.store.SetAside(ctx, in.page())
		return paged(*in, messages, func(m *api.SetAside) int64 { return m.ID }), err
	})
}
