package api

import (
	"context"
	"net/http"
	"net/url"

	"gpusweep/internal/access"
	"gpusweep/internal/fleet"
)

// Tokens lists the live tokens.
func (c *Client) Tokens(ctx context.Context) ([]access.Token, error) {
	return listAll[access.Token](ctx, c, "/tokens", nil)
}

// CreateToken makes a token.
func (c *Client) CreateToken(ctx context.Context, grant access.Grant) (*access.Issued, error) {
	return send[access.Issued](ctx, c, http.MethodPost, "/tokens", grant)
}

// RevokeToken ends the live token of a name, and those of the pilots that were admitted with it.
func (c *Client) RevokeToken(ctx context.Context, name string) (*access.Token, error) {
	return send[access.Token](ctx, c, http.MethodDelete, "/tokens/"+url.PathEscape(name), noBody)
}

// RevokeTokenKeepingPilots ends the live token of a name, and no other.
func (c *Client) RevokeTokenKeepingPilots(ctx context.Context, name string) (*access.Token, error) {
	return send[access.Token](ctx, c, http.MethodDelete, "/tokens/"+url.PathEscape(name)+"?keep_pilots=true", noBody)
}

// Audit lists the requests for changes, the latest first.
func (c *Client) Audit(ctx context.Context) ([]access.AuditEntry, error) {
	return listAll[access.AuditEntry](ctx, c, "/audit", nil)
}

// SetAside lists the agents' messages that could not be acted on, the latest first.
func (c *Client) SetAside(ctx context.Context) ([]fleet.SetAside, error) {
	return listAll[fleet.SetAside](ctx, c, "/set-aside", nil)
}
