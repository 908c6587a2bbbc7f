package httpapi

import (
	"context"
	"strings"

	"gpusweep/internal/access"
	"gpusweep/internal/api"
	"gpusweep/internal/fleet"
	"gpusweep/internal/server/control"
)

func (s *server) accessRoutes() {
	route(s, operation(access.Operator, "GET /tokens", "list-tokens", "List the live tokens"), s.listTokens)
	route(s, operation(access.Operator, "POST /tokens", "create-token", "Make a token"), s.createToken)
	route(s, operation(access.Operator, "DELETE /tokens/{name}", "revoke-token", "Revoke a token"), s.revokeToken)
	route(s, operation(access.Operator, "GET /audit", "list-audit", "List requests for changes, the latest first"),
		s.listAudit)
	route(s, operation(access.Operator, "GET /set-aside", "list-set-aside",
		"List agents' messages that could not be acted on"), s.listSetAside)
}

func (s *server) listTokens(ctx context.Context, _ *noInput) (api.List[access.Token], error) {
	tokens, err := s.store.Tokens(ctx)
	return unpaged(tokens), err
}

func (s *server) createToken(ctx context.Context, in *body[access.Grant]) (*access.Issued, error) {
	issued, err := s.control.Issue(ctx, in.Body)
	if err != nil {
		return nil, err
	}
	holder := strings.TrimSpace(string(issued.Role) + " " + issued.Scope)
	if issued.Role == access.Agent && issued.Pool != "" {
		holder += " in " + issued.Pool
	}
	audit(ctx, "%s, as %s", issued.Name, holder)
	return issued, nil
}

type revokeTokenInput struct {
	Name       string `path:"name" doc:"The name of the token"`
	KeepPilots bool   `query:"keep_pilots" doc:"Leave live the tokens of the pilots that were admitted with it"`
}

func (s *server) revokeToken(ctx context.Context, in *revokeTokenInput) (*access.Token, error) {
	if in.KeepPilots {
		audit(ctx, "keeping its pilots")
		return s.control.Revoke(ctx, in.Name, control.KeepPilots)
	}
	return s.control.Revoke(ctx, in.Name, control.WithPilots)
}

func (s *server) listAudit(ctx context.Context, in *Paging) (api.List[access.AuditEntry], error) {
	entries, err := s.store.Audit(ctx, in.page())
	return paged(*in, entries, func(e *access.AuditEntry) int64 { return e.ID }), err
}

func (s *server) listSetAside(ctx context.Context, in *Paging) (api.List[fleet.SetAside], error) {
	messages, err := s.store.SetAside(ctx, in.page())
	return paged(*in, messages, func(m *fleet.SetAside) int64 { return m.ID }), err
}
